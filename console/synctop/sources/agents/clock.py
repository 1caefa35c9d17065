"""Maps an agent's clock onto the console's, with no I/O."""

_WINDOW_MS = 10_000
_AGREES_MS = 250
_JITTER_MS = 100


class NodeClock:
    """A frame can be late but never early, so the smallest lag of recent frames is the best guess of the offset.

    Lags are taken against the console's steady clock, so that a jump of its time of day is followed at once.
    """

    def __init__(self, sent_ms: int, steady_ms: int) -> None:
        self._lag = self._window_lag = steady_ms - sent_ms
        self._window_began = (sent_ms, steady_ms)
        self._applied = 0

    def offset_ms(self, sent_ms: int, steady_ms: int, wall_ms: int) -> int:
        """What to add to the agent's times, given that a frame which left at `sent_ms` has just arrived."""
        lag = steady_ms - sent_ms
        self._lag, self._window_lag = min(self._lag, lag), min(self._window_lag, lag)
        # Both clocks must have moved on: a backlog spans much of the agent's time, and tells nothing of the offset.
        if min(sent_ms - self._window_began[0], steady_ms - self._window_began[1]) >= _WINDOW_MS:
            self._lag, self._window_lag, self._window_began = self._window_lag, lag, (sent_ms, steady_ms)
        estimate = self._lag + wall_ms - steady_ms
        if abs(estimate) <= _AGREES_MS:
            self._applied = 0  # the rest is the network's delay, and the node's round times are better kept
        elif abs(estimate - self._applied) > _JITTER_MS:
            self._applied = estimate
        return self._applied
