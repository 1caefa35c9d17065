"""Whether a job's GPUs wait for each other. Only then are they peers, and only then can waiting hide as being busy."""

import numpy as np

from synctop.analysis.rolling import Average
from synctop.arrays import Floats, Groups, mean

LEAST_TRAFFIC_MIB_S = 50
_PEGGED = 0.8
_MEMORY_S = 180
_LEAST_SAMPLES = 6
_NOTICEABLE = 0.06  # a change between samples, as a share of the full scale


class _Movement:
    """How a signal changes between samples: the part common to a node's GPUs, and the part that is each one's own."""

    def __init__(self) -> None:
        self.common, self._own = Average(_MEMORY_S), Average(_MEMORY_S)
        self._samples = 0

    def add(self, changes: Floats, by_node: Groups, duration_s: float) -> None:
        common = by_node.mean(changes)[:, by_node.labels]
        self.common.add(mean(np.abs(common)), duration_s)
        self._own.add(mean(np.abs(changes - common)), duration_s)
        self._samples += len(changes)

    @property
    def together(self) -> bool:
        moves = self._samples >= _LEAST_SAMPLES and self.common.value > _NOTICEABLE
        return moves and self._own.value < 0.35 * self.common.value

    @property
    def apart(self) -> bool:
        return self._own.value > max(_NOTICEABLE, 0.75 * self.common.value)


class Lockstep:
    def __init__(self) -> None:
        self._util, self._power = _Movement(), _Movement()
        self._exchanges = self._together = self._pegged = False

    def update(
        self,
        util_changes: Floats,
        power_changes: Floats,
        by_node: Groups,
        busy: float,
        traffic: float,
        duration_s: float,
    ) -> None:
        """Changes are shares of full scale, as [tick, rank]. `busy` is the median rank's; `traffic` is between ranks."""
        self._util.add(util_changes, by_node, duration_s)
        self._power.add(power_changes, by_node, duration_s)
        self._exchanges |= traffic >= LEAST_TRAFFIC_MIB_S and busy > 0.2
        if by_node.count < len(by_node.labels):
            self._together |= self._util.together or self._power.together
        self._pegged |= busy >= _PEGGED

    @property
    def holds(self) -> bool:
        if self._exchanges:
            return True
        return not self._util.apart and (self._together or (self._pegged and not self._power.apart))

    @property
    def aliased(self) -> bool:
        """Power is read at points within the step, so one node's samples may all fall on its waiting or its work."""
        return self._power.common.value > _NOTICEABLE
