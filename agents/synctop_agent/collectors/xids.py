"""Xids, from NVML events and from the kernel log, which has the past and goes on while the driver is stuck."""

import os
import re
import time
from collections import Counter
from typing import Dict, Iterator, List, Optional, Tuple

from synctop_agent.collectors.base import NVIDIA_GPUS, Collector, Root
from synctop_agent.collectors.nvml.collector import Nvml
from synctop_agent.report import ABSENT, Report, Xid

_RECORD = re.compile(
    rb"^[0-9]+,[0-9]+,([0-9]+),[^;\n]*;NVRM: Xid \((?:PCI:)?([0-9a-fA-F]{1,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})[.0-7]*\): "
    rb"([0-9]{1,4})\b",
    re.MULTILINE,
)
_MOST_READS = 100000  # of the log, in one go
_MOST_KINDS = 1024
_ECHO_S = 10  # within which the same Xid from the other source is the same happening

_Kind = Tuple[str, int]  # a GPU and a code


class Xids(Collector):
    name = "kernel_log"

    def __init__(self, root: Root, nvml: Nvml) -> None:
        self._root = root
        self._nvml = nvml
        self._log: Optional[int] = None
        self._trouble = ""
        self._heard: Dict[_Kind, Tuple[str, float]] = {}

    def has_work(self) -> bool:
        return bool(self._nvml.xids or (self._nvml.bus_ids and not self._trouble))

    def read(self) -> Report:
        events = [self._nvml.xids.popleft() for _ in range(len(self._nvml.xids))]
        xids = [xid for xid in events if self._is_news(xid, "events")]
        xids += [xid for xid in self._from_log() if xid.age_s is not None or self._is_news(xid, "log")]
        report = Report(status=ABSENT, reason=self._trouble) if self._trouble else Report()
        report.xids = xids
        return report

    def _is_news(self, xid: Xid, source: str) -> bool:
        now = time.monotonic()
        last_source, heard = self._heard.get((xid.gpu, xid.code), (source, now))
        if last_source != source and now - heard < _ECHO_S:
            return False
        if len(self._heard) == _MOST_KINDS:
            self._heard.clear()
        self._heard[xid.gpu, xid.code] = (source, now)
        return True

    def _from_log(self) -> List[Xid]:
        counts: "Counter[Tuple[str, int, bool]]" = Counter()
        latest = {}
        is_backlog = self._log is None
        gpus: Dict[Tuple[int, ...], str] = {}
        for chunk in self._chunks():
            for microseconds, bus_id, code in _RECORD.findall(chunk):
                gpus = gpus or self._gpus_by_address()
                gpu, logged = gpus.get(_address(bus_id.decode())), int(microseconds) / 1e6
                if gpu is not None:
                    key = (gpu, int(code), is_backlog)
                    counts[key] += 1
                    latest[key] = logged
        now = time.monotonic()
        return [
            Xid(gpu, code, count, max(0, now - latest[gpu, code, past]) if past else None)
            for (gpu, code, past), count in counts.most_common(_MOST_KINDS)
        ]

    def _gpus_by_address(self) -> Dict[Tuple[int, ...], str]:
        """A GPU that was lost before we came tells no address. If it is the only such one, it has the one left over."""
        bus_ids = self._nvml.bus_ids
        gpus = {_address(bus_id): name for name, bus_id in bus_ids.items() if bus_id}
        unplaced = [name for name, bus_id in bus_ids.items() if not bus_id]
        spare = set(map(_address, self._root.names(NVIDIA_GPUS))) - set(gpus)
        if len(unplaced) == len(spare) == 1:
            gpus[spare.pop()] = unplaced[0]
        return gpus

    def _chunks(self) -> Iterator[bytes]:
        for _ in range(0 if self._trouble else _MOST_READS):
            try:
                if self._log is None:
                    self._log = os.open(self._root.path("dev/kmsg"), os.O_RDONLY | os.O_NONBLOCK)
                chunk = os.read(self._log, 16384)
            except BlockingIOError:
                return
            except BrokenPipeError:  # the ring moved on past our place
                continue
            except OSError as error:
                self._trouble = f"the kernel log cannot be read ({error.strerror}), so earlier Xids are unknown"
                return
            if not chunk:
                return
            yield chunk


def _address(bus_id: str) -> Tuple[int, ...]:
    """The log writes 0000:9b:00 where NVML writes 00000000:9B:00.0."""
    return tuple(int(part, 16) for part in re.findall(r"[0-9a-fA-F]+", bus_id)[:3])
