"""What a running process has used."""

import ctypes
import re
import time
from pathlib import Path


def cpu_s(pids):
    """Of all their threads, even those that have ended."""
    return sum(time.clock_gettime(_cpu_clock(int(pid))) for pid in pids)


def memory_mib(pids, field="Pss"):
    return sum(_mib(f"/proc/{pid}/smaps_rollup", field) for pid in pids)


def peak_mib(pid):
    return _mib(f"/proc/{pid}/status", "VmHWM")


def _cpu_clock(pid):
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(pid)
    return clock.value


def _mib(path, field):
    return int(re.search(rf"^{field}:\s+(\d+)", Path(path).read_text(), re.MULTILINE)[1]) / 1024
