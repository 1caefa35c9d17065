"""Who departs from their usual level and when, and who oscillates together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from synctop.analysis import rhythm
from synctop.analysis.resonance import departure
from synctop.analysis.results import Wave
from synctop.arrays import Floats, highest, mean_along, ratio
from synctop.history.track import Series
from synctop.hostlist import compress
from synctop.text import counted, listed
from synctop.ui import words
from synctop.ui.canvas import Box, Words
from synctop.ui.keys import hint
from synctop.ui.parts.axis import Axis
from synctop.ui.parts.peers import HOST_NAMES
from synctop.ui.parts.rows import Labels, Row, plan_rows, row_height
from synctop.ui.place import Page
from synctop.ui.scene import Scene
from synctop.ui.theme import MISSING, Ink, Span

_METRICS = ("work", "power_w", "sm_clock_mhz", "temp_c", "storage_read_mib_s", "storage_write_mib_s", "fabric_tx_mib_s")
# Each cell is the first whose bound its value is under. Values are shares of the metric's highest level.
_DEPARTURES: Sequence[tuple[float, Span]] = (
    (-0.6, ("█", Ink.WAIT)),
    (-0.35, ("▓", Ink.WAIT)),
    (-0.2, ("▒", Ink.SLOW)),
    (-0.1, ("░", Ink.SLOW)),
    (0.1, ("·", Ink.RULE)),
    (np.inf, ("+", Ink.WORK)),
)
_SWINGS: Sequence[tuple[float, Span]] = (
    (0.02, ("·", Ink.RULE)),
    (0.04, ("░", Ink.IDLE)),
    (0.08, ("▒", Ink.IDLE)),
    (0.16, ("▓", Ink.IDLE)),
    (np.inf, ("█", Ink.IDLE)),
)
_MOST_SAMPLES = 1200
_LAG_WIDTH = 7
_MEANING = (
    "Left: each cell is how far a node was from its own usual level, so a stripe down a job is a shared pause, and a"
    " slanted one is a wave. Right: how strongly it swings at each period; nodes that line up oscillate together."
)


@dataclass(frozen=True)
class _Signals:
    """Of every node, or every GPU, by slot."""

    departures: Series
    usual: Floats
    level: float  # the highest reading, which the shades are shares of
    spectrum: rhythm.Spectrum
    shared: list[rhythm.SharedPeriod]


def draw(box: Box, scene: Scene, page: Page) -> None:
    metric = page.choose_metric([m for m in _METRICS if m in {"work", *scene.snapshot.gpu, *scene.snapshot.host}])
    by_gpu = scene.by_gpu and metric not in HOST_NAMES
    signals = scene.remember(("signals", metric), lambda: _analyse(scene, metric, by_gpu))
    waves = [i.wave for i in scene.open_incidents + scene.past_incidents if i.wave]
    waves = [wave for wave in waves if wave.began > scene.time - scene.zoom_s]
    notes = box.bottom(6 if box.height >= 30 else 3)
    size = ratio(mean_along(np.abs(signals.departures.values)), np.array(signals.level / 4))
    rows = plan_rows(scene, box.height - 3, size, by_gpu)
    selected = page.offer([row.ref for row in rows])
    page.hints = [("←→↑↓", "cursor"), hint("next_metric"), ("i o", "zoom"), ("Enter", "open")]
    if not rows:
        return

    periods = box.right(box.width // 4, 2)
    box.heading(f"{words.capitalised(words.label(metric))} against its usual level, last {words.span(scene.zoom_s)}")
    periods.heading("Swing by period")
    height, labels = row_height(rows, box.height - 2), Labels(box, scene, rows)
    edge = labels.width + _LAG_WIDTH * bool(waves)
    axis = Axis(scene, max(box.width - edge, 0), scene.zoom_s)
    slots = [row.slot for row in rows]
    series = signals.departures
    by_time = axis.fit(Series(series.times, series.values[:, slots], series.step_s))
    periods_s, by_period = _by_period(signals.spectrum, slots, periods.width)
    cursor = page.offer_columns(axis.columns + len(periods_s), axis.columns - 1)
    _offer_clicks(box.part(x=edge, height=height * len(rows)), periods.part(height=height * len(rows)))

    for number, row in enumerate(rows):
        line, beside = box.top(height), periods.top(height)
        labels.draw(line, row, row.ref == selected)
        beside.on_click("select", row.ref)
        if waves:
            line.left(_LAG_WIDTH - 1, 1).bottom().write(_lag(waves[0], row), align="right")
        _paint(line, by_time[:, number] / signals.level, _DEPARTURES, axis.blanks)
        _paint(beside, by_period[:, number] / signals.level, _SWINGS, [MISSING] * len(periods_s))
        for wave in waves:
            if row.member.node in wave.source_nodes and 0 <= axis.column(wave.began) < axis.columns:
                line.part(x=axis.column(wave.began)).bottom().write(("◆", Ink.CRITICAL))
        if row.ref == selected:
            at = (line, cursor) if cursor < axis.columns else (beside, cursor - axis.columns)
            at[0].part(x=at[1], width=1).bottom().write(("+", Ink.BADGE))
    axis.draw_labels(box.top().part(x=edge))
    _draw_period_labels(periods.top(), periods_s)
    box.flow(_legend(metric, signals.level), gap=2)
    periods.write(("░▒▓█", Ink.IDLE), (f" to ±{words.reading(metric, signals.level * _SWINGS[-2][0])}", Ink.FAINT))

    row, name = rows[page.row], labels.name(rows[page.row])
    if cursor < axis.columns:
        value, usual = float(by_time[cursor, page.row]), float(signals.usual[row.slot])
        reading = f"{words.reading(metric, value + usual)}, usually {words.reading(metric, usual)}"
        readout = f"{name} at {words.clock(axis.edges[cursor])}: {words.label(metric)} {reading}"
    elif len(periods_s):
        swing = words.reading(metric, float(by_period[cursor - axis.columns, page.row]))
        readout = f"{name} swings by ±{swing} every {_period(periods_s[cursor - axis.columns])}"
    else:
        readout = name
    notes.say(("+", Ink.BADGE), " ", (readout, Ink.STRONG))
    page.meaning = f"{readout}. {_MEANING}"
    for finding in _findings(scene, metric, signals, waves, by_gpu):
        notes.paragraph(finding, most=1)


def _analyse(scene: Scene, metric: str, by_gpu: bool) -> _Signals:
    read = scene.history.gpus if by_gpu else scene.history.nodes
    span = scene.history.span
    start = scene.analysed_until - scene.zoom_s
    series = read(metric, start, scene.analysed_until)
    if span and not scene.session.live:
        keep = series.times >= span[0]
    else:
        keep = np.logical_or.accumulate((series.values == series.values).any(axis=1))
    series = _thinned(Series(series.times[keep], series.values[keep], series.step_s))
    departures = departure(series.values)
    spectrum = rhythm.spectrum(series.values, series.step_s)
    level = 1.0 if metric == "work" else highest(series.values)
    return _Signals(
        Series(series.times, departures, series.step_s),
        mean_along(series.values - departures),
        level if level > 0 else 1.0,
        spectrum,
        rhythm.shared_periods(spectrum),
    )


def _thinned(series: Series) -> Series:
    every = -(-len(series.times) // _MOST_SAMPLES)
    if every <= 1:
        return series
    extra = len(series.times) % every
    values = mean_along(series.values[extra:].reshape(-1, every, series.values.shape[1]), 1)
    return Series(series.times[extra::every], values, series.step_s * every)


def _by_period(spectrum: rhythm.Spectrum, slots: list[int], columns: int) -> tuple[Floats, Floats]:
    """Periods on a logarithmic scale, and the largest swing near each."""
    periods = spectrum.periods_s
    if not len(periods) or not columns:
        return np.zeros(0), np.zeros((0, len(slots)))
    edges = np.geomspace(periods[0], periods[-1] * 1.001, columns + 1)
    firsts = np.minimum(
        np.searchsorted(np.sqrt(periods * np.append(periods[1:], np.inf)), edges[:-1]), len(periods) - 1
    )
    return np.sqrt(edges[:-1] * edges[1:]), np.fmax.reduceat(spectrum.amplitude[:, slots], firsts, axis=0)


def _paint(box: Box, values: Floats, scale: Sequence[tuple[float, Span]], blanks: Sequence[Span]) -> None:
    steps = np.searchsorted([bound for bound, _ in scale], values, side="right").tolist()
    cells = [scale[step][1] if step < len(scale) else blank for step, blank in zip(steps, blanks, strict=True)]
    for y in range(box.height):
        box.paint([glyph for glyph, _ in cells], [ink for _, ink in cells], y)


def _offer_clicks(*maps: Box) -> None:
    cells = [area.part(x=x, width=1) for area in maps for x in range(area.width)]
    for column, cell in enumerate(cells):
        cell.on_click("set_column", column)


def _lag(wave: Wave, row: Row) -> Words:
    if row.member.node in wave.source_nodes:
        return "source", Ink.CRITICAL
    lag_s = wave.lags_s.get(row.member.node)
    return "" if lag_s is None else (f"+{lag_s:.0f} s", Ink.WAIT)


def _legend(metric: str, level: float) -> list[list[Words]]:
    below: list[list[Words]] = [
        [cell, (f" -{words.reading(metric, -bound * level)}", Ink.FAINT)] for bound, cell in reversed(_DEPARTURES[:4])
    ]
    named = ((_DEPARTURES[4][1], "usual"), (_DEPARTURES[5][1], "above"), (("◆", Ink.CRITICAL), "wave"))
    return below + [[cell, (f" {name}", Ink.FAINT)] for cell, name in named]


def _period(seconds: float) -> str:
    return words.amount(seconds, "s") if seconds < 600 else words.duration(seconds)


def _draw_period_labels(line: Box, periods_s: Floats) -> None:
    if not len(periods_s):
        line.write(("too little history", Ink.FAINT))
    for column in range(0, len(periods_s) - 5, 8 if line.width < 30 else 10):
        line.part(x=column).write((f"╰{_period(periods_s[column])}", Ink.FAINT))


def _findings(scene: Scene, metric: str, signals: _Signals, waves: list[Wave], by_gpu: bool) -> list[str]:
    findings = []
    for wave in waves[:2]:
        source = compress(wave.source_nodes) + f" (job {wave.source_job})" * bool(wave.source_job)
        lag = words.duration(max(wave.lags_s.values(), default=0))
        reach = counted(len(wave.lags_s), "node")
        findings.append(f"A wave from {source} at {words.clock(wave.began)} reached {reach} within {lag}.")
    jobs_of = scene.gpu_job if by_gpu else scene.node_job
    for shared in signals.shared[:5]:
        columns = shared.columns[shared.columns < len(jobs_of)]
        jobs = [job.job for index in np.unique(jobs_of[columns]).tolist() if (job := scene.job_at(index))]
        who = counted(len(columns), "GPU" if by_gpu else "node") + f" of job {listed(jobs, 3)}" * bool(jobs)
        swing = words.reading(metric, shared.amplitude)
        findings.append(f"{who} swing together every {_period(shared.period_s)}, by ±{swing}.")
    return findings or ["No wave, and no rhythm that is shared, in this span."]
