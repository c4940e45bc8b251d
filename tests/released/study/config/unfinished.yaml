# Each of these cells was killed in mid-run, and has a checkpoint.
name: unfinished

datasets:
  shapes: {source: shapes}

experiments:
  mxnet: &recipe
    measure: convergence
    model: "nets.py:build"
    dataset: shapes
    sync: [allreduce, ps]
    devices: 2
    baseline_devices: 2
    batch: 8
    epochs: 20
    lr: 0.002
    warmup_epochs: 1
    augmentation: light
    checkpoint_seconds: 0.05
    repeats: 1

  torch:
    <<: *recipe
    engine: torch
    sync: [allreduce, "smoothed.py:Smoothed"]
    params: {decay: 0.9}
    optimizer: adamw
