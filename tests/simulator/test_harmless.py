"""Healthy work looks as it does on real machines, and each look-alike does resemble a fault."""

from collections import deque

import numpy as np
import pytest

from synctop.simulator.models import MODELS
from synctop.simulator.scenarios import HARMLESS
from synctop.simulator.setup import Sensors, Setup
from synctop.simulator.source import Simulation
from tests.simulator.observed import Observed


def truth_of(*arguments, **options):
    simulation = Simulation(Setup(*arguments, **options))
    deque(simulation, maxlen=0)
    return simulation.truth


@pytest.mark.parametrize("scenario", HARMLESS)
def test_nothing_is_wrong(scenario):
    run = Observed(scenario, model="v100", interval_s=5, seed=4)
    assert run.fault is None
    assert run.truth.ledger["throttled"] == pytest.approx(0, abs=1e-6)
    assert run.truth.ledger["data_wait"] < 0.001
    assert set(run.values("clock_reasons", run.gpus)) <= {0, 0x1, 0x4}


def test_while_rank_0_saves_the_others_spin():
    run = Observed("rank0-checkpoints", sensors=Sensors(lost_share=0))
    saving = run.values("storage_write_mib_s", "gpu001") > 1000
    assert 0.02 < saving.mean() < 0.08
    assert run.values("util_pct", "gpu001:0")[saving].max() <= 5
    assert run.values("util_pct", "gpu002:5")[saving].min() >= 99
    assert run.values("power_w", "gpu002:5")[saving].max() < 160
    assert run.values("storage_write_mib_s", "gpu002").max() < 5


def test_when_all_ranks_save_every_node_writes():
    run = Observed("checkpoints", sensors=Sensors(lost_share=0))
    saving = run.values("storage_write_mib_s", "gpu001") > 1000
    assert run.values("storage_write_mib_s", "gpu004")[saving].min() > 1000
    assert run.values("util_pct", "gpu002:5")[saving].max() <= 5


def test_gpus_warm_for_minutes_into_two_bands_and_are_freed_at_the_end():
    run = Observed("start-and-end")
    hot, cool = ([name for name in run.gpus_of() if name[-1] in indices] for indices in ("0347", "1256"))
    warming = [run.mean("temp_c", hot, (start, start + 20)) for start in (100, 180, 240, 340)]
    assert (np.diff(warming) > 1).all()
    assert 8 < run.mean("temp_c", hot, (340, 380)) - run.mean("temp_c", cool, (340, 380)) < 14
    assert run.mean("power_w", hot, (700, 900)) == pytest.approx(MODELS["h100"].free_w, rel=0.03)
    assert [event.data["state"] for event in run.events if event.data["job"] == "4101"] == ["RUNNING", "COMPLETED"]
    last = [item for item in run.describes if item.id == run.ids["gpu001:0"]][-1]
    assert last.attributes == dict.fromkeys(["allocation", "job", "user", "processes"])


def test_a_slow_start_looks_like_a_hang():
    run = Observed("slow-start")
    assert run.mean("util_pct", "gpu001:0", (540, 700)) == 0
    assert run.mean("util_pct", run.gpus_of()[1:], (540, 700)) > 99


def test_a_busy_job_sits_at_its_power_cap():
    run = Observed("power-cap")
    assert {run.median("clock_reasons", name) for name in run.gpus_of()} == {0x4}
    assert 630 < run.median("power_w", run.gpus_of()) < 700


def test_servers_do_not_move_together():
    run = Observed("inference", sensors=Sensors(lost_share=0))
    assert abs(np.corrcoef(run.values("util_pct", "gpu001:0"), run.values("util_pct", "gpu001:1"))[0, 1]) < 0.35
    assert 137 < run.mean("power_w", run.gpus[:32]) < 300


def test_an_allocators_cache_levels_off():
    run = Observed("allocator-cache")
    early, middle, late = (run.median("mem_used_mib", "gpu001:0", (start, start + 10)) for start in (180, 450, 850))
    assert early * 1.2 < middle == late


def test_an_uncabled_port_is_never_active():
    run = Observed("uncabled-port")
    (port,) = (name for name in run.ids if "mlx5_2" in name)
    assert set(run.values("port_active", port)) == {0}


def test_the_scheduler_explains_a_drained_node_before_it_goes_quiet():
    run = Observed("drained-node")
    (word,) = (item for item in run.describes if "out_of_service" in item.attributes)
    seconds, _ = run.series("cpu_pct", word.entity.node)
    assert word.time_ms / 1000 - run.setup.start < seconds.max() < 480


def test_healthy_jobs_come_and_go_on_a_fixed_inventory():
    run = Observed("healthy", duration_s=4 * 3600, interval_s=30, gpus_per_node=2)
    assert sum(event.data["state"] == "COMPLETED" for event in run.events) >= 5
    assert len({event.data["name"] for event in run.events}) >= 4
    assert len(run.ids) == 8 * (1 + 2 + 2)
    assert 65 < run.truth.effective_util_pct < 92


def test_steady_runs_differ_by_chance_and_by_their_gain():
    before, after = (
        np.array([truth_of("steady", 1, seed, gain_points=gain).effective_util_pct for seed in seeds])
        for gain, seeds in ((0, range(15)), (5, range(15, 30)))
    )
    assert before.mean() == pytest.approx(75, abs=0.5)
    assert after.mean() - before.mean() == pytest.approx(5, abs=0.5)
    assert 0.15 < before.std() < 1


def test_a_steady_runs_noise_is_slow():
    run = Observed("steady", nodes=1, duration_s=3600, sensors=Sensors(tokens=True))
    tokens = run.values("tokens_per_s", "gpu001")
    tokens = tokens[tokens > 0.9 * np.median(tokens)]
    assert np.corrcoef(tokens[:-20], tokens[20:])[0, 1] > 0.4


def test_tokens_for_each_gpu_fall_with_size():
    rates = [truth_of("scaling", nodes, duration_s=120).tokens / nodes for nodes in (1, 4, 16, 64)]
    assert rates == sorted(rates, reverse=True)
    assert rates[-1] / rates[0] == pytest.approx(0.75, abs=0.04)
