from synctop.sources.agents import link
from tests.rigs.soak import soak


def test_a_short_soak_loses_nothing_and_leaks_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(link, "RETRY_S", (0.2, 1.0))
    outcome = soak(tmp_path, seconds=4, nodes=6, seed=1, longest_fault_s=2.5)
    assert outcome.problems() == []
    assert len(outcome.faults) == 7 and outcome.recorded.rows > 100
