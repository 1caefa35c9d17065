"""Turns the TARGET words of a command into one live source."""

from collections import defaultdict
from collections.abc import Sequence
from importlib import import_module

from synctop.errors import UserError
from synctop.sources.live import Feed, LiveSource
from synctop.sources.options import HttpOptions, LiveOptions
from synctop.text import without_secrets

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
    _refuse_idle_options(set(by_module), live, http)
    feeds: list[Feed] = []
    for module, words in by_module.items():
        feeds += import_module(f"synctop.sources.{module}").feeds(words, live, http)
    return LiveSource(feeds, live.interval_s, " ".join(map(without_secrets, targets)))


def _refuse_idle_options(modules: set[str], live: LiveOptions, http: HttpOptions) -> None:
    """To ignore one would show something other than what was asked for."""
    options = {"--select": http.select, "--tokens-query": http.tokens_query, "--history": live.history_s}
    for option, given in options.items():
        if given and "prometheus" not in modules:
            raise UserError(f"{option} needs a target such as prometheus+http://HOST:9090")
    if http.job_label and not modules & {"prometheus", "exporters"}:
        raise UserError("--job-label needs exporters or Prometheus as a target")
    if live.srun and "slurm" not in modules:
        raise UserError("--srun needs a target such as slurm:1234")
