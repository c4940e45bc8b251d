# The study that ran to its end. It has a cell of every kind, and fills every table.
name: finished

datasets:
  shapes: {source: shapes}

experiments:
  speed:
    measure: throughput
    engine: [mxnet, torch]
    model: "nets.py:build"
    dataset: shapes
    devices: [1, 2]
    batch: 8
    steps: 30
    repeats: 2

  built-in:
    measure: throughput
    model: lenet
    devices: [1, 2]
    sync: [ps, local-sgd]
    params: {k: 2}
    batch: 8
    steps: 6
    repeats: 1

  tuned:
    measure: convergence
    model: "nets.py:build"
    dataset: shapes
    devices: [1, 2]
    batch: 8
    epochs: 3
    validations_per_epoch: 4
    target: {val_accuracy: 0.7}
    tune: {lr: [0.02, 1.0e+30], batch: 8} # The second candidate diverges.
    repeats: 2

  own-sync:
    measure: convergence
    engine: torch
    model: "nets.py:build"
    dataset: shapes
    devices: [1, 2]
    sync: "smoothed.py:Smoothed"
    params: {decay: 0.25}
    batch: 8
    epochs: 3
    lr: 0.02
    validations_per_epoch: 4
    target: {val_accuracy: 0.7}
    repeats: 1

  simulated:
    measure: convergence
    model: "nets.py:build"
    dataset: shapes
    simulate: true
    batch: 4
    global_batch: [4, 16]
    epochs: 3
    lr: 0.01
    lr_rule: none
    target: {val_accuracy: 0.7}
    repeats: 1

  links:
    measure: network
    message_bytes: [1024, 65536, 1048576]
    repeats: 1

  program-speed:
    measure: throughput
    engine: command
    command: >-
      python3 program.py devices={devices} nodes={nodes} batch_per_device={batch_per_device} global_batch={global_batch}
      seed={seed} steps={steps} output_dir={output_dir} node_rank={node_rank} devices_per_node={devices_per_node}
      master_addr={master_addr} master_port={master_port} model={model} dataset={dataset} sync={sync} width={width}
      text={{text}}
    code: [program.py]
    model: made-up
    dataset: nothing
    sync: ring
    params: {width: [64, 128]}
    metrics: 'step \d+: (?P<samples_per_second>[0-9.]+) a second'
    metrics_scope: job
    devices: [1, 2]
    steps: 5
    repeats: 2

  program-learns:
    measure: convergence
    engine: command
    command: >-
      python3 program.py devices={devices} seed={seed} output_dir={output_dir} batch_per_device={batch_per_device}
      lr={lr} epochs={epochs} warmup_epochs={warmup_epochs} width=32
    code: [program.py]
    metrics:
      - "(?P<start>training starts)"
      - 'step (?P<step>\d+): (?P<samples_per_second>[0-9.]+) a second'
      - 'epoch (?P<epoch>\d+): accuracy (?P<val_accuracy>[0-9.]+)%, loss (?P<val_loss>[0-9.]+)'
      - "test: accuracy (?P<test_accuracy>[0-9.]+)%, loss (?P<test_loss>[0-9.]+)"
    metrics_scope: job
    untimed_steps: 1
    devices: [1, 2]
    lr: 0.1
    epochs: 4
    warmup_epochs: 1
    target: {val_accuracy: 0.85}
    repeats: 2

what_if:
  devices: [2, 4]
  compute_speedup: 10
  price_per_device_hour: 2
