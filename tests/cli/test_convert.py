import os
import pty
import subprocess

import pytest

from tests.sources.files.reading import T0, Read, saved, smi_log
from tests.support import SYNCTOP, invoke

UTC = ("--timezone", "UTC")


def test_import_then_export(tmp_path):
    logs = [saved(tmp_path, smi_log(range(200)), name) for name in ("a.csv", "b.csv")]
    recording, table = tmp_path / "run.synctop", tmp_path / "run.csv.gz"
    result = invoke("import", *logs, "-o", recording, *UTC)
    assert (result.returncode, result.stdout) == (0, "")
    assert result.stderr == f"synctop: wrote the recording {recording}: 2 nodes, 4 GPUs, 3 min\n"
    assert invoke("export", recording, "-o", table).returncode == 0
    assert table.read_bytes().startswith(b"\x1f\x8b")
    assert Read(table).samples == Read(*logs).samples


@pytest.mark.parametrize("name", ["cut.csv", "cut.synctop"])
def test_from_and_to(tmp_path, name):
    log = saved(tmp_path, smi_log(range(200), 1))
    assert invoke("export", log, "-o", tmp_path / name, "--from", "1m", "--to", "14:15", *UTC).returncode == 0
    assert Read(tmp_path / name).times() == list(range(T0 + 60_000, T0 + 100_001, 1000))


def test_anonymize(tmp_path):
    text = "time,node,gpu,job,user,uuid,util_pct\n1790000000,secret1,0,secret2,secret3,GPU-5ec2e7,55\n"
    output = tmp_path / "out.csv"
    assert invoke("export", saved(tmp_path, text), "-o", output, "--anonymize").returncode == 0
    assert not any(word in output.read_text() for word in ("secret", "5ec2e7", "2026"))
    assert Read(output).series("util_pct") == [55]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["export"], "add --force"),
        (["import", "--force"], "use export"),
        (["export", "--force", "--from", "1h"], "no samples lie within"),
        (["export", "--force", "--from", "9s", "--to", "2s"], "is after --to"),
        (["export", "--force", "absent.csv"], "absent.csv: No such file"),
    ],
)
def test_a_refusal_leaves_the_old_file(tmp_path, words, message):
    output = saved(tmp_path, "old", "out.csv")
    result = invoke(*words, saved(tmp_path, smi_log()), "-o", output)
    assert (result.returncode, output.read_text(), len(list(tmp_path.iterdir()))) == (2, "old", 2)
    assert message in result.stderr


def test_standard_input_and_a_progress_bar_on_a_terminal(tmp_path):
    ours, theirs = pty.openpty()
    command = [*SYNCTOP, "import", "-", "-o", tmp_path / "run.synctop"]
    subprocess.run(command, input=smi_log().encode(), stderr=theirs, env={**os.environ, "TERM": "xterm"}, check=True)
    shown = os.read(ours, 65536).decode(errors="replace")
    os.close(ours)
    os.close(theirs)
    assert "Reading" in shown
    assert Read(tmp_path / "run.synctop").gpus == ["stdin:0", "stdin:1"]
