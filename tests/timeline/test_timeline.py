import random

import numpy as np
import pytest

from synctop.sources.builder import StreamBuilder
from synctop.stream import Begin, Entity, Kind, Seal
from synctop.timeline.ticks import joined
from synctop.timeline.timeline import Timeline

START_MS = 1_800_000_000_000
NAN = np.nan


def on_one_clock(samples, metric="power_w", until_s=None, attributes=None):
    """`samples` are (second, value) of one GPU; a tick is 1 s."""
    builder, timeline = StreamBuilder(), Timeline(Begin(1000))
    builder.describe(START_MS, Entity("n"), attributes)
    id = builder.describe(START_MS, Entity("n", Kind.GPU, "0"))
    for second, value in samples:
        builder.sample(START_MS + round(1000 * second), id, {metric: value})
    items = [*builder.drain(), Seal(START_MS + 1000 * (until_s or 0) + 500)]
    runs = [ticks for item in items for ticks in timeline.add(item)] + list(timeline.finish())
    return joined(runs).gpu[metric][:, 0]


@pytest.mark.parametrize(
    ("metric", "expected"), [("power_w", 10 / 3), ("clock_reasons", 7), ("pcie_replays", 10), ("procs", 5)]
)
def test_faster_readings_are_reduced_by_their_kind(metric, expected):
    assert on_one_clock([(-0.3, 2), (0, 5), (0.1, None), (0.3, 3)], metric) == pytest.approx([expected])


def test_samples_that_straddle_an_edge_leave_no_hole():
    assert not np.isnan(on_one_clock([(second + 0.5 + 0.01 * (-1) ** second, 9) for second in range(30)])).any()


def test_a_reading_is_held_for_two_and_a_half_of_its_own_periods():
    fast = on_one_clock([(second, 9) for second in range(8)], until_s=12)
    assert fast == pytest.approx([9] * 10 + [NAN] * 3, nan_ok=True)
    slow = on_one_clock([(0, 1), (10, 2), (20, 3)], until_s=50)
    assert slow[10:] == pytest.approx([2] * 10 + [3] * 25 + [NAN] * 6, nan_ok=True)


def test_a_declared_interval_counts_from_the_first_sample():
    assert on_one_clock([(0, 1)], until_s=30, attributes={"interval_s": 10}) == pytest.approx(
        [1] * 25 + [NAN] * 6, nan_ok=True
    )


def test_an_outage_does_not_stretch_the_period():
    values = on_one_clock([(0, 1), (1, 1), (2, 1), (60, 2)], until_s=70)
    assert values[60:] == pytest.approx([2] * 3 + [NAN] * 8, nan_ok=True)


def test_a_count_of_events_is_not_repeated_while_held():
    assert np.nansum(on_one_clock([(0, 4), (5, 4), (10, 4)], "pcie_replays", until_s=20)) == 12


def test_a_reading_out_of_range_is_dropped_and_not_clamped():
    assert on_one_clock([(0, 140), (0.1, 50)], "util_pct") == pytest.approx([50])


def test_attributes_apply_from_their_time_and_late_samples_are_not_analysed():
    builder, timeline, gpu = StreamBuilder(), Timeline(Begin(1000)), Entity("n", Kind.GPU, "0")
    id = builder.describe(START_MS, gpu, {"job": "a"})
    builder.describe(START_MS + 9000, gpu, {"job": "b"})
    builder.sample(START_MS, id, {"power_w": 1})
    (first,) = [ticks for item in [*builder.drain(), Seal(START_MS + 4500)] for ticks in timeline.add(item)]
    builder.sample(START_MS + 4000, id, {"power_w": 2})
    (second,) = [ticks for item in [*builder.drain(), Seal(START_MS + 9500)] for ticks in timeline.add(item)]
    assert [ticks.inventory.gpus[0].text("job") for ticks in (first, second)] == ["a", "b"]
    assert np.isnan(second.gpu["power_w"]).all()


@pytest.mark.parametrize("seed", range(10))
def test_waiting_for_whole_steps_changes_no_tick(seed):
    """With lost and late samples, silences, and holes too long to be spelled out."""
    rng, builder, items, now_ms = random.Random(seed), StreamBuilder(), [], START_MS
    id = builder.describe(START_MS, Entity("n", Kind.GPU, "0"))
    for second in range(600):
        silent = second % 200 > 120
        now_ms += 1000 * (rng.choice([3, 2000]) if rng.random() < 0.03 else 1)
        if not silent and rng.random() < 0.9:
            builder.sample(now_ms - rng.choice([0, 0, 0, 2000]), id, {"power_w": second})
        items += [*builder.drain(), Seal(now_ms + 499)]

    def released(by_step):
        timeline = Timeline(Begin(1000), by_step=by_step)
        runs = [ticks for item in items for ticks in timeline.add(item)] + list(timeline.finish())
        return len(runs), np.concatenate([[ticks.times, ticks.gpu["power_w"][:, 0]] for ticks in runs], axis=1)

    (often, each_seal), (seldom, each_step) = released(False), released(True)
    assert np.array_equal(each_seal, each_step, equal_nan=True)
    assert seldom < often
