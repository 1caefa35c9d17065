"""A long soak of real agents under faults. Give the minutes and a seed: python -m tests.bench.soak 30 7"""

import sys
import tempfile

from tests.rigs.soak import soak


def main(minutes=5, seed=0):
    with tempfile.TemporaryDirectory() as folder:
        outcome = soak(folder, 60 * minutes, nodes=12, seed=seed, longest_fault_s=25)
    memory = outcome.console_mib
    print(f"12 real agents for {minutes} min, with the faults {dict(outcome.faults)}")
    print(f"  {outcome.arrived.rows:,} rows arrived and {outcome.recorded.rows:,} are in the recording")
    print(f"  the console held {memory[len(memory) // 2]:.1f} MiB halfway and {memory[-1]:.1f} MiB at the end")
    print(f"  problems: {', '.join(outcome.problems()) or 'none'}")
    sys.exit(bool(outcome.problems()))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
