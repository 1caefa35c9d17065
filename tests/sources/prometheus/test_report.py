"""From a simulated fault, through a real Prometheus, to the command line."""

import json

import pytest

from synctop.recording import RecordingWriter
from synctop.simulator.setup import Sensors, Setup
from synctop.simulator.source import Simulation
from synctop.times import rfc3339
from tests.sources.prometheus.simulated import as_exported, hours_ago
from tests.sources.prometheus.stores import Samples, prometheus
from tests.support import invoke

START = hours_ago(5)


def simulated(scenario):
    as_dcgm_sees = Sensors(host=False, links=False, processes=False, point_power=True)
    return Simulation(Setup(scenario, nodes=8, interval_s=10, sensors=as_dcgm_sees, start=START))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Two clusters whose nodes have the same names, sampled every 10 s."""
    samples, truths = Samples(), {}
    for scenario in ("thermal", "healthy"):
        simulation = simulated(scenario)
        as_exported(simulation, samples=samples, cluster=scenario)
        truths[scenario] = simulation.truth
    with prometheus(tmp_path_factory.mktemp("store"), samples) as server:
        yield f"prometheus+http://{server}", truths


def report(*words):
    done = invoke("report", *words, "--format", "json")
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    return found, [incident for incident in found["incidents"] if incident["severity"] != "info"]


def test_a_fault_is_found_in_the_server_and_in_a_recording_imported_from_it(stored, tmp_path):
    target, truths = stored
    choice, fault = ["--from", rfc3339(START + 300), "--select", "cluster=thermal"], truths["thermal"].fault
    found, warnings = report(target, *choice)
    assert (found["nodes"], found["gpus"], found["interval_s"]) == (8, 64, 10)
    named = [(warning["kind"], warning["cause"], warning["job"], warning["gpus"]) for warning in warnings]
    assert named == [("straggler", "thermal", fault.job, list(fault.gpus))]
    assert invoke("import", target, *choice, "-o", tmp_path / "night.synctop").returncode == 0
    assert [warning["raised"] for warning in report(tmp_path / "night.synctop")[1]] == [warnings[0]["raised"]]


def test_figures_are_those_of_a_recording_of_the_same_cluster(stored, tmp_path):
    with RecordingWriter(tmp_path / "direct.synctop") as writer:
        for item in simulated("healthy"):
            writer.write(item)
    direct = report(tmp_path / "direct.synctop")[0]["kpis"]
    fetched = report(stored[0], "--from", rfc3339(START), "--select", "cluster=healthy")[0]["kpis"]
    for name in ("util_mean_pct", "power_mean_w", "energy_wh", "effective_util_pct"):
        assert fetched[name] == pytest.approx(direct[name], rel=0.02)


def test_two_clusters_with_the_same_names_are_not_mixed_up(stored):
    assert report(stored[0], "--from", rfc3339(START), "--to", rfc3339(START + 120))[0]["nodes"] == 16


@pytest.mark.parametrize(("command", "flags"), [("scaling", []), ("compare", ["--fail-on-regression"])])
def test_a_refusal_does_not_show_the_servers_password(stored, command, flags):
    target = stored[0].replace("//", "//user1:secret@")
    span = ["--from", rfc3339(START), "--to", rfc3339(START + 60), "--select", "cluster=healthy"]
    done = invoke(command, target, target, *span, *flags)
    assert done.returncode == 2 and stored[0] in done.stderr
    assert "secret" not in done.stdout + done.stderr
