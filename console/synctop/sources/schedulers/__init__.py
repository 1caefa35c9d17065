"""What Slurm and Kubernetes share: asking through a command, and keeping agents on the nodes that it names."""
