"""Where streams come from: agents, exporters, Prometheus and files."""
