"""Tracks at two grains: every tick or step for the recent past, and every minute for long spans."""

from collections.abc import Mapping

import numpy as np

from synctop.arrays import Floats, Ints, mean_along
from synctop.history.spill import Spill
from synctop.history.track import Series, Track

_FINE_SPAN_S = 3660
_COARSE_STEP_S = 60
_COARSE_KEEP_S = 2 * 86400


class ZoomableTrack:
    def __init__(self, step_s: float, keep_s: float | None, spill: Spill) -> None:
        self.fine = Track(step_s, keep_s, spill)
        self._keep_s = keep_s
        self._per_row = max(1, round(_COARSE_STEP_S / step_s))
        self._coarse = Track(step_s * self._per_row, keep_s and _COARSE_KEEP_S, spill)
        self._latest = 0.0

    def write(self, first_row: int, arrays: Mapping[str, Floats]) -> None:
        """A minute is summed up once the next has begun, when all its parts have been written."""
        self.fine.write(first_row, arrays)
        time = first_row * self.fine.step_s
        previous = int(self._latest // self._coarse.step_s)
        if self._latest and time // self._coarse.step_s > previous:
            start = previous * self._coarse.step_s
            end = start + self._coarse.step_s - self.fine.step_s
            means = {
                name: mean_along(self.fine.read(name, start, end, width).values)[np.newaxis]
                for name, width in self.fine.widths.items()
            }
            self._coarse.write(previous, means)
        self._latest = max(self._latest, time)

    def read(self, name: str, start: float, end: float, width: int, slots: Ints | None = None) -> Series:
        forgotten = self._keep_s is not None and start < self._latest - self._keep_s - _COARSE_STEP_S
        if end - start <= _FINE_SPAN_S and not forgotten:
            return self.fine.read(name, start, end, width, slots)
        series = self._coarse.read(name, start, end, width, slots)
        unfinished = self._latest // self._coarse.step_s * self._coarse.step_s
        if len(series.times) and series.times[0] <= unfinished <= series.times[-1]:
            recent = self.fine.read(name, unfinished, unfinished + self._coarse.step_s, width, slots).values
            series.values[round((unfinished - series.times[0]) / series.step_s)] = mean_along(recent)
        return series
