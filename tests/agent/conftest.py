import time

import pytest


@pytest.fixture
def clock(monkeypatch):
    """Stops the steady clock. Calling it moves the clock on by some seconds."""
    now = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    def advance(seconds=1):
        now[0] += seconds

    return advance
