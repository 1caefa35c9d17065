"""The three commands as a user runs them, on real runs where there are some."""

import json

import pytest
from pytest import approx

from tests.reports.browser import chromium
from tests.reports.runs import recorded, stream, table, working_and_idle
from tests.support import invoke, shared


def saving_every(steps):
    return shared(f"real/training/h100x8-checkpoint-every-{steps}.csv.gz")


def json_of(*words):
    done = invoke(*words, "--format", "json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout, parse_constant=pytest.fail)


@pytest.fixture
def log(tmp_path):
    return table(tmp_path / "secret-project.csv", working_and_idle(range(30)))


@pytest.mark.parametrize("steps", [10, 100, 1000])
def test_real_runs_read_busy_and_differ_in_work(steps):
    facts = json.loads(shared("real/index.json").read_text())[f"training/{saving_every(steps).name}"]
    kpis = json_of("report", saving_every(steps), "--from", "2m", "--to", "8m")["kpis"]
    assert kpis["util_mean_pct"] == approx(facts["util_2m_to_8m_pct"], abs=0.1)
    assert kpis["effective_util_pct"] == approx(facts["working_2m_to_8m_pct"], abs=8)


def test_saving_less_often_is_a_significant_gain():
    data = json_of("compare", saving_every(100), saving_every(1000), "--fail-on-regression")
    work, energy = data["kpis"]["effective_util_pct"], data["kpis"]["energy_per_productive_hour_wh"]
    assert work["significant"] and work["ci95"][0] > 0
    assert energy["significant"] and energy["ci95"][1] < 0
    contract = {"util_mean_pct", "power_mean_w", "energy_wh", "ci", "di", "wpi", "hcl", "fii", "eci"}
    assert contract <= data["kpis"].keys()


def test_a_regression_fails_the_build_and_is_still_drawn(tmp_path):
    page = tmp_path / "change.html"
    done = invoke("compare", saving_every(1000), saving_every(100), "--fail-on-regression", "--anonymize", "-o", page)
    assert done.returncode == 1
    assert "worse than before: effective_util_pct" in done.stderr
    assert "h100x8" not in page.read_text()
    with chromium(tmp_path / "profile") as browser:
        browser.open(page)
        assert (browser.requests, browser.complaints) == ([page.as_uri()], [])
        assert browser.evaluate("document.querySelector('h1').textContent").startswith("It got worse")


def test_runs_too_short_to_judge_do_not_pass_the_build(log):
    done = invoke("compare", log, log, "--fail-on-regression")
    assert done.returncode == 2
    assert "too short" in done.stdout


def test_the_format_follows_the_file_name_and_nothing_is_overwritten(log, tmp_path):
    (output := tmp_path / "report.json").write_text("kept")
    refused = invoke("report", log, "-o", output)
    assert (refused.returncode, output.read_text()) == (2, "kept")
    assert invoke("report", log, "-o", output, "--force", "--anonymize").stdout == ""
    assert json.loads(output.read_text())["gpus"] == 4
    assert "secret" not in output.read_text()
    assert "one of the files to be read" in invoke("report", log, "-o", log, "--force").stderr


def test_scaling_takes_a_figure_for_each_run(tmp_path):
    files = [recorded(tmp_path / f"{nodes}.synctop", stream("scaling", nodes, 60)) for nodes in (2, 1)]
    data = json_of("scaling", *files, "--throughput", "140,100", "--anonymize")
    assert [(size["gpus"], size["efficiency_pct"]) for size in data["sizes"]] == [(8, 100), (16, 70)]
    assert (data["simulated"], data["sizes"][0]["runs"][0]["source"]) == (True, "run2")
    for figures, message in (("1", "1 figure for 2 runs"), ("1,nan", "'nan' is not a number above zero")):
        refused = invoke("scaling", *files, "--throughput", figures)
        assert refused.returncode == 2
        assert message in refused.stderr
