# What your cluster needs, for every study in this folder. All is optional; remove the # before what applies.
# `scalestudy plan` has SLURM check these. Only constraint and gpu_type are part of a cell's name.

# account: my-project
# partition: gpu
# cpu_partition: cpu       # For packing data, if that partition takes only jobs with a GPU.
# qos: normal
# constraint: skylake&ib   # Node features, as for sbatch --constraint.
# gpu_type: v100           # As in --gpus-per-node=v100:8.

# Unset, throughput cells take whole nodes, since neighbours bend timings, and other cells share.
# exclusive: true          # true for all cells, false for none.

# The network between the nodes. If you change it, change hardware.label too, or the old results stay in use.
# interface: ib0
# mpi: pmi2                # For srun --mpi. Your own Python with Open MPI needs pmix.

# sbatch_flags: [--mail-type=FAIL, --exclude=node7]

# Shell lines that run before each worker, on its node.
# setup:
#   - module load cuda/11.7

# Put before each worker's command. It must see the study folder and the installed scalestudy under the same paths.
# To use the image's own framework, also set engines.<engine>.python in the study.
# container: apptainer exec --nv /path/to/mxnet.sif
