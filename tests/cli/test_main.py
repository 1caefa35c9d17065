import json
import os
import subprocess
import sys

import pytest
from typer.main import get_command

from synctop.cli.commands import SUMMARIES
from synctop.cli.main import application
from tests.support import SYNCTOP, invoke, program, synctop


@pytest.mark.parametrize("name", SUMMARIES)
def test_every_commands_help_has_an_example(name):
    assert f"synctop {name}" in get_command(application([name])).commands[name].help.partition("Example")[2]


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
    probe = "from synctop.cli.main import *; application(SUMMARIES); "
    probe += "print({'numpy', 'textual', 'httpx', 'pydantic'} & set(sys.modules))"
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


@pytest.mark.parametrize("command", ["report", "check", "--version"])
def test_a_reader_that_has_gone_and_a_full_disk_are_not_taken_for_findings(table, command):
    words = [*SYNCTOP, command, *[table] * (command != "--version")]
    gone, pipe = os.pipe()
    os.close(gone)
    with open(pipe, "wb") as unread, open("/dev/full", "wb") as full:
        left, filled = (subprocess.run(words, stdout=out, stderr=subprocess.PIPE, text=True) for out in (unread, full))
    assert (left.returncode, "Traceback" in left.stderr) == (141, False)
    assert filled.returncode == (3 if command == "check" else 2)
    assert filled.stderr.endswith("synctop: standard output: No space left on device\n")


@pytest.mark.parametrize(("name", "told"), [("out.pdf", True), ("out.txt", False), ("out.md", False)])
def test_an_ending_that_names_no_format_gets_a_notice(table, name, told):
    done = invoke("report", table, "-o", table.with_name(name))
    assert (done.returncode, "holds plain text" in done.stderr) == (0, told)


def test_what_may_not_be_read_in_a_folder_is_named_and_the_rest_is_read(table):
    (table.parent / "lost+found").mkdir(0)
    (table.parent / "secret.csv").touch(0)
    # Root may read anything, until it gives up the rights that let it.
    plain = [program("setpriv"), "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []

    def report(path):
        return subprocess.run([*plain, *SYNCTOP, "report", path, "--format=json"], capture_output=True, text=True)

    done, refused = report(table.parent), report(table.parent / "lost+found")
    assert (done.returncode, json.loads(done.stdout)["gpus"]) == (0, 8)
    assert f"secret.csv and {table.parent}/lost+found: left out (Permission denied)" in done.stderr
    assert (refused.returncode, refused.stderr) == (2, f"synctop: {table.parent}/lost+found: Permission denied\n")


def test_no_commands_summary_is_cut_short():
    listed = invoke("--help", env={"COLUMNS": "80"}).stdout.partition("Commands:")[2]
    assert "doctor" in listed and "..." not in listed


def test_the_shell_completes_scenarios():
    environment = {"_SYNCTOP_COMPLETE": "complete_bash", "COMP_WORDS": "synctop demo ha", "COMP_CWORD": "2"}
    assert synctop(env=environment).stdout.split() == ["hang"]


def test_a_demo_recording_is_long_enough_for_its_fault(tmp_path):
    assert invoke("demo", "thermal-drift", "--nodes=2", "--interval=10s", "-o", tmp_path / "a.synctop").returncode == 0
    found = json.loads(invoke("report", tmp_path / "a.synctop", "--format=json").stdout)["incidents"]
    assert ("drift", "thermal") in [(incident["kind"], incident["cause"]) for incident in found]


def test_demo_recordings_that_count_tokens_can_be_scaled(tmp_path):
    paths = {nodes: tmp_path / f"{nodes}.synctop" for nodes in (1, 8)}
    for nodes, path in paths.items():
        invoke("demo", "scaling", "--tokens", "--nodes", nodes, "--interval=10s", "--duration=6m", "-o", path)
    small, large = json.loads(invoke("scaling", *paths.values(), "--format=json").stdout)["sizes"]
    assert (small["gpus"], small["efficiency_pct"], large["gpus"]) == (8, 100, 64)
    assert 80 < large["efficiency_pct"] < 99


def test_a_mistyped_command_gets_a_hint():
    assert invoke("docter").stderr.endswith("Did you mean 'doctor'? See synctop --help.\n")
