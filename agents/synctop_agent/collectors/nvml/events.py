"""Xid events. NVML gives every waiting event the code of the last, so a thread takes each as soon as it comes."""

import ctypes
import threading
import time
from collections import Counter
from contextlib import suppress
from typing import Any, Dict, List, Optional, Tuple

from synctop_agent.collectors.nvml.gate import Fault, Gate

_XID_EVENTS = 0x8
_WAIT_MS = 5000
_TIMEOUT = 10
_MOST_KINDS = 1024


class XidEvents:
    def __init__(self) -> None:
        self._set = Gate().ask("nvmlEventSetCreate")
        self._names: Dict[Optional[int], str] = {}
        self._counts: "Counter[Tuple[str, int]]" = Counter()
        self._lock = threading.Lock()
        self._listener: Optional[threading.Thread] = None

    def watch(self, name: str, handle: Any) -> None:
        if self._set is not None:
            self._names[_address(handle)] = name
            Gate().ask("nvmlDeviceRegisterEvents", handle, _XID_EVENTS, self._set)

    def take(self) -> List[Tuple[str, int, int]]:
        """Each GPU, code and count since the last call. Listening starts here, when the GPUs have been registered."""
        if self._names and not self._listener:
            self._listener = threading.Thread(target=self._listen, daemon=True)
            self._listener.start()
        with self._lock:
            counts, self._counts = self._counts, Counter()
        return [(name, code, times) for (name, code), times in counts.items()]

    def _listen(self) -> None:
        gate = Gate()
        while True:
            event = None
            with suppress(Fault):
                event = gate.ask("nvmlEventSetWait_v2", self._set, _WAIT_MS)
            if event is not None:
                self._count(self._names.get(_address(event.device)), event.eventData)
            else:
                time.sleep(0.01 if gate.error == _TIMEOUT else 1)  # a call that returns at once must not spin

    def _count(self, name: Optional[str], code: int) -> None:
        with self._lock:
            if name is not None and ((name, code) in self._counts or len(self._counts) < _MOST_KINDS):
                self._counts[name, code] += 1


def _address(handle: Any) -> Optional[int]:
    """Handles are pointers, which compare equal only by where they point."""
    return ctypes.cast(handle, ctypes.c_void_p).value
