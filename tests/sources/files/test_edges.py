"""Where one block of a file, or one kind of file in a folder, meets the next."""

import pytest

from synctop.recording import RecordingWriter
from synctop.sources.files import open_files
from synctop.sources.options import ReadOptions
from synctop.stream import Batch, Describe


@pytest.mark.parametrize("plain_rows", range(3))
def test_a_line_break_in_a_cell_survives_the_end_of_a_block(tmp_path, plain_rows):
    names = ["a b"] * plain_rows + ['"a\nb"'] * (3000 - plain_rows)
    rows = [f"{1_800_000_000 + second},{name},0,50" for second, name in enumerate(names)]
    (tmp_path / "t.csv").write_text("\n".join(["time,node,gpu,util_pct", *rows, ""]))
    items = list(open_files([tmp_path / "t.csv"], ReadOptions(), pytest.fail))
    assert {item.entity.node for item in items if isinstance(item, Describe)} == {"a b"}
    assert sum(len(item.ids) for item in items if isinstance(item, Batch)) == 3000


def test_logs_beside_a_recording_are_named_as_left_out(tmp_path):
    (tmp_path / "t.csv").write_text("time,gpu,util_pct\n1800000000,0,50\n1800000001,0,50\n")
    with RecordingWriter(tmp_path / "r.synctop") as writer:
        for item in open_files([tmp_path / "t.csv"], ReadOptions(), print):
            writer.write(item)
    notices = []
    list(open_files([tmp_path], ReadOptions(), notices.append))
    assert notices == [f"{tmp_path}: the folder holds recordings, so it stands for those alone, without t.csv"]
