"""The scenarios by name. Nothing here imports numpy, so a command's help can list them."""

from collections.abc import Callable
from difflib import get_close_matches
from typing import NamedTuple

from synctop.errors import UserError
from synctop.simulator.plan import Plan
from synctop.simulator.scenarios import faults, harmless
from synctop.simulator.scenarios.stage import Stage, main_job_nodes
from synctop.simulator.setup import Setup


class Scenario(NamedTuple):
    description: str
    play: Callable[[Stage], None]
    plain_after_s: int = 120  # how long after the onset a demo opens
    fewest_nodes: int = 1
    fewest_gpus: int = 1
    onset_s: int = 480


FAULTS = {
    "thermal": Scenario("One GPU overheats and throttles, and its job waits", faults.overheating, 90, 1, 2),
    "power-limit": Scenario("One GPU has a lower power limit than its peers", faults.power_limit, 90, 1, 2),
    "power-brake": Scenario("A power brake slows every GPU of one node", faults.power_brake, 90, 2),
    "slow-host": Scenario("One node's CPUs are too busy to feed its GPUs", faults.slow_host, 90, 2),
    "narrow-pcie": Scenario("One GPU's PCIe link falls to a quarter of its lanes", faults.narrow_pcie, 90, 1, 2),
    "slow-gpu": Scenario("One GPU is slow, with no flag to say why", faults.slow_gpu, 90, 1, 2),
    "starvation": Scenario("Storage gives a job its input too slowly", faults.slow_storage),
    "slow-loader": Scenario("A job's CPUs prepare its input too slowly", faults.slow_loader),
    "storage-wave": Scenario("One job's checkpoints flood storage and stall others", faults.storage_wave, 680, 4),
    "slow-checkpoint": Scenario("One checkpoint takes ten times the usual", faults.slow_checkpoint, 80, onset_s=560),
    "frequent-checkpoints": Scenario("A job spends a third of its time saving", faults.frequent_checkpoints, 300),
    "hang": Scenario("One rank never arrives, and the others spin", faults.hang, 150, 1, 2),
    "deadlock": Scenario("Every rank spins, and none stands out", faults.deadlock, 150, 1, 2),
    "restart-loop": Scenario("A job crashes again and again", faults.restart_loop, 330, 1, 2),
    "hidden-idle": Scenario("A job takes a whole node and uses one GPU", faults.hidden_idle, 360, onset_s=240),
    "lost-gpu": Scenario("A GPU falls off the bus, and its job hangs", faults.lost_gpu, 60),
    "memory-error": Scenario("An uncorrected memory error crashes a job", faults.memory_error, 30),
    "link-errors": Scenario("One fabric port keeps counting errors", faults.link_errors, 90, 2),
    "slow-link": Scenario("One fabric port runs at half its rate", faults.slow_link, 90, 2),
    "flapping-link": Scenario("One fabric port keeps losing its link", faults.flapping_link, 120, 2),
    "warm-rack": Scenario("The air into one rack warms up", faults.warm_rack, 330),
    "pace-drift": Scenario("A job slows down little by little", faults.pace_drift, 900, onset_s=300),
    "memory-leak": Scenario("One GPU's memory fills until its job crashes", faults.memory_leak, 720, onset_s=300),
    "thermal-drift": Scenario("One GPU grows hotter little by little", faults.thermal_drift, 1200, onset_s=300),
    "power-drift": Scenario("One GPU draws ever more for the same work", faults.power_drift, 1200, onset_s=300),
    "silent-node": Scenario("A node stops reporting while its job runs on", faults.silent_node),
    "power-swing": Scenario("Long steps swing a job's power up and down", faults.power_swing, 120, 1, 2),
    "imbalance": Scenario("A pipeline's stages are very uneven", faults.imbalance, 120, 1, 4),
}

HARMLESS = {
    "healthy": Scenario("Mixed work in which jobs come and go", harmless.healthy),
    "checkpoints": Scenario("Routine checkpoints, which every rank writes", harmless.checkpoints),
    "rank0-checkpoints": Scenario("Routine checkpoints, in which all but rank 0 spin", harmless.rank0_checkpoints),
    "evaluation": Scenario("Every rank evaluates, at lower power", harmless.evaluation),
    "rank0-evaluation": Scenario("Rank 0 evaluates for a minute while the others spin", harmless.rank0_evaluation),
    "start-and-end": Scenario("A job starts, trains and ends normally", harmless.start_and_end, 540, onset_s=120),
    "slow-start": Scenario("Rank 0 of a new job tokenises while the others spin", harmless.slow_start, 180),
    "pipeline": Scenario("Pipeline stages work at slightly different levels", harmless.pipeline),
    "power-cap": Scenario("Every GPU of a busy job sits at its power cap", harmless.power_cap),
    "warm-gpu": Scenario("One GPU runs warm, and does not throttle", harmless.warm_gpu),
    "inference": Scenario("Model servers follow their requests, at low power", harmless.inference),
    "light-jobs": Scenario("Light jobs of one GPU each share nodes", harmless.light_jobs),
    "free-nodes": Scenario("Most nodes have no job", harmless.free_nodes),
    "lost-samples": Scenario("One sample in 25 never arrives", harmless.lost_samples),
    "reinforcement": Scenario("Reinforcement learning generates and trains in turn", harmless.reinforcement),
    "sweep": Scenario("Short runs follow one another in one allocation", harmless.sweep, 480),
    "allocator-cache": Scenario("A new job's memory grows and levels off", harmless.allocator_cache, 480, onset_s=120),
    "uncabled-port": Scenario("One node has a port that was never cabled", harmless.uncabled_port),
    "stray-error": Scenario("A fabric port counts an error or two, and no more", harmless.stray_error),
    "drained-node": Scenario("The scheduler powers a free node down", harmless.drained_node, 120, 3),
    "steady": Scenario("One job on every node, for comparing runs", harmless.steady),
    "scaling": Scenario("One job whose collectives grow with its size", harmless.scaling),
}

SCENARIOS = {
    "tour": Scenario("Several jobs, idle GPUs, and a GPU that has just overheated", faults.tour, 30, 1, 2, 570),
    **FAULTS,
    **HARMLESS,
}


def plan_for(setup: Setup) -> Plan:
    """A new plan. It is used up as it runs."""
    stage = Stage(setup, _onset_s(setup))
    _scenario(setup).play(stage)
    return stage.plan


def demo_past_s(setup: Setup) -> int:
    """How much must have happened for the scenario to be plain to see."""
    return _onset_s(setup) + _scenario(setup).plain_after_s


def _onset_s(setup: Setup) -> int:
    return _scenario(setup).onset_s if setup.onset_s is None else setup.onset_s


def _scenario(setup: Setup) -> Scenario:
    name = setup.scenario
    if name not in SCENARIOS:
        choices = get_close_matches(name, SCENARIOS) or SCENARIOS
        raise UserError(f"there is no scenario {name!r}: try {', '.join(choices)}")
    scenario = SCENARIOS[name]
    if setup.nodes < scenario.fewest_nodes:
        raise UserError(f"the scenario {name} needs {scenario.fewest_nodes} nodes or more, not {setup.nodes}")
    if main_job_nodes(setup.nodes) * setup.gpus_per_node < scenario.fewest_gpus:
        raise UserError(f"the scenario {name} needs a job of {scenario.fewest_gpus} GPUs or more: add nodes or GPUs")
    return scenario
