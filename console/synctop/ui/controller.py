"""What each command does. It knows no terminal: commands go in, and canvases come out."""

import time
from collections import deque
from dataclasses import replace
from typing import Any

from synctop.analysis.results import Incident
from synctop.errors import UserError
from synctop.stream import Event
from synctop.times import parse_duration, parse_moment
from synctop.ui import words
from synctop.ui.canvas import Canvas, Command
from synctop.ui.keys import COMMANDS
from synctop.ui.parts.incidents import ticket, title
from synctop.ui.place import Page, Place, Ref
from synctop.ui.playhead import Playhead, opening
from synctop.ui.prompt import Prompt
from synctop.ui.scene import ZOOMS_S, Scene
from synctop.ui.session import Session
from synctop.ui.theme import Look
from synctop.ui.views.frame import Status, draw_frame
from synctop.whoami import operator

_VIEW_OF = {"incident": "Incidents", "job": "Jobs", "node": "Nodes"}
_FLASH_S = 6
_PATIENCE_S = 3
_MOST_STEPS_BACK = 50


class Controller:
    """One thread at a time may use it. A command's action is the name of a method."""

    def __init__(self, session: Session, look: Look, size: tuple[int, int] = (80, 24)) -> None:
        self.session, self.look, self.size = session, look, size
        self.place, self.playhead = Place(), Playhead()
        self.requests: deque[Command] = deque(maxlen=100)  # for the terminal: "bell", "copy" and "quit"
        self._trail: deque[Place] = deque(maxlen=_MOST_STEPS_BACK)
        self._filter = ""
        self._zoom_s: float | None = None
        self._helping = False
        self._flash, self._flash_until = "", 0.0
        self._prompt: Prompt | None = None
        self._asked_about: Incident | None = None
        self._alarms = 0
        self._open_for_s = 0.0
        self._seen: tuple[Any, ...] = ()
        self._scene: tuple[Any, Scene] | None = None
        self._drawn: tuple[Canvas, Page] | None = None

    def do(self, command: Command) -> None:
        try:
            getattr(self, command.action)(*([] if command.argument is None else [command.argument]))
        except UserError as error:
            self._say(str(error))
        self._drawn = None

    def tick(self, elapsed_s: float) -> None:
        """Lets time pass, and takes in what the engine has done meanwhile."""
        session = self.session
        self._open_for_s += elapsed_s
        if span := session.span:
            if not (self.playhead.touched or session.live or (session.follow and not session.start_text)):
                self._choose_opening(span)
            self._play(elapsed_s, span)
        if session.notices:
            self._say(session.notices.popleft())
        if self._flash and time.monotonic() > self._flash_until:
            self._flash = ""
        if session.alarms > self._alarms:
            self._alarms = session.alarms
            self.requests.append(Command("bell"))
        # The clock is part of it, so that a stuck source or disk is shown although nothing else changes.
        second = session.growing and int(session.clock())
        versions = session.history.version, session.preparer.version
        seen = (versions, session.engine.finished.is_set(), self.playhead.time, self._flash, second)
        if seen != self._seen:
            self._seen, self._drawn = seen, None

    @property
    def canvas(self) -> Canvas:
        """The same object for as long as nothing has changed."""
        return self._draw()[0]

    @property
    def page(self) -> Page:
        return self._draw()[1]

    @property
    def scene(self) -> Scene:
        version = self.session.history.version if self.playhead.time is None else None
        key = (version, self.playhead.time, self._filter, self._zoom_s)
        if self._scene is None or self._scene[0] != key:
            scene = Scene(self.session, self.playhead.time, self._filter, self._zoom_s)
            if self._scene:
                scene.inherit(self._scene[1])
            self._scene = key, scene
        return self._scene[1]

    def retreat(self, error: Exception) -> None:
        """A fault in one view must not end the watching, the recording and the alerts."""
        if self.place == Place() and not (self._prompt or self._filter or self._helping):
            raise error
        self.session.tell(f"The {self.place.view} view failed, which is a bug in synctop: {error!r}")
        self._prompt, self._filter, self._drawn = None, "", None
        self.show("Overview")

    def resize(self, size: tuple[int, int]) -> None:
        self.size = size

    def key(self, pressed: tuple[str, str]) -> None:
        """A key's name, and the text that it types."""
        name, prompt, command = pressed[0], self._prompt, None
        if prompt is None:
            command = COMMANDS.get(pressed[1] if name != "paste" else "") or COMMANDS.get(name)
        elif name == "enter":
            self._prompt, command = None, prompt.answer(self.scene)
        else:
            prompt.edit("ctrl+u" if name == "escape" else name, pressed[1])
            self._prompt = None if name == "escape" else prompt
            command = Command("filter", prompt.text) if prompt.name == "filter" else None
        if command:
            self.do(command)

    def click(self, point: tuple[int, int]) -> None:
        for command in self.canvas.clicked(*point):
            if not self._prompt or command.action == "choose":
                self.do(command)

    def quit(self) -> None:
        self.requests.append(Command("quit"))

    def show(self, view: str) -> None:
        self.place, self._helping = Place(view), False
        self._trail.clear()

    def help(self) -> None:
        self._helping = not self._helping

    def move(self, rows: int) -> None:
        self._point(self.page.lane, self.page.row + rows)

    def leap(self, pages: int) -> None:
        self.move(pages * max(self.size[1] // 2, 1))

    def shift(self, by: int) -> None:
        page = self.page
        if page.columns:
            self.set_column(page.column + by)
        else:
            self._point(page.lane + by, page.row)

    def set_column(self, column: int) -> None:
        self.place = replace(self.place, column=column)

    def select(self, ref: Ref) -> None:
        """A second click opens, except where clicks move a cursor along the row."""
        if ref == self.page.selected and self.place.view != "Resonance":
            self.open()
        else:
            self.place = replace(self.place, selected=ref)

    def open(self) -> None:
        ref = self.page.selected
        if self._helping or (ref and ref.kind in ("index", "layer")):
            self.help()
        elif ref:
            self.visit(ref)

    def visit(self, ref: Ref) -> None:
        if ref.kind == "rack":
            self._filter, place = ref.name, Place("Nodes")
        elif ref.kind == "gpu":
            place = Place("Nodes", Ref("node", ref.name.rpartition(":")[0]), ref)
        else:
            place = Place(_VIEW_OF[ref.kind], ref)
        if (place.view, place.subject) != (self.place.view, self.place.subject):
            self._trail.append(self.place)
            self.place, self._helping = place, False

    def back(self) -> None:
        if self._helping:
            self._helping = False
        elif self._trail:
            self.place = self._trail.pop()
        elif self._filter:
            self._filter = ""
        else:
            self.place = Place()

    def next_metric(self) -> None:
        self.place = replace(self.place, metric=self.place.metric + 1)

    def zoom(self, by: int) -> None:
        now_s = self.scene.zoom_s
        further = [zoom_s for zoom_s in ZOOMS_S if (zoom_s - now_s) * by > 0]
        self._zoom_s = min(further, key=lambda zoom_s: abs(zoom_s - now_s), default=now_s)

    def ask(self, name: str) -> None:
        """A note or a silence is for the incident that is under the cursor now, wherever that is by the answer."""
        self._asked_about = self._chosen_incident() if name in ("note", "silence") else None
        self._prompt = Prompt(name)

    def choose(self, number: int) -> None:
        if self._prompt:
            self._prompt.choice = number
            self.key(("enter", ""))

    def filter(self, text: str) -> None:
        self._filter = text.strip()

    def toggle(self) -> None:
        span, playhead = self._span(), self.playhead
        if playhead.time is None:
            self.seek(span[1])
        elif not playhead.playing and playhead.time >= span[1] and self.session.engine.finished.is_set():
            self.seek(span[0])
            playhead.playing = True
        else:
            playhead.playing = not playhead.playing

    def step(self, steps: int) -> None:
        self.playhead.playing = False
        self.skip(steps * self.session.step_s)

    def skip(self, seconds: float) -> None:
        self.seek((self.playhead.time or self._span()[1]) + seconds)

    def pace(self, factor: float) -> None:
        if self.playhead.time is None and self.session.growing:
            raise UserError("This is live. Go back with [ or { first, then Space plays at the speed that you set.")
        self.playhead.change_speed(factor)

    def seek(self, moment: float) -> None:
        self.playhead.seek(moment, self._span(), self.session.growing)

    def go_to(self, text: str) -> None:
        if not (text := text.strip()):
            return
        start, end = self._span()
        if text[0] in "+-":
            moment = self.scene.time + parse_duration(text[1:]) * (-1 if text[0] == "-" else 1)
        else:
            moment = parse_moment(text, (self.session.history.span or (start, end))[0])
        self.seek(moment)
        if not start <= moment <= end:
            so_far = " so far" if self.session.analysing else ""
            self._say(f"The readings{so_far} run from {words.clock(start)} to {words.clock(end)}.")

    def seek_incident(self, direction: int) -> None:
        start, end = self._span()
        now = self.scene.time
        ahead = [
            incident
            for incident in self.session.history.incidents()
            if start <= incident.raised <= end and (incident.raised - now) * direction > self.session.tick_s / 2
        ]
        if not ahead:
            raise UserError("No later incident." if direction > 0 else "No earlier incident.")
        incident = min(ahead, key=lambda incident: abs(incident.raised - now))
        self.playhead.playing = False
        self.seek(incident.raised)
        if self.place.view in ("Overview", "Incidents"):
            ref = Ref.of(incident)
            self.place = replace(self.place, subject=self.place.subject and ref, selected=ref)
        self._say(f"Raised at {words.clock(incident.raised)}: {title(incident)}")

    def to_start(self) -> None:
        self.seek(self._span()[0])

    def to_end(self) -> None:
        self.playhead = Playhead(speed=1 if self.session.growing else self.playhead.speed, touched=True)
        if self.session.engine.finished.is_set():
            self.seek(self._span()[1])

    def save(self) -> None:
        self._span()
        self.session.save_recent()
        self._say("Saving…")

    def acknowledge(self) -> None:
        self._mark("ack", self._chosen_incident(), "Acknowledged")

    def judge(self, useful: bool) -> None:
        self._mark("verdict", self._chosen_incident(), "Marked useful" if useful else "Marked false", useful=useful)

    def note(self, text: str) -> None:
        if self._asked_about and text.strip():
            self._mark("note", self._asked_about, "Noted", text=text.strip())

    def silence(self, text: str) -> None:
        seconds = parse_duration(text.strip() or "1h")
        if self._asked_about:
            done = f"Silenced for {words.duration(seconds)}" if seconds else "No longer silenced"
            self._mark("silence", self._asked_about, done, until_ms=self._now_ms() + round(seconds * 1000))

    def copy(self) -> None:
        incident = self._chosen_incident()
        self.requests.append(Command("copy", ticket(self.scene, incident)))
        self._say("The summary was sent to your terminal's clipboard.")

    def _draw(self) -> tuple[Canvas, Page]:
        if self._drawn is None:
            canvas, page = Canvas(*self.size, self.look), Page(self.place)
            draw_frame(canvas, self.scene, page, Status(self.playhead, self._flash, self._helping))
            if self._prompt:
                self._prompt.draw(canvas.box().part(x=1, width=canvas.width - 2), self.scene)
            self._drawn = canvas, page
        return self._drawn

    def _point(self, lane: int, row: int) -> None:
        if lanes := self.page.lanes:
            lane = max(0, min(lane, len(lanes) - 1))
            row = max(0, min(row, len(lanes[lane]) - 1))
            self.place = replace(self.place, selected=lanes[lane][row], lane=lane, row=row)

    def _say(self, message: str) -> None:
        self._flash, self._flash_until = message, time.monotonic() + _FLASH_S

    def _span(self) -> tuple[float, float]:
        if (span := self.session.span) is None:
            raise UserError("There are no readings yet.")
        return span

    def _play(self, elapsed_s: float, span: tuple[float, float]) -> None:
        playhead = self.playhead
        if playhead.playing and (gap := self.scene.gap) and gap[1] <= span[1]:
            self._say(f"Skipped a gap of {words.duration(gap[1] - gap[0])}: {gap[2]}")
            self.seek(gap[1] + self.session.tick_s)
        playhead.advance(elapsed_s, span, self.session.growing)
        if self.session.engine.finished.is_set() and (playhead.time or span[1]) >= span[1]:
            playhead.time, playhead.playing = span[1], False

    def _choose_opening(self, span: tuple[float, float]) -> None:
        """A long file does not race by until its end: it stops at the first trouble."""
        if self.session.start_text:
            self.seek(span[0])
            self.playhead.playing = True
        elif (finished := self.session.engine.finished.is_set()) or self._open_for_s > _PATIENCE_S:
            moment, worst = opening(self.session.history, self._span(), self.session.step_s)
            if finished or worst:
                self.seek(moment)
                where = "near the end" if worst is None else "at the worst incident" + " so far" * (not finished)
                self._say(f"Opened {where}. Home, then Space, plays from the start.")

    def _chosen_incident(self) -> Incident:
        if self.page.incident is None:
            raise UserError("Put the cursor on an incident first: 5 lists them.")
        return self.page.incident

    def _now_ms(self) -> int:
        return round(1000 * (self.session.clock() if self.session.live else self.scene.time))

    def _mark(self, name: str, incident: Incident, done: str, **data: Any) -> None:
        self.session.engine.post(Event(self._now_ms(), name, None, {"key": incident.key, "by": operator(), **data}))
        self._say(f"{done}: {title(incident)}" + ("" if self.session.live else " (a replay never changes its file)"))
