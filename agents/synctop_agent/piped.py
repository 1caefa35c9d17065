"""The agent as a console starts it: frames go to stdout until stdin closes."""

import os
import select
import time
from typing import Any, Callable, Optional

from synctop_agent import wire
from synctop_agent.agent import Agent, Options


def main(lines: bool, lease_s: Optional[float], **options: Any) -> None:
    """Some transports keep stdin open after the console has gone, so `lease_s` of silence on it ends the agent too."""
    agent = Agent(Options(**options))
    agent.take_signals()
    try:
        _stream(agent, wire.as_lines if lines else bytes, lease_s or float("inf"))
    except ConnectionError:
        agent.exit()
    agent.exit()


def _stream(agent: Agent, dress: Callable[[bytes], bytes], lease_s: float) -> None:
    _send(dress(agent.encoder.hello(agent.now_ms())))
    heard = time.monotonic()
    while True:
        if select.select([0], [], [], agent.seconds_to_wait())[0]:
            if not os.read(0, 4096):
                return
            heard = time.monotonic()
        elif time.monotonic() - heard > lease_s:
            return
        else:
            _send(dress(agent.sample()))


def _send(data: bytes) -> None:
    while data:
        try:
            data = data[os.write(1, data) :]
        except BlockingIOError:
            select.select([], [1], [])
