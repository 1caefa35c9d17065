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
