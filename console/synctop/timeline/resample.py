"""Turns raw samples of one kind of entity into one value a tick."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from synctop.arrays import Floats, Ints, Mask, ratio, widened
from synctop.stream import MISSING
from synctop_agent.metrics import MAX, MEAN, METRICS, OR, SUM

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
        self._names: list[str] = []
        self._hold = _Hold(max(_LONGEST_PERIOD_S / tick_s, 1))

    def resample(
        self, parts: Sequence[Rows], first: int, count: int, declared_periods: Floats
    ) -> tuple[dict[str, Floats], Mask]:
        """Readings for `count` ticks, and where samples were fresh. `declared_periods` is by slot, in ticks."""
        for part in parts:
            for name, column in part.columns.items():
                if name not in self._names and name in METRICS and (column != MISSING).any():
                    self._names.append(name)
        cells = _Cells(parts, first, (count, len(declared_periods)))
        values = np.empty((len(self._names), count, len(declared_periods)), np.float32)
        for index, name in enumerate(self._names):
            values[index] = cells.reduce(name)
        repeats = np.array([METRICS[name].reduce != SUM for name in self._names], bool)
        self._hold.fill(values, declared_periods, repeats)
        return dict(zip(self._names, values, strict=True)), cells.sampled

    def forget(self) -> None:
        self._hold.forget()


class _Cells:
    """Where each row falls in an array of ticks by slots."""

    def __init__(self, parts: Sequence[Rows], first: int, shape: tuple[int, int]) -> None:
        self._parts = parts
        self._shape = shape
        self._places = [(part.ticks - first) * shape[1] + part.slots for part in parts]
        crowd = np.bincount(np.concatenate([np.zeros(0, int), *self._places]), minlength=shape[0] * shape[1])
        self._crowded = np.flatnonzero(crowd > 1)
        self._sharing = [np.flatnonzero(crowd[places] > 1) for places in self._places]
        self.sampled: Mask = crowd.reshape(shape) > 0

    def reduce(self, name: str) -> Floats:
        metric, raw = METRICS[name], np.full(self.sampled.size, MISSING, np.int32)
        shared = []
        for part, places, sharing in zip(self._parts, self._places, self._sharing, strict=True):
            if (column := part.columns.get(name)) is not None:
                raw[places] = column
                if len(sharing):
                    shared.append((places[sharing], column[sharing]))
        values: Floats = raw.astype(np.float32)
        values[raw == MISSING] = np.nan
        if shared:
            places, column = (np.concatenate(pieces) for pieces in zip(*shared, strict=True))
            cells = np.searchsorted(self._crowded, places[column != MISSING])
            values[self._crowded] = _reduce(metric.reduce, cells, column[column != MISSING], len(self._crowded))
        if metric.scale != 1:
            values /= metric.scale
        return values.reshape(self._shape)


def _reduce(how: str, cells: Ints, column: NDArray[np.int32], size: int) -> Floats:
    counts = np.bincount(cells, minlength=size)
    if how in (OR, MAX):
        merged = np.zeros(size, np.int32)
        (np.bitwise_or if how == OR else np.maximum).at(merged, cells, column)
        totals = merged.astype(np.float64)
    else:
        totals = np.bincount(cells, column, size).astype(np.float64)
    return ratio(totals, counts if how == MEAN else np.minimum(counts, 1))


class _Hold:
    """For each metric and slot: its last value, the age of that in ticks, and the two gaps before it.

    The shorter gap is taken as the period, so that one lost sample does not stretch it.
    """

    def __init__(self, longest_period: float) -> None:
        self._longest_period = longest_period
        self.forget()

    def forget(self) -> None:
        self._state: Floats = np.zeros((4, 0, 0), np.float32)

    def fill(self, values: Floats, declared_periods: Floats, repeats: Mask) -> None:
        """`values` is [metric, tick, slot]. A count of new events does not repeat: while held, there are no more."""
        metrics, count, width = values.shape
        if self._state.shape[1:] != (metrics, width):
            grown = np.full((4, metrics, width), np.nan, np.float32)
            grown[:, : self._state.shape[1]] = widened(self._state, width)
            self._state = grown
        value, age, gap, earlier_gap = self._state
        holes = np.count_nonzero(np.isnan(values), axis=1)
        metric, slot = np.nonzero((holes > 0) & ((holes < count) | (age == age)))
        broken = self._bridge(
            values[metric, :, slot], self._state[:, metric, slot], declared_periods[slot], repeats[metric]
        )

        whole = holes == 0
        np.copyto(earlier_gap, gap if count == 1 else age + 1 if count == 2 else 1, where=whole)
        np.copyto(gap, age + 1 if count == 1 else 1, where=whole)
        np.copyto(age, 0, where=whole)
        np.copyto(value, values[:, -1], where=whole)
        values[metric, :, slot], self._state[:, metric, slot] = broken

    def _bridge(self, series: Floats, state: Floats, declared_periods: Floats, repeats: Mask) -> tuple[Floats, Floats]:
        """Fills in [series, tick], one tick at a time."""
        value, age, gap, earlier_gap = state
        for now in series.T if len(series) else ():
            age += 1
            fresh, period = now == now, np.fmin(gap, earlier_gap)
            period = np.where(period <= self._longest_period, np.fmax(period, declared_periods), declared_periods)
            held = ~fresh & (age < HOLD_PERIODS * period)
            np.copyto(earlier_gap, gap, where=fresh)
            np.copyto(gap, age, where=fresh)
            np.copyto(age, 0, where=fresh)
            np.copyto(value, now, where=fresh)
            np.copyto(now, value * repeats, where=held)
        return series, state
