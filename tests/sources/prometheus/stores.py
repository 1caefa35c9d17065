"""Real Prometheus and VictoriaMetrics servers on loopback, and ways to fill them."""

import json
import subprocess
from collections import defaultdict
from contextlib import contextmanager

import httpx

from tests.sources.watching import running
from tests.support import free_port, get, program, wait_for


class Samples(defaultdict):
    """Points by series."""

    def __init__(self):
        super().__init__(list)

    def add(self, name, time_s, value, **labels):
        self[name, tuple((label, str(text)) for label, text in labels.items())].append((time_s, value))

    def openmetrics(self):
        lines = []
        for (name, labels), points in sorted(self.items()):
            series = name + "{" + ",".join(f"{label}={json.dumps(text)}" for label, text in labels) + "}"
            lines += [f"{series} {value} {time_s:.3f}\n" for time_s, value in sorted(points)]
        return "".join(lines) + "# EOF\n"


def _answers(url, **params):
    try:
        return get(url, **params)
    except httpx.TransportError:
        return None


@contextmanager
def prometheus(folder, samples=None, scraping=(), flags=(), ready=None):
    """Gives HOST:PORT. `ready(server)` stands in for the usual check, where that needs TLS or a password."""
    data, config, server = folder / "data", folder / "prometheus.yml", f"127.0.0.1:{free_port()}"
    jobs = [{"job_name": "nodes", "scrape_interval": "1s", "static_configs": [{"targets": list(scraping)}]}]
    config.write_text(json.dumps({"scrape_configs": jobs}))
    if samples:
        (folder / "samples.txt").write_text(samples.openmetrics())
        command = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", folder / "samples.txt", data]
        subprocess.run(command, check=True, capture_output=True)
    places = [f"--config.file={config}", f"--storage.tsdb.path={data}", f"--web.listen-address={server}"]
    with running(program("prometheus"), *places, *flags):
        wait_for(lambda: ready(server) if ready else (r := _answers(f"http://{server}/-/ready")) and r.is_success)
        yield server


@contextmanager
def victoria_metrics(folder, samples=None, scraping=()):
    config, server = folder / "scrape.yml", f"127.0.0.1:{free_port()}"
    jobs = [{"job_name": "nodes", "scrape_interval": "1s", "static_configs": [{"targets": list(scraping)}]}]
    config.write_text(json.dumps({"scrape_configs": jobs if scraping else []}))
    places = [f"-storageDataPath={folder / 'data'}", f"-httpListenAddr={server}", f"-promscrape.config={config}"]
    with running(program("victoria-metrics"), *places, "-memory.allowedBytes=256MB"):
        wait_for(lambda: _answers(f"http://{server}/health"))
        if samples:
            rows = (
                {
                    "metric": {"__name__": name, **dict(labels)},
                    "timestamps": [round(time_s * 1000) for time_s, _ in points],
                    "values": [value for _, value in points],
                }
                for (name, labels), points in samples.items()
            )
            httpx.post(
                f"http://{server}/api/v1/import", content="\n".join(map(json.dumps, rows)), trust_env=False, timeout=60
            )
            stored = {"query": 'sum(count_over_time({__name__!=""}[7d]) keep_metric_names)', "nocache": 1}
            count = f'"{sum(map(len, samples.values()))}"'
            wait_for(
                lambda: (
                    _answers(f"http://{server}/internal/force_flush")
                    and count in _answers(f"http://{server}/api/v1/query", **stored).text
                )
            )
        yield server
