"""Whether a difference between two runs is more than chance, when each run is only a few blocks of time."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from synctop.arrays import Floats

LEVEL = 0.05
_RESAMPLES = 1000
_ANGLES = np.linspace(0, math.pi / 2, 4001)


@dataclass(frozen=True, slots=True)
class Estimate:
    value: float
    variance: float  # NaN where it cannot be told
    blocks: int


@dataclass(frozen=True, slots=True)
class Difference:
    low: float
    high: float
    p_value: float
    effect_size: float | None


def bootstrap(blocks: Floats, figures: Callable[[Floats], Mapping[str, float | None]]) -> dict[str, Estimate]:
    """Each known figure of the blocks' sum, with its variance when whole blocks are drawn again with replacement."""
    count = len(blocks)
    values = {name: value for name, value in figures(blocks.sum(0)).items() if value is not None}
    if count < 2:
        return {name: Estimate(value, math.nan, count) for name, value in values.items()}
    # The seed is fixed so that the same files always get the same verdict.
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    resampled = [figures(sums) for sums in draws @ blocks]
    estimates = {}
    for name, value in values.items():
        known = [each for sample in resampled if (each := sample[name]) is not None]
        # The bootstrap's variance is too small by this factor, which matters with so few blocks.
        estimates[name] = Estimate(value, float(np.var(known)) * count / (count - 1), count)
    return estimates


def difference(before: Estimate, after: Estimate) -> Difference | None:
    """Welch's t. Percentiles of a bootstrap over so few blocks would give too narrow an interval."""
    change, variance = after.value - before.value, before.variance + after.variance
    if math.isnan(variance):
        return None
    rounding = 1e-6 * max(abs(before.value), abs(after.value), 1e-6)
    if math.sqrt(variance) <= rounding:
        return Difference(change, change, float(abs(change) <= 10 * rounding), None)
    freedom = variance**2 / sum(side.variance**2 / (side.blocks - 1) for side in (before, after))
    error = math.sqrt(variance)
    reach = critical_t(LEVEL, freedom) * error
    block_spread = math.sqrt(sum(side.variance * side.blocks for side in (before, after)) / 2)
    return Difference(change - reach, change + reach, two_tailed_p(change / error, freedom), change / block_spread)


def holm(p_values: Mapping[str, float]) -> dict[str, float]:
    """Adjusted so that the chance of any false finding among them all stays at the level tested."""
    adjusted: dict[str, float] = {}
    floor = 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        floor = adjusted[name] = max(floor, min((len(p_values) - rank) * p_values[name], 1.0))
    return adjusted


def two_tailed_p(t: float, freedom: float) -> float:
    return float(np.interp(math.atan2(math.sqrt(freedom), abs(t)), _ANGLES, _tails(freedom)))


def critical_t(p: float, freedom: float) -> float:
    return math.sqrt(freedom) / math.tan(float(np.interp(p, _tails(freedom), _ANGLES)))


def _tails(freedom: float) -> Floats:
    """Student's two tails beyond t = sqrt(freedom) / tan(angle). In that angle the density is a power of the sine."""
    density = np.sin(_ANGLES) ** (freedom - 1)
    area = np.concatenate([[0], np.cumsum(density[1:] + density[:-1])])
    tails: Floats = area / area[-1]
    return tails
