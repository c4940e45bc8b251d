"""What is left to run, and what Snakemake must be told about it."""
