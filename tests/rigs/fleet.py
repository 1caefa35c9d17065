"""Many stand-in nodes in one process, for measuring a console. Their readings and jobs are the simulator's.

Each node is a daemon on a loopback address of its own. It also serves the same readings as a page for Prometheus.
"""

import select
import socket
import ssl
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from pathlib import Path

import msgpack
import numpy as np

from synctop.simulator.setup import Sensors, Setup
from synctop.simulator.source import Simulation
from synctop.sources.agents.launcher import allow_open_files
from synctop.stream import Batch, Describe, Kind, Seal
from synctop_agent import wire
from synctop_agent.encoder import Encoder
from synctop_agent.metrics import GPU_METRICS, HOST_METRICS, METRICS, PORT_METRICS, SUM
from tests.rigs.keys import self_signed
from tests.sources.watching import running
from tests.support import ROOT, free_port

FAULT_AT_S = 120
_METRICS = {Kind.HOST: HOST_METRICS, Kind.GPU: GPU_METRICS, Kind.PORT: PORT_METRICS}
_NAMES = {Kind.HOST: [""], Kind.GPU: list("01234567"), Kind.PORT: [f"mlx5_{index}/1" for index in range(8)]}
_STANDING_VALUE = 50
_MOST_AT_ONCE = 8  # a TLS handshake blocks, and a long run of them would make samples late


class Fleet:
    def __init__(self, process, nodes, port, scheme):
        self._process = process
        self.exporters = [f"{address}:{port}" for address in _addresses(nodes)]
        self.target = f"{scheme}://{','.join(_addresses(nodes))}:{port}"

    def stop(self):
        """How many samples were sent to consoles, and how many of those left over a second late."""
        return [int(count) for count in self._process.communicate()[0].split()]


@contextmanager
def fleet(nodes, padded=True, pem=None):
    """Padding makes a sample as large as an agent's: 8 ports, and a value for each metric that is not simulated.

    With `pem`, the nodes speak TLS, and their certificate is written there.
    """
    keys = [self_signed(pem, _addresses(nodes))] if pem else []
    port, pipes = free_port(), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": None}
    with running(sys.executable, "-m", __name__, nodes, port, int(padded), *keys, cwd=ROOT, **pipes) as process:
        assert process.stdout.readline()
        yield Fleet(process, nodes, port, "tls" if pem else "tcp")


def _addresses(nodes):
    return [f"127.1.{index // 256}.{index % 256}" for index in range(1, nodes + 1)]


def _seconds(nodes, padded):
    """Each second's descriptions by node, and each kind's metrics with their values as [node, row, metric]."""
    setup = Setup("tour", nodes, duration_s=86400, sensors=Sensors(lost_share=0), onset_s=FAULT_AT_S)
    numbers, described, tables = {}, defaultdict(lambda: defaultdict(list)), {}
    for item in Simulation(setup):
        if isinstance(item, Describe):
            node, kind, name = item.entity
            number = numbers.setdefault(node, len(numbers))
            described[item.time_ms // 1000 % 60][number].append((kind, name, item.attributes))
        elif isinstance(item, Batch):
            columns = _padded(item) if padded else item.columns
            tables[item.kind] = list(columns), np.stack(list(columns.values()), 1).reshape(60, nodes, -1, len(columns))
        elif isinstance(item, Seal):
            for second in range(60):
                now = {kind: (metrics, values[second]) for kind, (metrics, values) in tables.items()}
                if padded:
                    metrics, ports = now[Kind.PORT]
                    now[Kind.PORT] = metrics, np.tile(ports, (1, 8 // ports.shape[1], 1))
                yield described.pop(second, {}), now


def _padded(batch):
    standing = {m.name: 0 if m.reduce == SUM else _STANDING_VALUE * m.scale for m in _METRICS[batch.kind]}
    standing.pop("tokens_per_s", None)  # agents never send it
    return {name: np.full(len(batch.ids), value, np.int32) for name, value in standing.items()} | batch.columns


def _frame(message):
    """The agent's own packer is too slow to speak for a thousand nodes."""
    body = msgpack.packb(message)
    return wire.LENGTH.pack(len(body)) + body


class _Nodes:
    def __init__(self, count, padded):
        self.sent = self.overdue = 0
        self.consoles = {}
        self._seconds = _seconds(count, padded)
        self._attributes = [defaultdict(dict) for _ in range(count)]
        self.sample(int(time.time()) * 1000)
        self._layouts = {
            kind: (_NAMES[kind][: values.shape[1]], metrics) for kind, (metrics, values) in self._tables.items()
        }
        series = [(kind, row, name) for kind, (rows, names) in self._layouts.items() for row in rows for name in names]
        self._scales = np.array([METRICS[name].scale for _, _, name in series])
        self._page = "".join(f'{name}{{{kind}="{row}"}} %r @\n' for kind, row, name in series)

    def sample(self, time_ms):
        described, self._tables = next(self._seconds)
        self._time_ms = time_ms
        for node, changes in described.items():
            for kind, name, attributes in changes:
                self._attributes[node][kind, name].update(attributes)
        rows = {kind: values.reshape(len(values), -1).tolist() for kind, (_, values) in self._tables.items()}
        for console, node in self.consoles.items():
            news = {"describe": described[node]} if node in described else {}
            with suppress(OSError):
                console.sendall(_frame({**news, "t": time_ms, "took": 0, "rows": {k: rows[k][node] for k in rows}}))
                self.sent += 1
                self.overdue += time.time() > time_ms / 1000 + 1

    def answer(self, peer, node, request):
        if request.startswith(b"GET"):
            peer.sendall(self._scrape(node))
        else:
            self._greet(peer, node)

    def _greet(self, console, node):
        described = [(kind, name, attributes) for (kind, name), attributes in self._attributes[node].items()]
        hello = Encoder(1).hello(round(time.time() * 1000))
        console.sendall(hello + _frame({"describe": described, "layouts": self._layouts}))
        self.consoles[console] = node

    def _scrape(self, node):
        """It gives the samples' own round times, which Prometheus stores in fewer bytes than those of its scrapes."""
        readings = np.concatenate([values[node].ravel() for _, values in self._tables.values()]) / self._scales
        body = (self._page % tuple(readings.tolist())).replace("@", str(self._time_ms)).encode()
        return b"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


def _serve(count, port, padded, pem=None):
    """Until stdin is closed."""
    allow_open_files(3 * count)
    nodes, poll, handlers = _Nodes(count, padded), select.epoll(), {}
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if pem:
        tls.load_cert_chain(pem, Path(pem).with_suffix(".key"))

    def watch(endpoint, handle, node):
        handlers[endpoint.fileno()] = lambda: handle(endpoint, node)
        poll.register(endpoint, select.EPOLLIN)

    def accept(listener, node):
        peer = listener.accept()[0]
        with suppress(OSError):
            watch(tls.wrap_socket(peer, server_side=True) if pem else peer, answer, node)

    def answer(peer, node):
        with suppress(OSError):
            if request := peer.recv(65536):
                nodes.answer(peer, node, request)
                return
        nodes.consoles.pop(peer, None)
        peer.close()

    def leave(*_):
        print(nodes.sent, nodes.overdue)
        sys.exit()

    watch(sys.stdin, leave, None)
    for node, address in enumerate(_addresses(count)):
        watch(socket.create_server((address, port)), accept, node)
    print("ready", flush=True)
    due = int(time.time())
    while due := due + 1:
        while (left := due - time.time()) > 0:
            for descriptor, _ in poll.poll(left, _MOST_AT_ONCE):
                handlers[descriptor]()
        nodes.sample(due * 1000)


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:4]), *sys.argv[4:])
