"""`k8s:NAMESPACE[/SELECTOR]`: agents in GPU pods, through kubectl."""

from synctop.sources.kubernetes.feed import feeds

__all__ = ["feeds"]
