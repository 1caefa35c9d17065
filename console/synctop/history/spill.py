"""Disposable storage for pages of history, so that memory does not follow time."""

import os
import pickle
import tempfile
import weakref
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import zstandard

_SEGMENT_BYTES = 32 * 1024 * 1024


class _Segment:
    """A file with no name. It is closed, and its space freed, when the last page in it is dropped."""

    def __init__(self) -> None:
        self.descriptor, path = tempfile.mkstemp(prefix="synctop-")
        os.unlink(path)
        self.size = 0
        weakref.finalize(self, os.close, self.descriptor)


@dataclass(frozen=True, slots=True)
class Stored:
    segment: _Segment
    offset: int
    length: int

    def load(self) -> Any:
        # Only this process ever wrote or could open the file, so unpickling it is safe.
        return pickle.loads(zstandard.decompress(os.pread(self.segment.descriptor, self.length, self.offset)))


class Spill:
    def __init__(self) -> None:
        self._segment: _Segment | None = None
        self._compressor = zstandard.ZstdCompressor(level=1)
        self.failure: str | None = None
        self.load = lru_cache(maxsize=48)(Stored.load)

    def store(self, value: Any) -> Stored | None:
        """None if the disk will not take it: that part of the past is then missing, and watching goes on."""
        data = self._compressor.compress(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
        try:
            if self._segment is None or self._segment.size > _SEGMENT_BYTES:
                self._segment = _Segment()
            stored = Stored(self._segment, self._segment.size, len(data))
            written = 0
            while written < len(data):
                written += os.pwrite(stored.segment.descriptor, data[written:], stored.offset + written)
        except OSError as error:
            self.failure = f"history is not being kept: {error.strerror} (set TMPDIR to a folder with room)"
            return None
        self._segment.size += len(data)
        self.failure = None
        return stored
