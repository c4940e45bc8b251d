#!/bin/sh
# Runs the driver as a job, where a login node allows no long processes. In the study folder:
#   sbatch --time=HH:MM:SS [--account=... --partition=...] slurm/driver.sbatch [snakemake's arguments]
# If this job ends early, the cells' jobs go on. Submit it again, and it waits for them.
#SBATCH --job-name=scalestudy-driver
#SBATCH --output=scalestudy-driver-%j.log
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --mem=2G

# A clone has its own Snakemake. Elsewhere it comes from the PATH at the time of sbatch.
PATH="$PWD/.venv/bin:$PATH"
exec snakemake --profile slurm "$@"
