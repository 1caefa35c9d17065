"""Which GPU and which node a row belongs to."""

import gzip
import os
import random
import threading

import pytest

from synctop.errors import UserError
from synctop.recording import RecordingWriter
from synctop.sources.files import open_files
from synctop.sources.options import ReadOptions
from synctop.stream import Batch, Seal
from tests.sources.files.reading import T0, Read, saved, smi_log, smi_time
from tests.support import wait_for


def assert_own_readings(read, gpus):
    assert read.gpus == [f"n1:{gpu}" for gpu in range(gpus)]
    assert all(readings["power_w"] == 100.5 + int(gpu) for (_, gpu, _), readings in read.samples.items())


@pytest.mark.parametrize("gpus", [1, 2, 3, 8, 16])
@pytest.mark.parametrize("seconds", [1, 2, 400])
def test_gpus_by_position(tmp_path, gpus, seconds):
    read = Read(saved(tmp_path, smi_log(range(seconds), gpus, index=False)))
    assert_own_readings(read, gpus)
    assert len(read.samples) == gpus * seconds
    assert "--gpus" in read.said


def test_a_sweep_that_stalls_is_still_one_sweep(tmp_path):
    times = [T0 + 100 * sweep + (8800 if (sweep, gpu) > (20, 2) else 0) for sweep in range(50) for gpu in range(8)]
    rows = "".join(f"{smi_time(time_ms)}, {100.5 + row % 8} W\n" for row, time_ms in enumerate(times))
    read = Read(saved(tmp_path, "timestamp, power.draw [W]\n" + rows))
    assert_own_readings(read, 8)
    assert len(read.samples) == 400


@pytest.mark.parametrize("seed", range(5))
def test_lost_rows_do_not_shift_the_gpus(tmp_path, seed):
    header, *rows = smi_log(range(900), 4, index=False).splitlines(keepends=True)
    rng = random.Random(seed)
    for sweep in range(0, 900, 100):
        rows[4 * sweep + rng.randrange(4)] = rng.choice(["", "2026/09/21 14:\n"])
    read = Read(saved(tmp_path, header + "".join(rows)))
    assert_own_readings(read, 4)
    assert "skipped 27 rows of incomplete samples" in read.said


def test_newest_first(tmp_path):
    header, *rows = smi_log(gpus=4, index=False).splitlines(keepends=True)
    assert_own_readings(Read(saved(tmp_path, header + "".join(rows[::-1]))), 4)


def test_shuffled_rows_with_no_index_are_refused(tmp_path):
    header, *rows = smi_log(gpus=4, index=False).splitlines(keepends=True)
    with pytest.raises(UserError, match="out of order"):
        Read(saved(tmp_path, header + "".join(random.Random(0).sample(rows, len(rows)))))


def test_times_with_no_rhythm_need_gpus(tmp_path):
    rows = "".join(f"{smi_time(T0 + 2 * row)}, {100.5 + row % 2} W\n" for row in range(200))
    path = saved(tmp_path, "timestamp, power.draw [W]\n" + rows)
    with pytest.raises(UserError, match="add --gpus N"):
        Read(path)
    assert_own_readings(Read(path, gpus=2), 2)


def test_headers_part_the_sweeps_of_a_log_with_no_times(tmp_path):
    assert_own_readings(Read(saved(tmp_path, "power.draw [W]\n100.5 W\n101.5 W\n102.5 W\n" * 5)), 3)


@pytest.mark.parametrize(
    ("column", "names"),
    [
        ("pci.bus_id", {"00000000:D8:00.0": 1, "00000000:06:00.0": 0}),
        ("uuid", {"GPU-ffff-1": 0, "GPU-aaaa-2": 1}),
        ("gpu", {"GPU 1": 1, "cuda:0": 0}),
        ("gpu", {"1.0": 1, "0.0": 0}),
    ],
)
def test_gpus_by_name(tmp_path, column, names):
    rows = "".join(f"{1790000000 + n},{name},{100.5 + gpu}\n" for n in range(3) for name, gpu in names.items())
    assert_own_readings(Read(saved(tmp_path, f"timestamp,{column},power.draw\n{rows}")), 2)


@pytest.mark.parametrize(
    ("names", "nodes"),
    [
        (["a.csv", "b.csv.gz"], ["a", "b"]),
        (["a.example.log", "10.0.0.1"], ["10.0.0.1", "a.example"]),
        (["a.log", "a.log.1", "a.log.2.gz", "a.log-20260920"], ["a"]),
        (["a-2026-09-20.csv", "a-2026-09-21.csv"], ["a"]),
        (["x/smi.log", "y/smi.log"], ["x", "y"]),
        (["old/gpu1.log", "new/gpu1.log"], ["gpu1"]),
        (["2026-09-20/smi.log", "2026-09-21/smi.log"], ["smi"]),
    ],
)
def test_nodes_are_named_after_their_files(tmp_path, names, nodes):
    for number, name in enumerate(names):
        saved(tmp_path, smi_log(range(number * 5, number * 5 + 5), 1), name)
    read = Read(tmp_path)
    assert sorted(read.gpus) == [f"{node}:0" for node in nodes]
    assert len(read.samples) == 5 * len(names)


def test_logs_of_one_node_that_overlap_are_pointed_out(tmp_path):
    read = Read(saved(tmp_path, smi_log(), "a.log"), saved(tmp_path, smi_log(), "a.log.1"))
    assert "read as one node, a, but they overlap" in read.said


def test_rotated_logs_with_no_times_follow_one_another(tmp_path):
    paths = [
        saved(tmp_path, f"# gpu sm\n0 {n}\n0 {n + 1}\n", name)
        for n, name in [(1, "a.log.2"), (5, "a.log"), (3, "a.log.1")]
    ]
    read = Read(*paths)
    assert read.series("util_pct") == [1, 2, 3, 4, 5, 6]
    assert read.times()[-1] - read.times()[0] == 5000


def test_a_folder_may_hold_other_files_but_a_named_file_must_be_a_log(tmp_path):
    log, notes = saved(tmp_path, smi_log()), saved(tmp_path, "How this was run\n", "README")
    saved(tmp_path, b"PK\x03\x04", "plots.zip")
    read = Read(tmp_path, log)
    assert len(read.samples) == sum(len(batch.ids) for batch in read.batches) == 40
    assert "plots.zip: left out" in read.said
    with pytest.raises(UserError, match="README"):
        Read(log, notes)


def test_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "n1")
    threading.Thread(target=pipe.write_bytes, args=[gzip.compress(smi_log().encode())], daemon=True).start()
    assert Read(pipe).samples == Read(saved(tmp_path, smi_log())).samples


def test_logs_and_recordings_merge_by_time(tmp_path):
    logs = [saved(tmp_path, smi_log(range(start, start + 150)), f"n{start}.csv") for start in (0, 70)]
    with RecordingWriter(recording := tmp_path / "not-by-name.csv") as writer:
        for item in Read(logs[0]).items:
            writer.write(item)
    assert Read(recording, logs[1]).samples == Read(*logs).samples


def test_following_a_log_through_a_rotation(tmp_path):
    path = saved(tmp_path, "")
    source = open_files([path], ReadOptions(), lambda _: None, follow=True)
    items = []
    thread = threading.Thread(target=lambda: [items.append(item) for item in source], daemon=True)
    thread.start()

    def utilisation():
        return [value // 10 for item in items if isinstance(item, Batch) for value in item.columns["util_pct"]]

    text = smi_log(range(10), 1)
    try:
        with path.open("a", buffering=1) as file:
            file.write(text[:-4])
            wait_for(lambda: len(utilisation()) == 9)
            file.write(text[-4:])
        wait_for(lambda: len(utilisation()) == 10)
        path.rename(tmp_path / "n1.csv.1")
        saved(tmp_path, smi_log(range(10, 15), 1))
        wait_for(lambda: len(utilisation()) == 15 and isinstance(items[-1], Seal))
    finally:
        source.stop()
        thread.join()
    assert (utilisation(), source.progress) == (list(range(15)), None)
