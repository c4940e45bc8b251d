"""SLURM: what a job requests, how it is followed, and how it starts its processes."""
