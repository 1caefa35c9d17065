import pytest

from synctop.alerts import courier
from tests.alerts.receivers import webhook


@pytest.fixture
def hook():
    with webhook() as hook:
        yield hook


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(courier, "FIRST_RETRY_S", 0.02)


@pytest.fixture(autouse=True)
def private_state(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
