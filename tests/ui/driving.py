"""Sessions to look at, and a way to work the console without a terminal."""

import threading

from synctop.settings import load_settings
from synctop.simulator.scenarios import demo_past_s
from synctop.simulator.setup import Setup
from synctop.simulator.source import Simulation
from synctop.sources.files import open_files
from synctop.sources.options import ReadOptions
from synctop.ui.canvas import Command
from synctop.ui.controller import Controller
from synctop.ui.session import Session
from synctop.ui.theme import Look

NOW = 1_790_000_100
COLOUR = Look()


class Held:
    """A source that gives its items, and then stays open like a live one until it is stopped."""

    progress = None

    def __init__(self, items):
        self._items = items
        self.drained, self._stopped = threading.Event(), threading.Event()

    def __iter__(self):
        yield from self._items
        self.drained.set()
        self._stopped.wait()

    def stop(self):
        self._stopped.set()


def live(items, settings=None, **options):
    source = Held(items)
    session = Session(source, settings or load_settings(None), live=True, clock=lambda: NOW, **options)
    session.engine.start()
    while not source.drained.wait(0.01):
        assert not session.engine.finished.is_set(), repr(session.engine.error)
    return session


def simulation(scenario, after_s=0, **setup):
    """It ends at NOW, which is where the demo opens or `after_s` later."""
    duration_s = demo_past_s(Setup(scenario, **setup)) + after_s
    return Simulation(Setup(scenario, duration_s=duration_s, start=NOW - duration_s, **setup))


def simulated(scenario, after_s=0, **setup):
    return live(simulation(scenario, after_s, **setup))


def replayed(source, wait=True, **options):
    if not hasattr(source, "stop"):
        source = open_files([source], ReadOptions(), lambda message: None)
    session = Session(source, load_settings(None), live=False, **options)
    session.engine.start()
    session.engine.finished.wait(None if wait else 0)
    assert session.engine.error is None, repr(session.engine.error)
    return session


class Driver(Controller):
    """Takes keys as the characters that they type, or by their names."""

    def __init__(self, session, size=(120, 40), look=COLOUR):
        super().__init__(session, look, size)
        self.tick(0)

    @property
    def text(self):
        return str(self.canvas)

    def press(self, *names):
        for name in names:
            self.do(Command("key", (name, name if len(name) == 1 else "")))
        return self

    def answer(self, key, text):
        return self.press(key, *text, "enter")

    def click_on(self, text):
        y, line = next((y, line) for y, line in enumerate(self.text.split("\n")) if text in line)
        self.do(Command("click", (line.index(text), y)))
        return self
