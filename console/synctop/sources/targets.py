"""Turns the TARGET words of a command into one live source."""

from collections import defaultdict
from collections.abc import Sequence
from importlib import import_module

from synctop.sources.live import Feed, LiveSource
from synctop.sources.options import HttpOptions, LiveOptions

# Each module has `feeds(targets, live, http)`. They are imported on demand, so that watching over ssh loads no httpx.
_MODULE_BY_PREFIX = {
    "slurm:": "slurm",
    "k8s:": "kubernetes",
    "prometheus+": "prometheus",
    "http://": "exporters",
    "https://": "exporters",
}
_AGENTS = "agents"


def open_targets(targets: Sequence[str], live: LiveOptions, http: HttpOptions) -> LiveSource:
    by_module: dict[str, list[str]] = defaultdict(list)
    for target in targets:
        module = next((name for prefix, name in _MODULE_BY_PREFIX.items() if target.startswith(prefix)), _AGENTS)
        by_module[module].append(target)
    feeds: list[Feed] = []
    for module, words in by_module.items():
        feeds += import_module(f"synctop.sources.{module}").feeds(words, live, http)
    return LiveSource(feeds, live.interval_s, " ".join(map(without_secrets, targets)))


def without_secrets(target: str) -> str:
    """A target or URL with no password and no query, fit for a screen, a log or a recording."""
    scheme, separator, rest = target.partition("://")
    return scheme + separator + rest.rpartition("@")[2].partition("?")[0]
