"""Many stand-in daemons in one process, for measuring a console. Each sends the same frames of a node with 8 GPUs."""

import random
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from select import epoll

from synctop.sources.agents.launcher import allow_open_files
from synctop_agent.encoder import Encoder
from synctop_agent.metrics import GPU_METRICS, HOST_METRICS, PORT_METRICS, SUM
from synctop_agent.report import HOST, Report
from tests.sources.watching import running
from tests.support import ROOT, free_port

_ROWS = {
    HOST: HOST_METRICS,
    **{("gpu", str(index)): GPU_METRICS for index in range(8)},
    **{("port", f"mlx5_{index}/1"): PORT_METRICS for index in range(8)},
}


@contextmanager
def fleet(nodes):
    """Gives the target that names them all."""
    port = free_port()
    with running(sys.executable, "-m", __name__, nodes, port, cwd=ROOT, stdout=subprocess.PIPE, stderr=None) as process:
        assert process.stdout.readline()
        yield f"tcp://{','.join(_addresses(nodes))}:{port}"


def _addresses(nodes):
    return [f"127.1.{index // 256}.{index % 256}" for index in range(1, nodes + 1)]


def _report(chance):
    report = Report()
    for key, metrics in _ROWS.items():
        report.readings[key] = {
            metric.name: 0 if metric.reduce == SUM else min(metric.high, 600) * chance.uniform(0.9, 1)
            for metric in metrics
        }
        if key[0] == "gpu":
            report.readings[key] |= {
                "clock_reasons": 0,
                "procs": 1,
                "temp_c": 60,
                "mem_temp_c": 55,
                "power_limit_w": 700,
            }
            report.attributes[key] = {"model": "Stand-in H100", "job": "1"}
        elif key[0] == "port":
            report.readings[key] |= {"port_active": 1, "port_rate_gbit_s": 400}
    return report


def _serve(nodes, port):
    allow_open_files(nodes)
    chance, encoder, consoles, poll = random.Random(0), Encoder(1), [], epoll()
    listeners = {server.fileno(): server for server in (socket.create_server((a, port)) for a in _addresses(nodes))}
    for descriptor in listeners:
        poll.register(descriptor)
    print("ready", flush=True)
    while True:
        due = int(time.time()) + 1
        while (left := due - time.time()) > 0:
            for descriptor, _ in poll.poll(left):
                consoles.append(listeners[descriptor].accept()[0])
                consoles[-1].sendall(encoder.hello(round(time.time() * 1000)) + encoder.summary())
        frame = encoder.sample(due * 1000, 0, _report(chance))
        for console in consoles:
            with suppress(OSError):
                console.sendall(frame)


if __name__ == "__main__":
    _serve(int(sys.argv[1]), int(sys.argv[2]))
