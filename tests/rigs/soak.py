"""Records real agents while they are killed, stopped, slowed, given jumping clocks and cut off in mid-frame."""

import os
import random
import signal
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from synctop.recording import open_recorder, open_recordings
from synctop.settings import load_settings
from synctop.sources.options import HttpOptions, LiveOptions
from synctop.sources.targets import open_targets
from synctop.stream import Batch, Describe, Kind, Seal
from tests.rigs.driver import HANG, Driver
from tests.rigs.nodes import Nodes, ShiftedClock, daemon
from tests.rigs.relay import relay
from tests.support import free_port, wait_for

INTERVAL_S = 0.5
_MARGIN_MS = 750  # for a sample that was under way, and for the setting of a node's clock


class Tally:
    """What a stream held, small enough to keep for hours."""

    def __init__(self):
        self.rows = self.checksum = 0
        self.times = defaultdict(list)
        self.states = {}
        self._nodes = {}

    def add(self, item):
        if isinstance(item, Describe) and item.entity.kind is Kind.HOST:
            self._nodes[item.id] = item.entity.node
            self.states[item.entity.node] = item.attributes.get("state") or self.states.get(item.entity.node)
        if isinstance(item, Batch):
            self.rows += len(item.ids)
            self.checksum += int(item.times_ms.sum()) + sum(int(c[c >= 0].sum()) for c in item.columns.values())
            for id, time_ms in zip(item.ids.tolist(), item.times_ms.tolist(), strict=True):
                if item.kind is Kind.HOST:
                    self.times[self._nodes[id]].append(time_ms)


@dataclass
class Outcome:
    faults: Counter = field(default_factory=Counter)
    arrived: Tally = field(default_factory=Tally)
    recorded: Tally = field(default_factory=Tally)
    stops: list = field(default_factory=list)  # node, from, until
    console_mib: list = field(default_factory=list)  # each second
    span_ms: tuple = ()
    leaked_descriptors: int = 0
    surplus_processes: int = 0

    def problems(self):
        times = self.recorded.times
        filled = [s for s in self.stops if any(s[1] + _MARGIN_MS < t < s[2] - _MARGIN_MS for t in times[s[0]])]
        stray = [t for each in times.values() for t in each if not self.span_ms[0] < t < self.span_ms[1]]
        checks = {
            "the recording differs from what arrived": self.recorded.checksum != self.arrived.checksum,
            "samples were lost or added": self.recorded.rows != self.arrived.rows,
            "a stopped agent has samples": filled,
            "samples lie outside the run": stray,
            "a node did not come back": set(self.arrived.states.values()) != {"up"},
            "descriptors leaked": self.leaked_descriptors,
            "processes leaked": self.surplus_processes > 0,
        }
        return [problem for problem, found in checks.items() if found]


class _Node:
    def __init__(self, folder, name):
        self.name = self.key = name
        (folder / name).mkdir()
        self.driver, self.clock = Driver(folder / name, 2), ShiftedClock(folder / name)
        self.environment = self.driver.environment | self.clock.environment
        self.cable = self.restart = self.mend = None
        self.mend_at = 0.0


class _Soak:
    def __init__(self, folder, stack, count, seed, longest_s):
        self.outcome = Outcome()
        self._chance, self._longest_s, self._plan = random.Random(seed), longest_s, []
        self.nodes = [_Node(folder, f"n{index}") for index in range(count)]
        # --via fills in {node}, which gives each agent its own driver and clock.
        first = self.nodes[0].environment
        shared = {name: value.replace(f"{folder}/n0/", f"{folder}/{{node}}/") for name, value in first.items()}
        self.rig = Nodes(folder, shared)
        for node in self.nodes[count // 2 :]:
            self._make_daemon(node, stack)
        self.targets = [f"tcp://{node.name}" if node.cable else node.name for node in self.nodes]

    def _make_daemon(self, node, stack):
        port, own = free_port(), stack.enter_context(ExitStack())
        environment = self.rig.environment | node.environment | {"RIG_NODE": node.key}

        def restart():
            own.close()
            own.enter_context(daemon("--interval", INTERVAL_S, port=port, environment=environment))

        restart()
        node.restart, node.cable = restart, stack.enter_context(relay(port))
        node.name = f"127.0.0.1:{node.cable.port}"

    def meddle(self):
        """Each kind of fault has its turn before any comes again."""
        self._plan = self._plan or self._chance.sample(_FAULTS, len(_FAULTS))
        fault = self._plan[-1]
        well = [n for n in self.nodes if not n.mend and self.outcome.arrived.states.get(n.name) == "up"]
        well = [node for node in well if node.cable or fault is not _Soak.cut]
        if well:
            node = self._chance.choice(well)
            node.mend = self._plan.pop()(self, node) or (lambda: None)
            node.mend_at = time.monotonic() + self._chance.uniform(2, self._longest_s)
            self.outcome.faults[fault.__name__] += 1

    def mend(self, now):
        for node in self.nodes:
            if node.mend and now >= node.mend_at:
                node.mend()
                node.mend = None

    def _signal(self, node, name, number):
        for pid in self.rig.pids(name, node.key):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def kill(self, node):
        self._signal(node, "synctop-agent", signal.SIGKILL)
        return node.restart

    def kill_child(self, node):
        self._signal(node, "synctop-nvml", signal.SIGKILL)

    def stop(self, node):
        self._signal(node, "synctop-agent", signal.SIGSTOP)
        began_ms, heard = time.time() * 1000, self.rig.pids("synctop-agent", node.key)

        def go_on():
            if self.rig.pids("synctop-agent", node.key) == heard:  # else the console has replaced it
                self.outcome.stops.append((node.name, began_ms, time.time() * 1000))
            self._signal(node, "synctop-agent", signal.SIGCONT)

        return go_on

    def slow(self, node):
        node.driver.set(delay_us=50_000)
        return lambda: node.driver.set(delay_us=0)

    def hang(self, node):
        node.driver.fail("nvmlDeviceGetClockInfo", HANG)
        return lambda: node.driver.fail("nvmlDeviceGetClockInfo", 0)

    def jump(self, node):
        node.clock.shift(self._chance.choice([-3600, -30, 90, 86400]))

    def cut(self, node):
        node.cable.cut_after(self._chance.randrange(1, 100))


_FAULTS = [_Soak.kill, _Soak.kill_child, _Soak.stop, _Soak.slow, _Soak.hang, _Soak.jump, _Soak.cut]


def soak(folder, seconds, nodes, seed, longest_fault_s):
    """Half of the nodes are started by the console, and half are daemons. `nodes` is 4 or more."""
    folder = Path(folder)
    path, descriptors, began_ms = folder / "soak.synctop", _descriptors(), time.time() * 1000
    with ExitStack() as stack:
        run = _Soak(folder, stack, nodes, seed, longest_fault_s)
        source = open_targets(run.targets, LiveOptions(INTERVAL_S, run.rig.via), HttpOptions())
        with open_recorder(path, load_settings().recording) as recorder, closing(iter(source)) as items:
            _watch(run, items, recorder, seconds)
    wait_for(lambda: not run.rig.pids())
    outcome = run.outcome
    outcome.span_ms = (began_ms - _MARGIN_MS, time.time() * 1000 + _MARGIN_MS)
    outcome.leaked_descriptors = len({name for name in _descriptors() - descriptors if "nvml-state" not in name[1]})
    for item in open_recordings([path], print):
        outcome.recorded.add(item)
    return outcome


def _watch(run, items, recorder, seconds):
    outcome, end = run.outcome, time.monotonic() + seconds
    for item in items:
        recorder.write(item)
        outcome.arrived.add(item)
        if not isinstance(item, Seal):
            continue
        now = time.monotonic()
        run.mend(now)
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        outcome.console_mib.append(pages * os.sysconf("SC_PAGE_SIZE") / 2**20)
        if now < end or len(outcome.faults) < len(_FAULTS):
            run.meddle()
            run.meddle()
        elif _has_recovered(run) or now > end + 90:
            outcome.surplus_processes = len(run.rig.pids()) - 2 * len(run.nodes)
            return


def _has_recovered(run):
    arrived, lately_ms = run.outcome.arrived, time.time() * 1000 - 1500
    is_heard = all(arrived.states[n.name] == "up" and arrived.times[n.name][-1] > lately_ms for n in run.nodes)
    return is_heard and not any(node.mend for node in run.nodes) and len(run.rig.pids()) <= 2 * len(run.nodes)


def _descriptors():
    found = set()
    for entry in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            found.add((entry.name, os.readlink(entry)))
    return found
