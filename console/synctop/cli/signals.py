"""How commands with no screen are asked to stop."""

import signal
from collections.abc import Callable


def on_stop_signals(stop: Callable[[], None]) -> None:
    """A hang-up counts too, unless nohup has asked for it to be ignored."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda *_: stop())
