# The claim of 2016, "109x on 128 GPUs with Inception v3", with what it left out: a model that is heavy on
# communication, strong scaling, and repeats. The batches and the sync are those of MXNet's own benchmark
# (example/image-classification/README.md in MXNet 1.9.1), which ran on K80 GPUs, 16 to a node.
#
#   scalestudy plan --configfile config/studies/inception-109x.yaml
#   snakemake --profile slurm --configfile config/studies/inception-109x.yaml
name: inception-109x
max_device_hours: 2500 # As if every job ran to its time limit. `scalestudy plan` shows the sum.

hardware:
  label: my-cluster # Name your GPUs and network here.
  device: gpu
  devices_per_node: 8 # Set this to your nodes' GPUs.
  cpus_per_device: 4

experiments:
  # The claim as it was made, beside the tuned sync. Each GPU keeps its batch.
  weak:
    measure: throughput
    model: [inceptionv3, resnet152, alexnet]
    devices: [1, 2, 4, 8, 16, 32, 64, 128]
    scaling: weak
    batch: {inceptionv3: 32, resnet152: 32, alexnet: 512}
    sync: [ps, allreduce]
    untimed_steps: 10
    steps: 100
    time_limit_minutes: 15
    repeats: 3

  # The same total on every count. 128 GPUs need a total of 128 or more, which the baseline must then hold. If it ends
  # as out_of_memory, use `baseline_devices: 4` with a quarter of each batch, and drop 1 and 2 from `devices`.
  strong:
    measure: throughput
    model: [inceptionv3, resnet152, alexnet]
    devices: [1, 2, 4, 8, 16, 32, 64, 128]
    scaling: strong
    batch: {inceptionv3: 128, resnet152: 128, alexnet: 512}
    sync: [ps, allreduce]
    untimed_steps: 10
    steps: 100
    time_limit_minutes: 15
    repeats: 3
