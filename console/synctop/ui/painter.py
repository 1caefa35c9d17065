"""The thread that carries out commands and draws, so that reading keys never waits for either."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from rich.segment import Segment
from rich.style import Style

from synctop.ui.canvas import Canvas, Command
from synctop.ui.controller import Controller
from synctop.ui.theme import Ink

_FRAME_S = 0.2
_MOST_WAITING = 1024


@dataclass(frozen=True)
class Picture:
    height: int
    changed: dict[int, list[Segment]]  # by line
    requests: list[Command]


class Painter:
    def __init__(self, controller: Controller, show: Callable[[Picture | Exception], None]) -> None:
        self._controller, self._show = controller, show
        self._styles = {ink: Style.parse(controller.look.style(ink)) for ink in Ink}
        self._commands: queue.Queue[Command] = queue.Queue(_MOST_WAITING)
        self._shown: Canvas | None = None
        self._ticked = time.monotonic() - _FRAME_S
        self._stopped = False

    def start(self) -> None:
        threading.Thread(target=self._run, name="painter", daemon=True).start()

    def stop(self) -> None:
        self._stopped = True

    def send(self, command: Command) -> None:
        with suppress(queue.Full):
            self._commands.put_nowait(command)

    def _run(self) -> None:
        session = self._controller.session
        try:
            while not self._stopped:
                # What was read of a file before it failed is still worth looking at.
                if (failure := session.failure) and (session.live or not session.span):
                    raise failure
                try:
                    self._turn()
                except Exception as error:
                    self._controller.retreat(error)
        except Exception as error:
            self._show(error)

    def _turn(self) -> None:
        self._obey(self._ticked + _FRAME_S)
        if (elapsed_s := time.monotonic() - self._ticked) >= _FRAME_S:
            self._ticked += elapsed_s
            self._controller.tick(elapsed_s)
        self._paint()

    def _obey(self, until: float) -> None:
        """Waits for a command, and carries out as many as have piled up."""
        with suppress(queue.Empty):
            command = self._commands.get(timeout=max(until - time.monotonic(), 0))
            while True:
                self._controller.do(command)
                command = self._commands.get_nowait()

    def _paint(self) -> None:
        canvas, old, waiting = self._controller.canvas, self._shown, self._controller.requests
        if canvas is old and not waiting:
            return
        if old and (old.width, old.height) != (canvas.width, canvas.height):
            old = None
        changed = {
            y: self._segments(canvas, y)
            for y in range(canvas.height)
            if old is None or old.glyphs[y] != canvas.glyphs[y] or old.inks[y] != canvas.inks[y]
        }
        self._shown = canvas
        if changed or waiting:
            self._show(Picture(canvas.height, changed, list(waiting)))
        waiting.clear()

    def _segments(self, canvas: Canvas, y: int) -> list[Segment]:
        runs = groupby(zip(canvas.inks[y], canvas.glyphs[y], strict=True), itemgetter(0))
        return [Segment("".join(map(itemgetter(1), run)), self._styles[ink]) for ink, run in runs]
