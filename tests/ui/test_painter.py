import queue

from synctop.ui.canvas import Command
from synctop.ui.painter import Painter
from synctop.ui.views import energy, overview
from tests.ui.driving import Driver


def started(session):
    pictures = queue.Queue()
    painter = Painter(Driver(session), pictures.put)
    painter.start()
    assert len(pictures.get(timeout=30).changed) == 40
    return painter, pictures


def text_of(picture):
    return "".join(segment.text for line in picture.changed.values() for segment in line)


def fail(*_):
    raise IndexError("a bug")


def test_only_lines_that_changed_are_sent(tour):
    painter, pictures = started(tour)
    painter.send(Command("move", 1))
    assert 1 <= len(pictures.get(timeout=30).changed) <= 3
    painter.stop()


def test_a_bug_in_a_view_leads_back_to_the_overview_and_one_there_ends_the_screen(own_hang, monkeypatch):
    monkeypatch.setattr(energy, "draw", fail)
    painter, pictures = started(own_hang)
    painter.send(Command("show", "Energy"))
    assert "The Energy view failed" in text_of(pictures.get(timeout=30))
    monkeypatch.setattr(overview, "draw", fail)
    painter.send(Command("show", "Overview"))
    assert isinstance(pictures.get(timeout=30), IndexError)
