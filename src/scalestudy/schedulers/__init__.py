"""Where cells run: on this machine, or on SLURM."""
