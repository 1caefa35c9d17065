import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def no_personal_settings(tmp_path_factory):
    empty = str(tmp_path_factory.mktemp("config"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", empty)
        patch.setenv("XDG_CONFIG_DIRS", empty)
        for name in [name for name in os.environ if name.startswith("SYNCTOP_")]:
            patch.delenv(name)
        yield


@pytest.fixture(autouse=True, scope="session")
def cached_bytecode():
    """Or every child process compiles synctop anew."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        yield
