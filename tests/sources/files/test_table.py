import csv

import pytest

from synctop.sources.builder import StreamBuilder
from synctop.sources.files.table import write_table
from synctop.stream import Begin, Entity, Event, Kind, Seal
from tests.sources.files.reading import T0, Read


def written(tmp_path, *steps):
    write_table([Begin(1000), *(item for step in steps for item in step)], path := tmp_path / "t.csv", packed=False)
    with path.open(newline="") as file:
        return path, list(csv.DictReader(file))


@pytest.mark.parametrize(
    "name", ["=1+1", "+1", "-1", "@SUM(A1)", "'x", "007", "1e5", "3/1", "70412.0", "None", "1" * 17, '=a,"b";=c']
)
def test_names_stay_text_and_come_back(tmp_path, name):
    stream = StreamBuilder()
    stream.sample(T0, stream.describe(T0, Entity(name, Kind.GPU, "0"), {"job": name}), {"temp_c": -5})
    path, [row] = written(tmp_path, stream.drain())
    assert (row["node"], row["job"], row["temp_c"]) == (f"'{name}", f"'{name}", "-5")
    assert Read(path).changes == [(T0, name, "0", {"job": name})]


def test_control_characters_cannot_start_a_row_or_drive_a_terminal(tmp_path):
    stream = StreamBuilder()
    stream.sample(T0, stream.describe(T0, Entity("a", Kind.GPU, "0"), {"user": "\t=x\n\x1b[2J"}), {"util_pct": 1})
    assert [row["user"] for row in written(tmp_path, stream.drain())[1]] == ["'=x \ufffd[2J"]


def test_other_metrics_ports_and_slices_get_columns_and_come_back(tmp_path):
    stream = StreamBuilder()
    gpu = stream.describe(T0, Entity("a", Kind.GPU, "0"), {"job": "pid", "allocation": {"job": "7", "user": "user1"}})
    stream.sample(T0, gpu, {"util_pct": 99.9})
    first = [*stream.drain(), Seal(T0)]
    later = T0 + 1000
    stream.sample(later, gpu, {"nvlink_tx_mib_s": 123456.78, "power_w": None})
    stream.sample(later, stream.describe(later, Entity("a", Kind.PORT, "mlx5_0/1")), {"port_errors": 3})
    stream.sample(later, stream.describe(later, Entity("a", Kind.MIG, "0/1")), {"util_pct": 5})
    stream.add(Event(T0 + 500, "xid", gpu, {"code": 79, "count": 1}))
    stream.add(Event(T0 + 600, "xid", gpu, {"code": 13, "count": 1, "past": True}))
    path, rows = written(tmp_path, first, stream.drain())
    assert list(rows[0])[-4:] == ["tokens_per_s", "nvlink_tx_mib_s", "port_errors", "port"]
    assert (rows[0]["job"], rows[0]["user"], rows[0]["port"]) == ("7", "user1", "")
    read = Read(path)
    assert read.samples == {
        ("a", "0", T0): {"util_pct": 99.9},
        ("a", "0", later): {"nvlink_tx_mib_s": 123456.78},
        ("a", "mlx5_0/1", later): {"port_errors": 3},
        ("a", "0/1", later): {"util_pct": 5},
    }
    assert [(event.time_ms, event.data["code"]) for event in read.events] == [(T0 + 500, 79)]
    assert read.notices == []
