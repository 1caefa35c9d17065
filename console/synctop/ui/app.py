"""The Textual application: it hands keys and clicks to the painter, and shows the lines that come back."""

from textual import events
from textual.app import App, ComposeResult
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip
from textual.widget import Widget

from synctop.ui.canvas import Command
from synctop.ui.controller import Controller
from synctop.ui.painter import Painter, Picture


class Painted(Message):
    def __init__(self, outcome: Picture | Exception) -> None:
        super().__init__()
        self.outcome = outcome


class Lines(Widget):
    ALLOW_SELECT = False

    def __init__(self, painter: Painter) -> None:
        super().__init__()
        self._painter = painter
        self._strips: dict[int, Strip] = {}

    def show(self, picture: Picture) -> None:
        self._strips = {y: strip for y, strip in self._strips.items() if y < picture.height}
        self._strips |= {y: Strip(segments) for y, segments in picture.changed.items()}
        if picture.changed:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in picture.changed))

    def render_line(self, y: int) -> Strip:
        return self._strips.get(y, Strip([])).adjust_cell_length(self.size.width)

    def on_resize(self, event: events.Resize) -> None:
        self._painter.send(Command("resize", tuple(event.size)))

    def on_click(self, event: events.Click) -> None:
        self._painter.send(Command("click", (event.x, event.y)))

    def on_mouse_scroll_down(self) -> None:
        self._painter.send(Command("move", 1))

    def on_mouse_scroll_up(self) -> None:
        self._painter.send(Command("move", -1))


class Console(App[Exception | None], inherit_bindings=False):
    """It exits with the error that ended it, if there was one.

    Prompts and the palette are the controller's and not Textual's. One queue then holds every key in the order typed,
    and none can go to the wrong place while the focus moves.
    """

    TITLE = "synctop"
    ENABLE_COMMAND_PALETTE = False
    CSS = "Screen { overflow: hidden; } Lines { width: 100%; height: 100%; }"

    def __init__(self, controller: Controller) -> None:
        super().__init__(ansi_color=True)
        self.theme = "ansi-dark"  # which leaves text and background to the terminal, be it dark or light
        self._session = controller.session
        self._painter = Painter(controller, self._post_painted)
        self.lines = Lines(self._painter)

    def compose(self) -> ComposeResult:
        yield self.lines

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key) and event.key == "ctrl+c":
            self.exit()
        elif isinstance(event, events.Key):
            self._painter.send(Command("key", (event.key, event.character or "")))
        elif isinstance(event, events.Paste):
            self._painter.send(Command("key", ("paste", " ".join(event.text.split()))))
        else:
            await super().on_event(event)

    def on_mount(self) -> None:
        self._painter.send(Command("resize", tuple(self.size)))
        self._painter.start()
        self.begin_capture_print(self, stdout=False)

    def on_unmount(self) -> None:
        self._painter.stop()

    def on_print(self, event: events.Print) -> None:
        """Readers give their notices on stderr, which the screen hides."""
        if message := event.text.removeprefix("synctop:").strip():
            self._session.tell(message)

    def on_painted(self, message: Painted) -> None:
        if isinstance(picture := message.outcome, Exception):
            self.exit(picture)
            return
        self.lines.show(picture)
        for request in picture.requests:
            if request.action == "bell":
                self.bell()
            elif request.action == "copy":
                self.copy_to_clipboard(request.argument)
            else:
                self.exit()

    def _post_painted(self, outcome: Picture | Exception) -> None:
        self.post_message(Painted(outcome))
