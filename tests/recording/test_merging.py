import pytest

from synctop.recording import merge
from synctop.stream import Batch, Begin, Describe, Entity, Kind, Seal
from tests.recording.streams import (
    START_MS,
    assert_well_formed,
    attributes_by_seal,
    batch,
    events,
    live_stream,
    read,
    readings,
    seals,
    steps,
    write,
)


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_recordings_merge_by_time_and_only_late_samples_are_late(tmp_path, seed):
    streams = [
        live_stream(seed, nodes=["a1", "a2"]),
        live_stream(seed + 10, nodes=["b1"], start_ms=START_MS + 20_300),
        live_stream(seed + 20, nodes=["c1", "c2"], start_ms=START_MS - 7_000, tick_ms=5000, seconds=120),
    ]
    items = read(*(write(tmp_path / str(index), stream) for index, stream in enumerate(streams)))
    assert_well_formed(items)
    assert items[0] == Begin(1000, "test", live=True)
    assert readings(items) == readings(streams[0]) + readings(streams[1]) + readings(streams[2])
    assert seals(items) == sorted(set(seals(items)))
    assert seals(items)[-1] == seals(streams[2])[-1]
    assert not events(items, "gap")
    assert len(events(items, "xid")) == sum(len(events(stream, "xid")) for stream in streams)
    last = attributes_by_seal(items)[seals(items)[-1]]
    assert last[Entity("c1")] == {"state": "up", "interval_s": 5}
    assert last[Entity("a1")] == {"state": "gone"}, "the end of a recording is not a silent node"


def test_one_stream_passes_through_unchanged():
    assert steps(merge([live_stream()])) == steps(live_stream())


def test_a_restart_with_other_ids_replays_as_one_with_a_gap(tmp_path):
    before = live_stream(nodes=["old", "both"], churn=1)
    before.append(Describe(START_MS + 59_000, 3, Entity("both"), {"rack": "r1"}))
    after = live_stream(nodes=["both", "new"], start_ms=START_MS + 300_000, churn=0)
    write(tmp_path / "2.synctop", before)
    write(tmp_path / "1.synctop", after)
    items = read(tmp_path)
    assert_well_formed(items)
    assert readings(items) == readings(before) + readings(after)
    (gap,) = events(items, "gap")
    assert (gap.time_ms, gap.data["until_ms"]) == pytest.approx((START_MS + 59_000, START_MS + 299_000), abs=1100)
    last = attributes_by_seal(items)[seals(items)[-1]]
    assert (last[Entity("old")], last[Entity("both")]) == ({"state": "gone"}, {"state": "up"})
    assert last[Entity("both", Kind.GPU, "0")] == {"uuid": "GPU-both-0"}, "the earlier run's job must not linger"


def test_a_copy_of_a_file_adds_nothing(tmp_path):
    for name in ("a.synctop", "b.synctop"):
        write(tmp_path / name, live_stream())
    assert steps(read(tmp_path, tmp_path / "a.synctop")) == steps(live_stream())


def test_a_node_in_two_inputs_at_once_is_reported():
    notices = []
    items = list(merge([live_stream(0), live_stream(1)], notices.append))
    assert_well_formed(items)
    assert len(notices) == 1
    assert "gpu1 is in two inputs at the same time" in notices[0]


def test_an_input_with_rare_seals_is_neither_held_whole_nor_made_late():
    given = []

    def unsealed():
        yield from (Begin(1000), Describe(START_MS, 0, Entity("big")))
        for second in reversed(range(8)):
            given.append(second)
            yield batch(Kind.HOST, [START_MS + 1000 * second] * 100_000, [0] * 100_000, cpu_pct=[1] * 100_000)
        yield Seal(START_MS + 8000)

    sealed, held, passed = 0, 0, 0
    for item in merge([unsealed(), live_stream(seconds=9)]):
        sealed = item.time_ms if isinstance(item, Seal) else sealed
        if isinstance(item, Batch) and len(item.ids) == 100_000:
            held, passed = max(held, len(given) - passed), passed + 1
            assert item.times_ms[0] > sealed
    assert (passed, held) == (8, 3)


def test_a_file_that_cannot_be_read_does_not_spoil_its_folder(tmp_path):
    write(tmp_path / "a.synctop", live_stream())
    (tmp_path / "b.synctop").touch()
    (tmp_path / ".draft.synctop").touch()
    notices = []
    assert steps(read(tmp_path, notices=notices)) == steps(live_stream())
    assert notices == [f"{tmp_path / 'b.synctop'} holds no intact chunk, and is left out"]
