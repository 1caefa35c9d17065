"""Runs on real H100s, and the labelled cases that lie beside the checkout."""

import json
from datetime import datetime

import pytest

from tests.analysis.running import read
from tests.support import shared


@pytest.mark.parametrize(("steps", "kinds"), [(10, ["checkpoint_stall"]), (100, ["checkpoint_stall"]), (1000, [])])
def test_checkpoints_that_utilisation_hides(steps, kinds):
    name = f"training/h100x8-checkpoint-every-{steps}.csv.gz"
    outcome = read(shared(f"real/{name}"))
    tally, label = outcome.between(120, 480), json.loads(shared("real/index.json").read_text())[name]
    assert 100 * tally.reported_util == pytest.approx(label["util_2m_to_8m_pct"], abs=1.5)
    assert 100 * tally.effective_util == pytest.approx(label["working_2m_to_8m_pct"], abs=3)
    assert [incident.kind for incident in outcome.warnings] == kinds
    assert [len(job.gpu_slots) for job in outcome.jobs.values() if job.checkpoints_probable] == [8]


@pytest.mark.parametrize(("name", "gpus"), [("h100x16-pipeline", 16), ("h100x8-small-model", 8)])
def test_a_healthy_run_is_one_job_with_no_warning(name, gpus):
    outcome = read(shared(f"real/training/{name}.csv.gz"))
    assert outcome.warnings == []
    assert outcome.tally.effective_util > 0.75
    assert max(len(slots) for booking in outcome.bookings for slots in booking.gpu_slots.values()) == gpus


def test_cpu_offload_is_mostly_waiting():
    outcome = read(shared("real/training/h100x8-cpu-offload.csv.gz"))
    assert outcome.tally.indices["di"].value > 0.75
    assert [(incident.kind, incident.severity) for incident in outcome.incidents] == [("data_starvation", "info")]


def test_eight_hours_of_serving_raise_no_warning():
    assert read(shared("real/logs/dmon-inference.log.gz")).warnings == []


@pytest.mark.parametrize("number", range(1, 33))
def test_a_labelled_case(number):
    truths = json.loads(shared("cases/truth.json").read_text())
    name = next(name for name in truths if name.startswith(f"{number:02}-"))
    outcome, fault = read(shared(f"cases/{name}")), truths[name]["fault"]
    alerts = [incident for incident in outcome.warnings if not fault or incident.kind not in fault["also"]]
    assert [incident.kind for incident in alerts] == ([fault["kind"]] if fault else [])
    for incident in alerts:
        assert incident.raised >= datetime.fromisoformat(fault["began"]).timestamp()
        assert fault["job"] in (None, incident.job)
        assert fault["cause"] in (None, incident.cause)
        assert fault["nodes"] in (None, list(incident.nodes))
        assert fault["gpus"] in (None, list(incident.gpus))
