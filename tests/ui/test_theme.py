import pytest
from rich.color import Color

from synctop.ui.theme import PENS, Look


@pytest.mark.parametrize(
    ("environment", "look"),
    [
        ({"TERM": "xterm-256color", "LANG": "en_GB.UTF-8"}, Look(256)),
        ({"TERM": "xterm-256color"}, Look(256)),
        ({"TERM": "xterm", "LANG": "ja_JP.utf8"}, Look(16)),
        ({"TERM": "xterm", "COLORTERM": "truecolor"}, Look(256)),
        ({"TERM": "xterm-256color", "NO_COLOR": "1"}, Look(0)),
        ({"TERM": "xterm-256color", "LC_ALL": "C", "LANG": "en_GB.UTF-8"}, Look(256, ascii=True)),
        ({"TERM": "xterm-256color", "LANG": "C", "LC_CTYPE": "C.UTF-8"}, Look(256, ascii=True)),
        ({"TERM": "vt100", "LANG": "en_GB.UTF-8"}, Look(0, ascii=True)),
    ],
)
def test_the_environment_chooses_the_look(environment, look):
    assert Look.detect(environment) == look


def test_ascii_keeps_the_meaning():
    assert Look(ascii=True).text("88 °C ≥ limit, ±3%, 2× … 节") == "88 C >= limit, +/-3%, 2x ~ ?"


def test_every_colour_shows_on_black_and_on_white():
    """By WCAG's contrast ratio: 3 for what carries text, and 2 for what only fills bars."""
    for ink, pen in PENS.items():
        if pen.of_256:
            channels = Color.from_ansi(pen.of_256).get_truecolor().normalized
            linear = [((value + 0.055) / 1.055) ** 2.4 if value > 0.04 else value / 12.92 for value in channels]
            light = 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05
            assert min(light / 0.05, 1.05 / light) >= (3 if pen.attributes else 2), ink
