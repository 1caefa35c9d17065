"""Ways to run real agents on this machine, and to see which of them are still running."""

import os
import shlex
import subprocess
import sys
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.rigs.compiled import library
from tests.sources.watching import running
from tests.support import SYNCTOP, program


def python_path(folder, python=sys.executable):
    """A PATH with nothing on it but sh and, as python3, `python`."""
    bin = Path(folder, f"bin-{uuid.uuid4().hex[:8]}")
    bin.mkdir()
    (bin / "sh").symlink_to(program("sh"))
    if python:
        (bin / "python3").symlink_to(os.path.realpath(python))
    return str(bin)


class Nodes:
    """Nodes that are processes here, reached with `--via nodes.via`."""

    def __init__(self, folder, environment=None, python=sys.executable):
        self.mark = uuid.uuid4().hex
        self.environment = {"PATH": python_path(folder, python), "RIG_MARK": self.mark, **(environment or {})}
        self.via = shlex.join(["env", *map("=".join, self.environment.items()), "RIG_NODE={node}"])

    def pids(self, name=None, node=None):
        """The live processes of these nodes; the agent's name is synctop-agent, and its child's synctop-nvml."""
        wanted = {f"RIG_MARK={self.mark}".encode(), *([f"RIG_NODE={node}".encode()] if node else [])}
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                is_named = name in (None, (process / "comm").read_text(errors="replace").strip())
                if is_named and wanted <= set((process / "environ").read_bytes().split(b"\0")):
                    found.append(int(process.name))
        return found


class ShiftedClock:
    """A time of day that a test can set, for processes that are given `environment`."""

    def __init__(self, folder, seconds=0):
        self._file = Path(folder, "clock-shift")
        self.environment = {"LD_PRELOAD": str(library("clock.c", "clock.so")), "SHIFTED_CLOCK": str(self._file)}
        self.shift(seconds)

    def shift(self, seconds):
        self._file.write_text(str(seconds))


@contextmanager
def daemon(*words, port=0, environment=None, command=(*SYNCTOP, "agent")):
    """A daemon on loopback: its process, with `port` and `target` added."""
    argv = [*command, "--listen", f"127.0.0.1:{port}", *words]
    with running(*argv, stderr=subprocess.PIPE, text=True, env={**os.environ, **(environment or {})}) as process:
        line = process.stderr.readline()
        assert "serving samples at" in line, line + process.stderr.read()
        process.target = line.split()[-1]
        process.port = int(process.target.rpartition(":")[2])
        yield process
