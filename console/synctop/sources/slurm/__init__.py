"""`slurm:JOB`, `slurm:me` and `slurm:all`: agents on the nodes that Slurm names, and its word on who holds what."""

from synctop.sources.slurm.feed import feeds

__all__ = ["feeds"]
