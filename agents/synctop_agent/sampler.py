"""Runs collectors side by side against a deadline, so that one which hangs costs only its own readings."""

import threading
import time
from typing import Dict, List, Optional, Sequence

from synctop_agent.collectors.base import Absent, Collector
from synctop_agent.report import ABSENT, FAILED, HOST, Report

_STUCK_S = 5
_FIRST_READ_STUCK_S = 20  # a driver with no persistence mode takes seconds to start


class Sampler:
    """`followers` run after `leaders`, since they look at what those have found."""

    def __init__(self, leaders: Sequence[Collector], followers: Sequence[Collector], interval_s: float) -> None:
        self._stages = [
            ([_Worker(collector) for collector in leaders], min(0.6 * interval_s, 1.0)),
            ([_Worker(collector) for collector in followers], min(0.2 * interval_s, 0.3)),
        ]

    def sample(self) -> Report:
        total = Report()
        health: Dict[str, List[str]] = {}
        for workers, patience_s in self._stages:
            now = time.monotonic()
            for worker in workers:
                worker.begin(now, total)
            for worker in workers:
                worker.finish(now + patience_s, total)
                if worker.health:
                    health[worker.name] = worker.health
        total.attributes.setdefault(HOST, {})["collectors"] = health
        return total


class _Worker:
    """One collector on its own thread. It is never asked again while a read is under way, so no calls pile up."""

    def __init__(self, collector: Collector) -> None:
        self.name = collector.name
        self.health: List[str] = []
        self._collector = collector
        self._began: Optional[float] = None
        self._overdue = False
        self._rests_until = 0.0
        self._report = Report()
        # Bare locks serve as signals: they cost a fraction of an Event.
        self._asked, self._answered = threading.Lock(), threading.Lock()
        self._asked.acquire()
        self._answered.acquire()
        threading.Thread(target=self._work, daemon=True).start()

    def begin(self, now: float, total: Report) -> None:
        if self._began is not None and self._answered.acquire(blocking=False):
            self._hand_over(total)
        if self._began is None and now >= self._rests_until and self._collector.has_work():
            self._began, self._overdue = now, False
            self._asked.release()

    def finish(self, deadline: float, total: Report) -> None:
        if self._began is None:
            return
        now = time.monotonic()
        if self._answered.acquire(timeout=0 if self._overdue else max(0, deadline - now)):
            self._hand_over(total)
            return
        self._overdue = True
        if now - self._began > (_STUCK_S if self.health else _FIRST_READ_STUCK_S):
            self.health = [FAILED, self._collector.stuck_reason]

    def _hand_over(self, total: Report) -> None:
        self._began = None
        self.health = [self._report.status, self._report.reason]
        total.absorb(self._report)

    def _work(self) -> None:
        while True:
            self._asked.acquire()
            try:
                self._report = self._collector.read()
            except Absent as absence:
                self._report = Report(status=ABSENT, reason=str(absence))
                self._rests_until = time.monotonic() + self._collector.rest_s
            except Exception as error:  # whatever a sick node does to one collector, the others go on
                self._report = Report(status=FAILED, reason=f"{type(error).__name__}: {error}"[:200])
            self._answered.release()
