# The profile for `snakemake --profile slurm`. Your account, partition and the like go in site.yaml, beside this file.
executor: slurm
jobs: 50 # The most that are in the queue at once.
slurm-requeue: true
slurm-status-command: squeue
slurm-pass-command-as-script: true # With `sbatch --wrap`, a shell would expand a $ in the folder's path.
slurm-logdir: results/logs/slurm
seconds-between-status-checks: 10
latency-wait: 60 # A shared file system can be slow to show another node's files.
