"""Work done at a lowered clock counts for less."""

import numpy as np

from synctop.analysis.frame import Frame
from synctop.arrays import Floats, Ints, Mask, widened

SOFTWARE_POWER_CAP = 0x4
HARDWARE_SLOWDOWN = 0x8
THERMAL = 0x20 | 0x40
POWER_BRAKE = 0x80
HARMFUL = HARDWARE_SLOWDOWN | THERMAL | POWER_BRAKE


class Throttling:
    """By GPU slot: `speed` is its clock over the clock that it should have, and 1 where nothing holds it down."""

    def __init__(self) -> None:
        self._best_mhz: Floats = np.zeros(0, np.float32)
        self.speed: Floats = np.zeros(0, np.float32)
        self.reasons: Ints = np.zeros(0, np.int32)

    def update(self, frame: Frame, busy: Floats) -> None:
        """Against its own past, which serves a GPU with no peers and a job that is throttled throughout."""
        clock = np.where(busy > 0.5, frame.gpu.mean("sm_clock_mhz"), np.nan)
        self._best_mhz = np.fmax(widened(self._best_mhz, len(clock)), clock)
        self.reasons = frame.gpu.bits("clock_reasons")
        self._clock = clock
        self.speed = np.where(self.flagged, np.fmin(clock / np.fmax(self._best_mhz, 1), 1), 1).astype(np.float32)

    @property
    def flagged(self) -> Mask:
        flags: Mask = (self.reasons & HARMFUL) > 0
        return flags

    def compare(self, ranks: Ints, deficit: float) -> None:
        """Against its peers. Under a power cap that they all share, clocks differ by a few percent."""
        clock = self._clock[ranks]
        running = np.sort(clock[clock > 0])
        if len(running) > 1:
            speed = clock / running[(3 * len(running) - 1) // 4]
            slow = speed < 1 - deficit
            self.speed[ranks[slow]] = np.minimum(self.speed[ranks[slow]], speed[slow])
