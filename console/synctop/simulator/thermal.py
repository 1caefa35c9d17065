"""How a GPU warms. Scenarios size their faults by the same constants that the physics runs on."""

import math

from synctop.simulator.models import GpuModel

INLET_C = 24.0
FULL_LOAD_RISE_C = 38.0
# The die follows its power within seconds, and the heatsink within minutes: (share of the rise, time constant).
LAGS = ((0.55, 5.0), (0.45, 65.0))
BUSY_SHARE = 0.95  # of a training GPU's time, when it waits for no other


def usual_resistance(model: GpuModel) -> float:
    """Degrees above the inlet for each watt."""
    return FULL_LOAD_RISE_C / model.compute_w


def training_w(model: GpuModel, intensity: float, clock: float = 1) -> float:
    """The mean draw of a GPU that waits for no other. Voltage falls with the clock, so power goes as its square."""
    return model.held_w + BUSY_SHARE * intensity * (model.compute_w - model.held_w) * clock**2


def seconds_to_warm(share: float) -> int:
    """How long a GPU takes to cover this share of the way to a new steady temperature; ten minutes at most."""
    return next((t for t in range(600) if sum(part * -math.expm1(-t / lag_s) for part, lag_s in LAGS) >= share), 600)
