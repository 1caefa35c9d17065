"""Bars, lanes and curves. Height carries the value, so all of them can be read without colour."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from synctop.arrays import Floats, highest, known
from synctop.ui import words
from synctop.ui.canvas import Box, Words
from synctop.ui.parts.axis import Axis
from synctop.ui.scene import Scene
from synctop.ui.theme import BLOCKS, BRAILLE, MISSING, Ink, Span

_LANE_LABEL = 15
_SCALE_LABEL = 10
_TALLEST_LANE, _SPACED_LANE = 16, 5
_DOTS = ((0x1, 0x8), (0x2, 0x10), (0x4, 0x20), (0x40, 0x80))  # of a braille cell, by row and column
WORKING, _SLOWED = 0.7, 0.4


class Lane(NamedTuple):
    title: str
    metric: str
    values: Floats  # by column
    ink: Ink = Ink.WORK
    ceiling: float = 0  # the most that there can be, if that is known


class Curve(NamedTuple):
    name: str
    values: Floats  # two to a column


def work_ink(work: float) -> Ink:
    return Ink.WORK if work >= WORKING else Ink.SLOW if work >= _SLOWED else Ink.WAIT


def draw_bars(box: Box, shares: Floats, inks: Sequence[Ink], blanks: Sequence[Span]) -> None:
    """A share of 0 still shows as a sliver; NaN shows its blank. The tallest bar stays clear of the one above."""
    eighths = 1 + np.rint(np.clip(shares, 0, 1) * (8 * box.height - 2))
    heights = np.nan_to_num(eighths).astype(int).tolist()
    for y in range(box.height):
        floor = 8 * (box.height - 1 - y)
        cells = [
            (BLOCKS[max(0, min(height - floor, 8))], ink) if height or floor else blank
            for height, ink, blank in zip(heights, inks, blanks, strict=True)
        ]
        box.paint([glyph for glyph, _ in cells], [ink for _, ink in cells], y)


def draw_work(box: Box, work: Floats, blanks: Sequence[Span]) -> None:
    draw_bars(box, work, [work_ink(value) for value in work.tolist()], blanks)


def meter(share: float | None, width: int) -> list[Words]:
    if share is None or share != share:
        return [MISSING]
    filled = round(max(0.0, min(share, 1.0)) * width)
    return [("▇" * filled, work_ink(share)), ("·" * (width - filled), Ink.RULE)]


def lane_axis(box: Box, scene: Scene, raw: bool = False) -> Axis:
    return Axis(scene, max(box.width - _LANE_LABEL, 0), scene.zoom_s, raw)


def beside_labels(line: Box, title: str = "") -> Box:
    """The part of a line that lies along the lanes."""
    line.left(_LANE_LABEL - 1, 1).write((title, Ink.FAINT))
    return line


def draw_lanes(box: Box, axis: Axis, lanes: Sequence[Lane]) -> None:
    """Takes what it needs off the top. A lane with no readings gets a single line."""
    empty = sum(not known(lane.values).size for lane in lanes)
    height = max(1, min((box.height - 1 - empty) // max(len(lanes) - empty, 1), _TALLEST_LANE))
    for lane in lanes[: max(box.height - 1, 1)]:
        _draw_lane(box.top(height if known(lane.values).size else 1), axis, lane)
    axis.draw_labels(beside_labels(box.top()))


def _draw_lane(box: Box, axis: Axis, lane: Lane) -> None:
    box.top(box.height >= _SPACED_LANE)
    label, present = box.left(_LANE_LABEL - 1, 1), known(lane.values)
    if not present.size:
        label.write((lane.title, Ink.FAINT))
        box.write(("not measured", Ink.FAINT))
        return
    low, high = _lane_range(lane.metric, present)
    high = max(high, lane.ceiling)
    latest = words.reading(lane.metric, float(lane.values[-1]))
    scale = f"{words.number(low)}-" if low else "0-"
    if label.height == 1:
        label.write((lane.title, Ink.STRONG))
    else:
        label.top(max(label.height - 3, 0))
        label.say((lane.title, Ink.STRONG))
        label.say(latest)
        label.say((scale + words.reading(lane.metric, high), Ink.FAINT))
    if lane.metric == "work":
        draw_work(box, lane.values, axis.blanks)
    else:
        draw_bars(box, (lane.values - low) / (high - low), [lane.ink] * axis.columns, axis.blanks)
    if box.height == 1:
        box.right(box.measure(latest) + 1).write(" ", latest)


def _lane_range(metric: str, values: Floats) -> tuple[float, float]:
    if metric == "work" or metric.endswith("_pct"):
        return 0, 1 if metric == "work" else 100
    low = 10 * (float(values.min()) // 10) if metric.endswith("_c") else 0
    return low, max(float(values.max()), low + 1)


def curve_axis(box: Box, scene: Scene, span_s: float) -> Axis:
    return Axis(scene, 2 * max(box.width - _SCALE_LABEL, 0), span_s)


def draw_curves(box: Box, axis: Axis, metric: str, subject: Curve, peers: Curve | None, title: str = "") -> None:
    """The subject is a solid line, and its peers a dotted one."""
    solid, dotted = ("** ", ".. ") if box.canvas.look.ascii else ("⠒⠒ ", "⠂⠂ ")
    legend: list[list[Words]] = [[(solid, Ink.WAIT), f"{subject.name}: {_latest(metric, subject)}"]]
    if peers:
        legend.append([(dotted, Ink.WORK), f"{peers.name}: {_latest(metric, peers)}"])
    box.heading(title or words.capitalised(words.label(metric)), *legend)
    values = known(np.concatenate([subject.values, peers.values]) if peers else subject.values)
    if not values.size or box.height < 3:
        box.write(("" if values.size else "No readings in this span.", Ink.FAINT))
        return
    scale = box.left(box.width - axis.columns // 2 - 1, 1)
    scale.bottom()
    Axis(axis.scene, box.width, axis.span_s).draw_labels(box.bottom())
    low, high = _curve_range(metric, values)
    scale.top().write((words.reading(metric, high), Ink.FAINT), align="right")
    scale.bottom().write((words.reading(metric, low), Ink.FAINT), align="right")
    below = _dots(box, (peers.values - low) / (high - low), solid=False) if peers else {}
    above = _dots(box, (subject.values - low) / (high - low), solid=True)
    for dots, ink, plain in ((below, Ink.WORK, "."), (above, Ink.WAIT, "*")):
        for (x, y), bits in dots.items():
            glyph = plain if box.canvas.look.ascii else chr(BRAILLE + (bits | below.get((x, y), 0)))
            box.part(x=x).paint([glyph], [ink], y)


def _latest(metric: str, curve: Curve) -> str:
    return words.reading(metric, float(curve.values[-1]) if len(curve.values) else None)


def _curve_range(metric: str, values: Floats) -> tuple[float, float]:
    """Never so tight that noise looks like trouble."""
    if metric.endswith("_c"):
        return 10 * (float(values.min()) // 10), 10 * (float(values.max()) // 10 + 1)
    if metric == "work" or metric.endswith("_pct"):
        half = _lane_range(metric, values)[1] / 2
        return (half if values.min() > half else 0), 2 * half
    return 0, highest(values) or 1


def _dots(box: Box, shares: Floats, solid: bool) -> dict[tuple[int, int], int]:
    levels = np.nan_to_num(np.rint((1 - np.clip(shares, 0, 1)) * (4 * box.height - 1)), nan=-1).astype(int).tolist()
    dots: dict[tuple[int, int], int] = {}
    for x, (before, level) in enumerate(pairwise([-1, *levels])):
        if level >= 0 and (solid or x % 2 == 0):
            start = before if solid and before >= 0 else level
            for y in range(min(start + 1, level), max(start - 1, level) + 1):
                dots[x // 2, y // 4] = dots.get((x // 2, y // 4), 0) | _DOTS[y % 4][x % 2]
    return dots
