import subprocess
import sys

import pytest
from typer.main import get_command

from synctop.cli.main import app
from tests.support import invoke, synctop


@pytest.mark.parametrize("name", get_command(app).commands)
def test_every_commands_help_has_an_example(name):
    assert f"synctop {name}" in get_command(app).commands[name].help.partition("Example")[2]


def test_version():
    assert synctop("--version").stdout.startswith("synctop 0.")


@pytest.mark.parametrize(
    ("words", "code"),
    [(["reprot"], 2), (["report"], 2), (["check", "--nonsense"], 3), (["watch", "local", "--interval", "0"], 2)],
)
def test_bad_usage_is_one_line_and_an_exit_code(words, code):
    done = invoke(*words)
    assert (done.returncode, done.stderr.count("\n")) == (code, 1)


def test_a_url_in_place_of_a_file_is_refused_without_its_password():
    done = invoke("report", "http://user1:secret@127.0.0.1:9090/?key=secret")
    assert done.returncode == 2 and "write prometheus+http://" in done.stderr
    assert "secret" not in done.stderr


def test_help_loads_no_heavy_library():
    probe = "import sys, synctop.cli.main; print({'numpy', 'textual', 'httpx', 'pydantic'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True).stdout == "set()\n"


def test_the_shell_completes_commands():
    environment = {"_SYNCTOP_COMPLETE": "complete_bash", "COMP_WORDS": "synctop rep", "COMP_CWORD": "1"}
    assert synctop(env=environment).stdout.split() == ["replay", "report"]


@pytest.fixture
def table(tmp_path):
    """Eight GPUs that work for ten minutes and then draw what waiting does. Only their power is known."""
    rows = [f"{1_800_000_000 + t},{g},{620 if t < 600 else 135}" for t in range(0, 1200, 10) for g in range(8)]
    (tmp_path / "t.csv").write_text("\n".join(["time,gpu,power_w", *rows, ""]))
    return tmp_path / "t.csv"


@pytest.mark.parametrize("command", ["export", "report"])
@pytest.mark.parametrize("by_folder", [False, True])
def test_no_command_overwrites_what_it_reads(table, command, by_folder):
    before = table.read_bytes()
    done = invoke(command, table.parent if by_folder else table, "-o", table, "--force", "--to", "1m")
    assert (done.returncode, "one of the files to be read" in done.stderr, table.read_bytes()) == (2, True, before)


def test_a_dash_is_not_made_a_file(table, monkeypatch):
    monkeypatch.chdir(table.parent)
    assert invoke("export", table, "-o", "-").returncode == 2
    assert list(table.parent.iterdir()) == [table]


def test_an_option_may_come_before_the_command(table):
    (table.parent / "c.toml").write_text("[goals]\neffective_util = 0.37\n")
    done = invoke("--config", table.parent / "c.toml", "report", table)
    assert (done.returncode, "target 37%" in done.stdout) == (0, True)


def test_check_does_not_pass_what_its_readings_cannot_judge(table):
    assert invoke("check", table).returncode == 3


def test_a_large_loss_that_cannot_be_proved_does_not_pass_as_unchanged(table):
    steady = table.with_name("steady.csv")
    steady.write_text(table.read_text().replace(",135", ",620"))
    done = invoke("compare", steady, table, "--fail-on-regression")
    assert done.returncode in (1, 2)
    assert "No clear gain or loss" not in done.stdout
