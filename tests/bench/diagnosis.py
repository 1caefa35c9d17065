"""Scores the diagnosis on simulated faults, and counts the warnings in a simulated healthy day.

usage: python -m tests.bench.diagnosis [cases] [day]
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from shlex import join

from synctop.engine import Engine
from synctop.settings.loader import default_settings
from synctop.simulator.setup import Setup
from synctop.simulator.source import Simulation
from tests.bench.cases import setups, write_cases
from tests.support import ROOT, SYNCTOP

SHARED = ROOT.parent / "shared"
SEED = 100  # no threshold was tuned on it


def score(title, folder):
    print(title, flush=True)
    subprocess.run(
        [sys.executable, SHARED / "score.py", folder, f"{join(SYNCTOP)} report {{}} --format json"], check=True
    )


def cases():
    if not (SHARED / "score.py").exists():
        print("The labelled cases and their scorer are not beside this checkout.")
        return
    score("The labelled cases (simulated):", SHARED / "cases")
    with tempfile.TemporaryDirectory() as folder:
        write_cases(Path(folder), setups(SEED, rounds=2))
        score("Our simulator, with models, sizes, intervals and sensors varied:", folder)


def day():
    raised = []

    def listen(step, analyser):
        raised.extend(change.incident for change in step.changes if change.change == "raised")

    Engine(
        Simulation(Setup("healthy", nodes=64, seed=SEED, duration_s=86400)), default_settings(), listeners=[listen]
    ).run()
    warnings = [incident for incident in raised if incident.severity != "info"]
    print(
        f"24 simulated hours of healthy work on 64 nodes: {len(warnings)} warnings, {len(raised) - len(warnings)} notes"
    )
    for incident in warnings:
        print(" ", incident.summary)


def main():
    for part in (cases, day):
        if part.__name__ in sys.argv[1:] or not {"cases", "day"} & set(sys.argv[1:]):
            part()


if __name__ == "__main__":
    main()
