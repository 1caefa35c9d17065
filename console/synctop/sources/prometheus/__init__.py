"""`prometheus+http://HOST:PORT`: Prometheus or VictoriaMetrics, live or for a past range."""

from synctop.sources.prometheus.feed import feeds
from synctop.sources.prometheus.past import open_range, parse_range

__all__ = ["feeds", "open_range", "parse_range"]
