"""How fast the simulator runs, alone."""

import time
from collections import deque

from synctop.simulator.setup import Setup
from synctop.simulator.source import Simulation


def main():
    for setup in (Setup(), Setup(nodes=1024, duration_s=600), Setup("healthy", nodes=64, duration_s=86400)):
        began = time.process_time()
        deque(Simulation(setup), maxlen=0)
        took_s = time.process_time() - began
        print(
            f"{setup.scenario}, {setup.nodes} nodes, {setup.duration_s} s: "
            f"{took_s:.2f} s of CPU, {setup.duration_s / took_s:,.0f}x real time"
        )


if __name__ == "__main__":
    main()
