"""Named arrays of time by slot, kept in pages."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from synctop.arrays import Floats, Ints, widened
from synctop.history.spill import Spill, Stored

PAGE_ROWS = 60


@dataclass(frozen=True, eq=False)
class Series:
    times: Floats  # evenly spaced
    values: Floats  # [time, slot], with NaN where nothing is known
    step_s: float


class Track:
    """Row i stands for the time i * step_s. One thread writes, in order of time, and any may read."""

    def __init__(self, step_s: float, keep_s: float | None, spill: Spill) -> None:
        self.step_s = step_s
        self._keep_pages = None if keep_s is None else math.ceil(keep_s / step_s / PAGE_ROWS) + 1
        self._spill = spill
        self._pages: dict[int, Mapping[str, Floats | Stored | None]] = {}
        self._open: dict[str, Floats] = {}
        self._open_number = -1

    def write(self, first_row: int, arrays: Mapping[str, Floats]) -> None:
        for number in range(
            first_row // PAGE_ROWS, (first_row + max(map(len, arrays.values()), default=1) - 1) // PAGE_ROWS + 1
        ):
            if number > self._open_number:
                self._turn_to(number)
            offset = first_row - number * PAGE_ROWS
            for name, values in arrays.items():
                part = values[max(-offset, 0) : PAGE_ROWS - offset]
                page = widened(self._open.get(name, np.empty((PAGE_ROWS, 0), np.float32)), part.shape[1])
                page[max(offset, 0) : max(offset, 0) + len(part), : part.shape[1]] = part
                self._open[name] = page

    def read(self, name: str, start: float, end: float, width: int, slots: Ints | None = None) -> Series:
        first, last = math.ceil(start / self.step_s - 1e-6), math.floor(end / self.step_s + 1e-6)
        values = np.full((max(last - first + 1, 0), width if slots is None else len(slots)), np.nan, np.float32)
        for number in range(first // PAGE_ROWS, last // PAGE_ROWS + 1):
            page = self._pages.get(number, {}).get(name)
            if page is not None:
                rows = self._spill.load(page) if isinstance(page, Stored) else page
                offset = number * PAGE_ROWS - first
                part = widened(rows[max(-offset, 0) : len(values) - offset], width)
                values[max(offset, 0) : max(offset, 0) + len(part)] = (
                    part[:, :width] if slots is None else part[:, slots]
                )
        return Series(np.arange(first, first + len(values)) * self.step_s, values, self.step_s)

    def names(self, time: float) -> list[str]:
        return list(self._pages.get(round(time / self.step_s) // PAGE_ROWS, {}))

    def _turn_to(self, number: int) -> None:
        if self._open:
            self._pages[self._open_number] = {name: self._spill.store(page) for name, page in self._open.items()}
        self._open, self._open_number = {}, number
        self._pages[number] = self._open
        while self._keep_pages and (oldest := next(iter(self._pages))) < number - self._keep_pages:
            del self._pages[oldest]
