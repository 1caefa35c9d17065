"""Agents that the console starts: locally, through --via, and through a real sshd."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time

import pytest

from synctop.sources.agents import bootstrap, link
from synctop.sources.agents.decoder import Decoder
from synctop.sources.builder import StreamBuilder
from synctop.sources.options import LiveOptions
from synctop.stream import Entity
from tests.rigs.driver import HANG, Driver
from tests.rigs.nodes import Nodes, ShiftedClock
from tests.rigs.sshd import sshd
from tests.sources.watching import Seen, gpu, running, watching
from tests.support import ROOT, program, wait_for

CONSOLE = (
    "from tests.sources.watching import *; import sys\nwith watching(*sys.argv[1:]) as w: w.until(lambda _: False)"
)


def through(via, **options):
    return LiveOptions(via=via, interval_s=0.2, **options)


def all_settled(seen):
    return all(seen.host(node)["state"] != "connecting" for node in seen.nodes)


def test_local_shows_this_machine():
    host = Entity(socket.gethostname().partition(".")[0])
    with watching("local", live=through(None)) as watch:
        watch.until(lambda seen: seen.values(host, "cpu_pct"))
    memory_mib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**20
    assert watch.latest(host)["host_mem_total_mib"] == pytest.approx(memory_mib, abs=1)
    assert watch.host(host.node)["state"] == "up"
    assert watch.host(host.node)["kernel"] == os.uname().release


def test_ssh_on_python_36_with_dead_nodes_and_a_noisy_login(tmp_path, monkeypatch):
    driver = Driver(tmp_path, gpus=2)
    noise = "printf 'Welcome\\n\\377 no newline'; echo 'quota warning' >&2"
    with sshd(tmp_path, driver.environment, noise, python=program("python3.6")) as server:
        monkeypatch.setenv("PATH", server.path)
        threads = threading.active_count()
        with watching(f"refusing,unknown,denied,gpu[01-02],{server.user}@other") as watch:
            good = ("gpu01", "gpu02", "other")
            watch.until(lambda seen: all_settled(seen) and all(seen.values(gpu(n, 1), "sm_active_pct") for n in good))
            assert len(server.nodes.pids("synctop-agent")) == 3
            assert threading.active_count() == threads
        wait_for(lambda: not server.nodes.pids())
    assert watch.host("gpu01")["python"].startswith("3.6.")
    assert watch.latest(gpu("other", 1))["sm_active_pct"] == 80
    assert "sshd is not listening" in watch.host("refusing")["reason"]
    assert "host key is not known" in watch.host("unknown")["reason"]
    assert "refused the login" in watch.host("denied")["reason"]


def test_no_agent_outlives_a_console_that_is_killed_even_with_a_stuck_driver(tmp_path):
    driver = Driver(tmp_path, gpus=1)
    driver.fail("nvmlDeviceGetUtilizationRates", HANG)
    with sshd(tmp_path, driver.environment) as server:
        environment = {**os.environ, "PATH": server.path, "RIG_MARK": server.nodes.mark}
        with running(sys.executable, "-c", CONSOLE, "a,b", cwd=ROOT, env=environment) as console:
            wait_for(lambda: driver.calls("nvmlDeviceGetUtilizationRates") == 2)
            assert len(server.nodes.pids("ssh")) == len(server.nodes.pids("synctop-nvml")) == 2
            console.kill()
        wait_for(lambda: not server.nodes.pids())


@pytest.mark.parametrize("python", [None, "/bin/false"], ids=["none", "too old"])
def test_a_node_with_no_python_says_so(tmp_path, python):
    with watching("a", live=through(Nodes(tmp_path, python=python).via)) as watch:
        assert watch.until(all_settled).host("a")["reason"] == "no Python 3.6 or later on the PATH"


def test_each_failing_command_gives_its_own_reason_and_a_refusal_is_not_retried(tmp_path, monkeypatch):
    monkeypatch.setattr(link, "RETRY_S", (0.05, 0.05))
    monkeypatch.setattr(link, "SILENCE_S", 0.4)
    monkeypatch.setattr(link, "FIRST_SAMPLE_S", 1.0)
    script = tmp_path / "reach"
    script.write_text(f"""echo >> {tmp_path}/$1
        case $1 in
            forbidden) echo 'Error from server (Forbidden): no exec' >&2; exit 1;;
            escape) printf 'bad \\033[2J' >&2; exit 3;;
            mute) trap '' TERM; sleep 600;;
            chatty) exec yes;;
        esac""")
    nodes = Nodes(tmp_path, {"PATH": os.environ["PATH"]})
    with watching("forbidden,escape,mute,chatty", live=through(f"{nodes.via} sh {script} {{node}}")) as watch:
        watch.until(all_settled)
    assert watch.host("forbidden")["reason"].endswith("(exit status 1): Error from server (Forbidden): no exec")
    assert watch.host("escape")["reason"].endswith("bad \ufffd[2J")
    assert watch.host("mute")["reason"] == "no agent answered within 1 s"
    assert "none of it from an agent" in watch.host("chatty")["reason"]
    assert (tmp_path / "forbidden").read_text() == "\n"
    assert len((tmp_path / "escape").read_text()) > 2
    wait_for(lambda: not nodes.pids())


def test_a_killed_agent_and_a_stopped_one_are_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(link, "RETRY_S", (0.05, 0.05))
    monkeypatch.setattr(link, "SILENCE_S", 1.5)
    nodes = Nodes(tmp_path)
    with watching("killed,stopped", live=through(nodes.via)) as watch:
        watch.until(all_settled)
        os.kill(*nodes.pids("synctop-agent", "killed"), signal.SIGKILL)
        os.kill(*nodes.pids("synctop-agent", "stopped"), signal.SIGSTOP)
        watch.until(lambda seen: all(seen.changes(Entity(n), "state")[2:4] == ["down", "up"] for n in seen.nodes))
        assert len(nodes.pids("synctop-agent")) == 2
    assert watch.changes(Entity("killed"), "reason")[0] == "the connection to the agent ended (killed)"
    assert "stopped sending" in watch.changes(Entity("stopped"), "reason")[0]


def test_a_wrong_clock_that_also_jumps_moves_no_sample_and_no_rate(tmp_path):
    clock, driver = ShiftedClock(tmp_path, -3600), Driver(tmp_path, gpus=1)
    nodes = Nodes(tmp_path, clock.environment | driver.environment)
    began_ms = time.time() * 1000
    with watching("a", live=LiveOptions(via=nodes.via, interval_s=0.5)) as watch:
        for count, shift in ((2, -3510), (4, -3540), (6, 0)):
            watch.until(lambda seen, count=count: len(seen.values(gpu("a"), "power_w")) >= count)
            clock.shift(shift)
    times = watch.times(gpu("a"), "power_w")
    assert began_ms - 1000 < times[0] < times[-1] < time.time() * 1000 + 1000
    assert all(300 < watts < 1200 for watts in watch.values(gpu("a"), "power_w"))


def test_the_line_safe_form_needs_no_handshake_and_bears_labels(tmp_path):
    nodes, stream, seen = Nodes(tmp_path, Driver(tmp_path).environment), StreamBuilder(), Seen()
    decoder = Decoder(stream, "a", through(None))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": nodes.environment}
    with running("sh", "-c", bootstrap.shell_line(), **pipes) as step:
        step.stdin.write(bootstrap.program(through(None), lines=True))
        step.stdin.flush()
        while not seen.values(gpu("a", 7), "temp_c"):
            line = step.stdout.readline()
            assert line.isascii() and 0 < len(line) < 900
            decoder.feed_line(b"12: " + line)
            decoder.feed_line(b"12: slurmstepd: a remark\n")
            seen.add(stream.drain())
        step.stdin.close()
        assert step.wait(30) == 0


def test_an_agent_whose_stdin_stays_open_ends_when_its_lease_does(tmp_path):
    with running("sh", "-c", bootstrap.shell_line(), stdin=subprocess.PIPE, env=Nodes(tmp_path).environment) as agent:
        agent.stdin.write(bootstrap.program(through(None), lease_s=0.3))
        agent.stdin.flush()
        assert agent.wait(30) == 0


def test_a_terminal_is_refused_in_words():
    ours, theirs = os.openpty()
    result = subprocess.run(["sh", "-c", bootstrap.shell_line()], stdin=theirs, capture_output=True, text=True)
    os.close(ours)
    os.close(theirs)
    assert "leave out -t" in result.stdout
