"""What really happened in a simulation."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from synctop.simulator.plan import Fault
from synctop.times import rfc3339

ACCOUNTS = ("productive", "data_wait", "sync_wait", "checkpoint", "restart", "throttled", "idle")


@dataclass(frozen=True)
class Truth:
    faults: tuple[Fault, ...]  # that began during the run, with their times in Unix seconds and cut to the run
    ledger: Mapping[str, float]  # shares of all GPU time: the accounts, and "unallocated"
    tokens: float

    @property
    def fault(self) -> Fault | None:
        """The scenario's main fault. Only `tour` has a second."""
        return self.faults[0] if self.faults else None

    @property
    def effective_util_pct(self) -> float | None:
        """Productive time over allocated time."""
        allocated = sum(self.ledger[account] for account in ACCOUNTS)
        return 100 * self.ledger["productive"] / allocated if allocated else None

    def as_json(self) -> dict[str, Any]:
        fault = self.fault
        return {
            "effective_util_pct": self.effective_util_pct,
            "ledger": dict(self.ledger),
            "fault": fault and {**asdict(fault), "began": rfc3339(fault.began), "ended": rfc3339(fault.ended)},
        }
