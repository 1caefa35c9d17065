"""Turns raw samples of one kind of entity into one value a tick."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from synctop.arrays import Floats, Ints, Mask, ratio, widened
from synctop.stream import MISSING
from synctop_agent.metrics import MAX, MEAN, METRICS, OR

HOLD_PERIODS = 2.5
_LONGEST_PERIOD_S = 330  # a longer wait between two samples is an outage, not a slow source


@dataclass(frozen=True, eq=False)
class Rows:
    """Part of a batch, in order of tick."""

    ticks: Ints
    slots: Ints
    columns: dict[str, NDArray[np.int32]]

    def split(self, tick: int) -> tuple["Rows", "Rows"]:
        """The rows before `tick`, and the rest."""
        at = int(np.searchsorted(self.ticks, tick))
        return self._part(slice(at)), self._part(slice(at, None))

    def _part(self, rows: slice) -> "Rows":
        return Rows(self.ticks[rows], self.slots[rows], {name: column[rows] for name, column in self.columns.items()})


class Resampler:
    """Faster readings are reduced by their kind. Slower ones are held for 2.5 of their own periods."""

    def __init__(self, tick_s: float) -> None:
        self._longest_period = max(_LONGEST_PERIOD_S / tick_s, 1)
        self._holds: dict[str, _Hold] = {}

    def resample(
        self, parts: Sequence[Rows], first: int, count: int, declared_periods: Floats
    ) -> tuple[dict[str, Floats], Mask]:
        """Readings for `count` ticks, and where samples were fresh. `declared_periods` is by slot, in ticks."""
        width = len(declared_periods)
        cells = _Cells(parts, first, (count, width))
        for name in {name: None for part in parts for name in part.columns if name in METRICS}:
            if name not in self._holds and any((p.columns[name] != MISSING).any() for p in parts if name in p.columns):
                self._holds[name] = _Hold(METRICS[name].reduce in (MEAN, OR, MAX), self._longest_period)
        readings = {name: cells.reduce(name) for name in self._holds}
        for name, values in readings.items():
            self._holds[name].fill(values, first, declared_periods)
        return readings, cells.sampled

    def forget(self) -> None:
        for hold in self._holds.values():
            hold.forget()


class _Cells:
    """Where each row falls in an array of ticks by slots."""

    def __init__(self, parts: Sequence[Rows], first: int, shape: tuple[int, int]) -> None:
        self._parts = parts
        self._shape = shape
        self._places = [(part.ticks - first) * shape[1] + part.slots for part in parts]
        crowd = np.bincount(np.concatenate([np.zeros(0, int), *self._places]), minlength=shape[0] * shape[1])
        self._one_to_a_cell = crowd.max(initial=0) <= 1
        self.sampled: Mask = crowd.reshape(shape) > 0

    def reduce(self, name: str) -> Floats:
        metric, size = METRICS[name], self.sampled.size
        found = [(at, p.columns[name]) for at, p in zip(self._places, self._parts, strict=True) if name in p.columns]
        if self._one_to_a_cell or not found:
            raw = np.full(size, MISSING, np.int32)
            for at, column in found:
                raw[at] = column
            values: Floats = raw.astype(np.float32)
            values[raw == MISSING] = np.nan
        else:
            at, column = (np.concatenate(pieces) for pieces in zip(*found, strict=True))
            values = _reduce_crowded(metric.reduce, at[column != MISSING], column[column != MISSING], size)
        if metric.scale != 1:
            values /= metric.scale
        return values.reshape(self._shape)


def _reduce_crowded(how: str, at: Ints, column: NDArray[np.int32], size: int) -> Floats:
    counts = np.bincount(at, minlength=size)
    if how in (OR, MAX):
        merged = np.zeros(size, np.int32)
        (np.bitwise_or if how == OR else np.maximum).at(merged, at, column)
        totals = merged.astype(np.float64)
    else:
        totals = np.bincount(at, column, size).astype(np.float64)
    return ratio(totals, counts if how == MEAN else np.minimum(counts, 1)).astype(np.float32)


class _Hold:
    """The last value of one metric in each slot, and how often it comes."""

    def __init__(self, repeats: bool, longest_period: float) -> None:
        self._repeats = repeats  # a count of new events does not: while it is held, there are no more of them
        self._longest_period = longest_period
        self.forget()

    def forget(self) -> None:
        self._value: Floats = np.zeros(0, np.float32)
        self._tick: Floats = np.zeros(0)
        self._gaps: Floats = np.zeros((2, 0))  # the last two; the shorter is the period, so one loss does not count

    def fill(self, values: Floats, first: int, declared_periods: Floats) -> None:
        width = values.shape[1]
        self._value, self._tick = widened(self._value, width), widened(self._tick, width)
        self._gaps = widened(self._gaps, width)
        missing = np.isnan(values)
        holes = missing.any(axis=1)
        for row in range(len(values)):
            # With every slot fresh, only the last three ticks of the run leave a trace.
            if row + 3 < len(values) and not holes[row : row + 4].any():
                continue
            gap = (first + row) - self._tick
            if not holes[row]:
                self._gaps[0], self._gaps[1] = self._gaps[1], gap
                self._tick[:], self._value[:] = first + row, values[row]
                continue
            fresh = ~missing[row]
            period = np.fmin(*self._gaps)
            period = np.where(period <= self._longest_period, np.fmax(period, declared_periods), declared_periods)
            held = missing[row] & (gap < HOLD_PERIODS * period)
            np.copyto(self._gaps[0], self._gaps[1], where=fresh)
            np.copyto(self._gaps[1], gap, where=fresh)
            np.copyto(self._tick, first + row, where=fresh)
            np.copyto(self._value, values[row], where=fresh)
            np.copyto(values[row], self._value if self._repeats else 0, where=held)
