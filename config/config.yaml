# yaml-language-server: $schema=config.schema.json
# The default study: about five minutes on two cores, with no dataset download. README.md here lists every key.
name: demo

hardware:
  label: local # Change it to measure everything afresh.
  device: cpu # A device is then one process with cores of its own.
  cpus_per_device: 1

datasets:
  digits: {source: mnist-5k}

experiments:
  # How many more samples a second, if each device keeps its batch? AlexNet has many weights for its arithmetic, so
  # it shows what sync costs. Inception v3 has few, and flatters any system.
  speed:
    measure: throughput
    model: [alexnet, inceptionv3] # Every combination of the lists is run.
    devices: [1, 2]
    scaling: weak
    sync: allreduce
    batch: {alexnet: 8, inceptionv3: 2} # For each device of the baseline.
    untimed_steps: 1
    seconds: 3.5 # Kept short for two cores. On GPUs, time 20 seconds or more, after ten untimed steps.
    repeats: 4 # With three the intervals are half as wide again, and one gives none.

  # And if the devices share the baseline's batch? Which sync is then faster: all-reduce, or a parameter server?
  same-batch:
    measure: throughput
    model: lenet # A small model, to keep the study short. With alexnet, `ps` is slower than one device.
    devices: [1, 2]
    scaling: strong
    sync: [allreduce, ps]
    batch: 128
    seconds: 2.5
    repeats: 4

  # Do two devices learn as well as one, and how much sooner do they reach a target, when both are tuned?
  accuracy:
    measure: convergence
    model: lenet_smooth # LeNet without ReLU and max-pooling, which make a run's scores depend on rounding.
    dataset: digits
    image_size: 40 # At the digits' own 28 pixels, the target would be met too soon to time.
    augmentation: light
    devices: [1, 2]
    scaling: strong # `weak` doubles the batch too. It then takes many more repeats to show that the loss holds.
    batch: 64
    epochs: 7
    warmup_epochs: 1
    schedule: cosine
    validations_per_epoch: 2 # The time to target is only as fine as this.
    target: {val_accuracy: 0.97}
    tune: # In place of `lr`. Each learning rate is tried, and the winner is repeated on fresh seeds.
      lr: [0.02, 0.06, 0.2]
      batch: 64 # List others, and the baseline may use the one that gets it to the target soonest.
      extend: 2 # Where the winner is at the edge of a list, the search may try this many more.
    repeats: 3

  # How fast is each sync's own path? A slow device hides that, and a what-if needs it.
  links:
    measure: network
    sync: [allreduce, ps]
    message_bytes: [1024, 65536, 1048576, 4194304, 16777216]
    repeats: 1

# Predicted from the cells above, with a range. Nothing here runs a cell.
what_if:
  devices: [2, 4, 8]
  compute_speedup: 10
