# Studies that between them use every key of the config, and every choice of each. They are planned, and never run.
# A study that leaves a key out pins its default, since the names of its cells would change with that.

name: defaults
experiments:
  speed: {measure: throughput, engine: [mxnet, torch], model: lenet}
  more-devices: {measure: throughput, model: lenet, devices: 2, sync: [allreduce, ps]}
  learn: {measure: convergence, engine: [mxnet, torch], model: lenet, dataset: mnist-5k, epochs: 4, devices: 2}
  decay: {measure: convergence, model: lenet, dataset: mnist-5k, epochs: 4, schedule: [step, polynomial]}
  simulate: {measure: convergence, model: lenet, dataset: mnist, epochs: 1, simulate: true, global_batch: [32, 128]}
  tune: {measure: convergence, model: lenet, dataset: mnist, epochs: 1, target: {val_loss: 1}, tune: {lr: [0.1, 0.2]}, devices: 2}
  links: {measure: network}
  program: {measure: throughput, engine: command, command: "train {batch_per_device} {steps}", metrics: mlperf}
what_if: {}
---
name: defaults-on-gpus
hardware: {label: v100, device: gpu, devices_per_node: 4}
experiments:
  speed: {measure: throughput, model: resnet50, devices: 6, sync: [allreduce, ps], precision: [fp32, fp16]}
  links: {measure: network, sync: [allreduce, ps]}
---
name: site
max_device_hours: 1000
hardware: {label: a100, device: gpu, cpus_per_device: 8, devices_per_node: 2, oversubscribe: true}
engines:
  mxnet: {python: /opt/mxnet/bin/python, version: 1.8.0}
  torch: {python: /opt/torch/bin/python}
slurm:
  account: science
  partition: gpu
  cpu_partition: cpu
  qos: normal
  constraint: skylake&ib
  gpu_type: a100
  exclusive: true
  interface: ib0
  mpi: pmix
  sbatch_flags: [--mail-type=FAIL]
  setup: [module load cuda]
  container: apptainer exec --nv image.sif
experiments:
  speed:
    measure: throughput
    engine: [mxnet, torch]
    model: [alexnet, resnet50]
    image_size: [128, 224]
    devices: [2, 4]
    baseline_devices: 2
    batch: {alexnet: 64, resnet50: [16, 32]}
    lr: {alexnet: 0.001, resnet50: 0.002}
    scaling: [weak, strong]
    steps: 50
    untimed_steps: 5
    repeats: 1
    seed: 7
    stall_seconds: 30
    startup_seconds: 100
    time_limit_minutes: 5
    memory_gb: 12.5
  by-device: {measure: throughput, model: lenet, devices: 4, sync: ps, ps_workers: per_device}
  by-node: {measure: throughput, model: lenet, devices: 4, sync: ps, ps_workers: per_node}
  links: {measure: network, engine: [mxnet, torch], devices: [2, 4], message_bytes: [1024, 4096], steps: 5, repeats: 1}
what_if:
  devices: [8, 16]
  devices_per_node: 4
  compute_speedup: [2, 4]
  device: [K80, P40, P100, V100, A100, H100, H200]
  measured_on: A100
  network_speedup: 2
  network_gbits: 100
  batch: 64
  least_efficiency: 0.5
  price_per_device_hour: {measured: 2, K80: 1, P40: 1, P100: 1, V100: 2, A100: 3, H100: 4, H200: 5}
---
name: recipes
hardware: {device: cpu}
experiments:
  optimizers: {<<: &learn {measure: convergence, model: lenet, dataset: mnist-5k, epochs: 4, repeats: 1}, optimizer: [sgd, nesterov, lars, adamw], momentum: [0, 0.5]}
  decay-all: {<<: *learn, weight_decay: [0, 0.001], weight_decay_on: all, label_smoothing: [0, 0.1]}
  decay-weights: {<<: *learn, weight_decay: 0.001, weight_decay_on: weights}
  rules: {<<: *learn, devices: 2, lr: [0.1, 0.2], lr_rule: [none, sqrt, linear], warmup_epochs: [0, 1]}
  augmentation: {<<: *learn, augmentation: [none, light, medium, strong, heavy], epochs: [0.5, 4]}
  torch: {<<: *learn, engine: torch, precision: [fp32, fp16, bf16], channels_last: [false, true], compile: [false, true]}
  schedules: {<<: *learn, schedule: [constant, step, cosine, polynomial], decay_epochs: [1, 3], decay_factor: 0.5, decay_power: 1}
  target: {<<: *learn, target: {val_accuracy: 0.9}, parity_margin: 0.01, validations_per_epoch: 3, checkpoint_seconds: 60, continuations: 5}
  simulate: {<<: *learn, simulate: true, real_devices: 2, devices: [1, 8]}
  tune-for-target:
    <<: *learn
    devices: 2
    target: {val_loss: 0.2}
    tune: {lr: [0.1, 0.3], lr_rule: sqrt, augmentation: [none, light], warmup_epochs: [0, 1], batch: [16, 32], goal: target, repeats: 2, seed: 500}
  tune-for-accuracy: {<<: *learn, global_batch: [32, 128], tune: {lr: 0.1, lr_rule: linear, goal: accuracy, unchanged: false}}
---
name: syncs
experiments:
  both: {<<: &speed {measure: throughput, model: lenet, devices: 2, steps: 16, repeats: 1}, engine: [mxnet, torch], sync: [allreduce, sharded, fp16, local-sgd, conservative]}
  mxnet: {<<: *speed, sync: [ps, ps-async, ps-2bit]}
  torch: {<<: *speed, engine: torch, sync: hybrid}
  options: {<<: *speed, sync: [local-sgd, conservative, ps-2bit], params: {k: [2, 4], inner_steps: 2, penalty: 0, threshold: 0.25}}
  own: {<<: *speed, model: "nets.py:build", sync: "examples/top_k.py:TopK", params: {fraction: [0.1, 0.5]}, code: [program.py]}
---
name: commands
experiments:
  placeholders:
    measure: convergence
    engine: command
    command: >-
      train {devices} {nodes} {batch_per_device} {global_batch} {seed} {lr} {epochs} {warmup_epochs} {output_dir} {node_rank}
      {devices_per_node} {master_addr} {master_port} {model} {dataset} {sync} {width} {fused} {{text}}
    model: [small, big]
    dataset: text
    sync: zero
    params: {width: [64, 128], fused: true}
    lr: 0.1
    epochs: 2
    warmup_epochs: 1
    devices: [1, 2]
    processes: per_node
    environment: torch
    accuracy_unit: percent
    metrics_scope: device
    metrics:
      - (?P<start>go) (?P<step>\d+) (?P<epoch>\d+) (?P<samples_per_second>\d+)
      - (?P<val_accuracy>\d+) (?P<val_loss>\d+) (?P<test_accuracy>\d+) (?P<test_loss>\d+)
  tokens:
    measure: throughput
    engine: command
    command: [train, "{steps}", two words]
    code: program.py
    batch: 4
    processes: per_device
    environment: mxnet
    metrics: step (?P<step>\d+)
    unit: tokens
    tokens_per_sample: 1024
  samples:
    measure: throughput
    engine: command
    command: train {global_batch}
    metrics: [mlperf, '(?P<samples_per_second>\d+)']
    metrics_scope: job
    unit: samples
    accuracy_unit: fraction
---
name: datasets
datasets:
  noise: {source: synthetic, classes: 5, channels: 2}
  carved: {source: shapes, val_fraction: 0.2, test_fraction: 0.3, split_seed: 4, resize: 6, quality: 80, skip_bad: true, stage: $TMPDIR, pack_minutes: 5}
  rooted: {source: shapes.csv, root: shapes}
  copied: {source: cifar10, folder: /data/cifar10, mirror: "https://mirror.example/cifar10/"}
  imagenet: {source: imagenet, folder: /data/imagenet}
  imagenet-val: {source: imagenet, folder: /data/imagenet, val_as_test: false}
experiments:
  speed:
    measure: throughput
    model: lenet
    dataset: [synthetic, noise, carved, rooted, copied, imagenet, imagenet-val, mnist-5k, mnist, fashion-mnist, cifar10, cifar100]
    repeats: 1
---
name: models
experiments:
  mxnet:
    measure: throughput
    engine: mxnet
    repeats: 1
    model:
      [alexnet, cifar_residualattentionnet452, cifar_residualattentionnet56, cifar_residualattentionnet92,
       cifar_resnet110_v1, cifar_resnet110_v2, cifar_resnet20_v1, cifar_resnet20_v2, cifar_resnet56_v1,
       cifar_resnet56_v2, cifar_resnext29_16x64d, cifar_resnext29_32x4d, cifar_wideresnet16_10, cifar_wideresnet28_10,
       cifar_wideresnet40_8, darknet53, densenet121, densenet161, densenet169, densenet201, dla34, googlenet,
       hrnet_w18_c, hrnet_w18_small_v1_c, hrnet_w18_small_v2_c, hrnet_w30_c, hrnet_w32_c, hrnet_w40_c, hrnet_w44_c,
       hrnet_w48_c, hrnet_w64_c, inceptionv3, lenet, lenet_smooth, lenet_smooth_bn, mobilenet0.25, mobilenet0.5,
       mobilenet0.75, mobilenet1.0, mobilenetv2_0.25, mobilenetv2_0.5, mobilenetv2_0.75, mobilenetv2_1.0,
       mobilenetv3_large, mobilenetv3_small, nasnet_4_1056, nasnet_5_1538, nasnet_6_4032, nasnet_7_1920,
       residualattentionnet128, residualattentionnet164, residualattentionnet200, residualattentionnet236,
       residualattentionnet452, residualattentionnet56, residualattentionnet92, resnest101, resnest14, resnest200,
       resnest26, resnest269, resnest50, resnet101_v1, resnet101_v1b, resnet101_v1b_gn, resnet101_v1c, resnet101_v1d,
       resnet101_v1d_0.73, resnet101_v1d_0.76, resnet101_v1e, resnet101_v1s, resnet101_v2, resnet152, resnet152_v1,
       resnet152_v1b, resnet152_v1c, resnet152_v1d, resnet152_v1e, resnet152_v1s, resnet152_v2, resnet18_v1,
       resnet18_v1b, resnet18_v1b_0.89, resnet18_v2, resnet20, resnet34_v1, resnet34_v1b, resnet34_v2, resnet50,
       resnet50_v1, resnet50_v1b, resnet50_v1b_gn, resnet50_v1c, resnet50_v1d, resnet50_v1d_0.11, resnet50_v1d_0.37,
       resnet50_v1d_0.48, resnet50_v1d_0.86, resnet50_v1e, resnet50_v1s, resnet50_v2, resnext101_32x4d,
       resnext101_64x4d, resnext101e_64x4d, resnext50_32x4d, se_resnet101_v1, se_resnet101_v2, se_resnet152_v1,
       se_resnet152_v2, se_resnet18_v1, se_resnet18_v2, se_resnet34_v1, se_resnet34_v2, se_resnet50_v1, se_resnet50_v2,
       se_resnext101_32x4d, se_resnext101_64x4d, se_resnext101e_64x4d, se_resnext50_32x4d, senet_154, senet_154e,
       shufflenet_v1, shufflenet_v2, squeezenet1.0, squeezenet1.1, vgg11, vgg11_bn, vgg13, vgg13_bn, vgg16, vgg16_bn,
       vgg19, vgg19_bn, xception, xception71]
  torch:
    measure: throughput
    engine: torch
    repeats: 1
    model:
      [alexnet, convnext_base, convnext_large, convnext_small, convnext_tiny, densenet121, densenet161, densenet169,
       densenet201, efficientnet_b0, efficientnet_b1, efficientnet_b2, efficientnet_b3, efficientnet_b4,
       efficientnet_b5, efficientnet_b6, efficientnet_b7, efficientnet_v2_l, efficientnet_v2_m, efficientnet_v2_s,
       googlenet, inception_v3, inceptionv3, lenet, lenet_smooth, lenet_smooth_bn, maxvit_t, mnasnet0_5, mnasnet0_75,
       mnasnet1_0, mnasnet1_3, mobilenet_v2, mobilenet_v3_large, mobilenet_v3_small, regnet_x_16gf, regnet_x_1_6gf,
       regnet_x_32gf, regnet_x_3_2gf, regnet_x_400mf, regnet_x_800mf, regnet_x_8gf, regnet_y_128gf, regnet_y_16gf,
       regnet_y_1_6gf, regnet_y_32gf, regnet_y_3_2gf, regnet_y_400mf, regnet_y_800mf, regnet_y_8gf, resnet101,
       resnet152, resnet18, resnet20, resnet34, resnet50, resnext101_32x8d, resnext101_64x4d, resnext50_32x4d,
       shufflenet_v2_x0_5, shufflenet_v2_x1_0, shufflenet_v2_x1_5, shufflenet_v2_x2_0, squeezenet1_0, squeezenet1_1,
       swin_b, swin_s, swin_t, swin_v2_b, swin_v2_s, swin_v2_t, vgg11, vgg11_bn, vgg13, vgg13_bn, vgg16, vgg16_bn,
       vgg19, vgg19_bn, vit_b_16, vit_b_32, vit_h_14, vit_l_16, vit_l_32, wide_resnet101_2, wide_resnet50_2]
