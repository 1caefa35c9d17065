"""Writes a folder of varied, simulated recordings and their truth.json, on which to score the diagnosis.

usage: python -m tests.bench.cases FOLDER [--seed N] [--rounds N]
"""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from random import Random

from synctop.recording import RecordingWriter
from synctop.simulator.models import MODELS
from synctop.simulator.scenarios import FAULTS, HARMLESS
from synctop.simulator.setup import Sensors, Setup
from synctop.simulator.source import Simulation

NOTES = {"power_swing", "imbalance"}  # raised as `info`, so a warning about one is false
NEED_HOST = {"storage-wave", "slow-checkpoint", "link-errors", "slow-link", "flapping-link", "pace-drift"}
SLOW = {"pace-drift", "memory-leak", "thermal-drift", "power-drift", "warm-rack", "storage-wave", "hidden-idle"}
UNDER_WAY = ("thermal", "power-limit", "slow-host", "slow-gpu", "starvation", "hang", "deadlock", "slow-link")


def vary(rng, scenario, under_way):
    """A setup in which the fault, if there is one, can be told from what the sensors give."""
    slow = scenario in SLOW
    sensors = Sensors(
        activity=rng.random() < 0.5,
        host=scenario in NEED_HOST or rng.random() < 0.85,
        links=rng.random() < 0.5,
        job_ids=scenario in FAULTS or rng.random() < 0.75,  # a fault is matched by its job
        processes=rng.random() < 0.5,
        point_power=rng.random() < 0.4,
        lost_share=rng.choice((0, 0.002, 0.01)),
    )
    return Setup(
        scenario,
        nodes=rng.choice((6, 8, 12, 16, 32)),
        seed=rng.randrange(10**6),
        interval_s=rng.choice((1, 1, 2, 2, 5, 5, 10, 15, 30)),
        duration_s=1800 if slow else 1200,
        gpus_per_node=rng.choice((4, 8, 8)),
        model=rng.choice(list(MODELS)),
        sensors=sensors,
        strength=round(rng.uniform(0.7, 1.3), 2),
        under_way=under_way,
        onset_s=rng.randint(420, 600) if scenario in FAULTS else None,
        fault_s=None if slow or under_way else rng.choice((None, rng.randint(360, 480))),
    )


def setups(seed, rounds):
    rng = Random(seed)
    for _ in range(rounds):
        yield from (vary(rng, scenario, False) for scenario in (*FAULTS, *HARMLESS))
        yield from (vary(rng, scenario, True) for scenario in UNDER_WAY)


def write_cases(folder, setups):
    folder.mkdir(parents=True, exist_ok=True)
    truths = {}
    for number, setup in enumerate(setups, 1):
        name = f"{number:03}-{setup.scenario}{'-under-way' * setup.under_way}.synctop"
        simulation = Simulation(setup)
        with RecordingWriter(folder / name) as writer:
            for item in simulation:
                writer.write(item)
        truths[name] = truth = {**simulation.truth.as_json(), "setup": asdict(setup)}
        if truth["fault"] and truth["fault"]["kind"] in NOTES:
            truth["note"], truth["fault"] = truth["fault"], None
    (folder / "truth.json").write_text(json.dumps(truths, indent=1))
    return truths


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=1, help="how many times to go through the scenarios")
    options = parser.parse_args()
    truths = write_cases(options.folder, setups(options.seed, options.rounds))
    faults = sum(bool(truth["fault"]) for truth in truths.values())
    print(f"{len(truths)} simulated cases in {options.folder}, {faults} of them with a fault")


if __name__ == "__main__":
    main()
