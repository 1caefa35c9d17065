import threading

import pytest

from synctop_agent import sampler
from synctop_agent.collectors.base import Collector
from synctop_agent.report import HOST, Report
from synctop_agent.sampler import Sampler
from tests.support import wait_for

METRICS = ("cpu_pct", "psi_io_pct", "host_temp_c", "fabric_errors")


class Gated(Collector):
    """Gives one metric, once its gate is open."""

    def __init__(self, metric):
        self.name = metric
        self.gate = threading.Event()
        self.gate.set()
        self.threads = []

    def read(self):
        self.threads.append(threading.get_ident())
        self.gate.wait()
        return Report({self.name: 1})


@pytest.fixture
def collectors():
    made = [Gated(metric) for metric in METRICS]
    yield made
    for collector in made:
        collector.gate.set()


def test_quick_collectors_share_one_thread(collectors, monkeypatch):
    monkeypatch.setattr(sampler, "_HEAD_START", 60)
    assert Sampler(collectors, [], 1).sample().readings[HOST] == dict.fromkeys(METRICS, 1)
    assert len({thread for collector in collectors for thread in collector.threads}) == 1


@pytest.mark.parametrize("hung", [{0}, {1}, {3}, {0, 1, 2}])
def test_collectors_that_hang_cost_only_their_own_readings_and_are_not_asked_again(collectors, hung, monkeypatch):
    monkeypatch.setattr(sampler, "_FIRST_READ_STUCK_S", 0)
    for index in hung:
        collectors[index].gate.clear()
    reading = Sampler(collectors, [], 1)
    reports = [reading.sample() for _ in range(3)]
    well = {metric for index, metric in enumerate(METRICS) if index not in hung}
    assert [set(report.readings[HOST]) for report in reports] == [well] * 3
    health = reports[-1].attributes[HOST]["collectors"]
    assert {name for name, (status, _) in health.items() if status == "ok"} == well
    assert [len(collectors[index].threads) for index in hung] == [1] * len(hung)

    for collector in collectors:
        collector.gate.set()
    wait_for(lambda: set(reading.sample().readings[HOST]) == set(METRICS))
