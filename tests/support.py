"""What tests of every package share."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SYNCTOP = [sys.executable, "-m", "synctop"]


def unavailable(reason):
    """Skips on a user's machine. CI installs everything, so there it fails."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    """The path of a system program that the test needs."""
    path = os.pathsep.join([str(ROOT / ".tools" / "bin"), os.environ.get("PATH", ""), "/usr/sbin"])
    return shutil.which(name, path=path) or unavailable(f"{name} is not installed")


def shared(relative):
    """A file from real machines, or a labelled case. These are not ours to ship, so they lie beside the checkout."""
    path = ROOT.parent / "shared" / relative
    return path if path.exists() else unavailable(f"../shared/{relative} is not here")


def synctop(*words, env=None, timeout=120):
    """Runs the command line as a user would."""
    environment = {**os.environ, **(env or {})}
    return subprocess.run(
        [*SYNCTOP, *map(str, words)], capture_output=True, text=True, timeout=timeout, env=environment
    )


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, timeout=30):
    """The first true value that `condition` gives."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {timeout} s"
        time.sleep(0.05)
    return value
