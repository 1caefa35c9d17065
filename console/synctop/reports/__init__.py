"""Reports on files: what was lost, what it cost, whether a change helped, and how a job scales."""
