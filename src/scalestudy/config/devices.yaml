# Named devices for what-ifs. config/devices.yaml in a study folder has the same form, and is laid over this file.
#
# tflops, memory_gb_per_second: the peak rates of one GPU in its default arithmetic, and `source`, where they are from.
# speeds: measured training speeds of one GPU, in samples a second, by source, model and batch. They win over peak rates.

K80:
  tflops: 4.37
  memory_gb_per_second: 240
  source: NVIDIA's peak rates, halved, as a board has two GPUs
  speeds:
    Azure 2018, TensorFlow with Horovod (msalvaris/BatchAIHorovodBenchmark):
      resnet101: {64: 30.3}
      resnet50: {64: 52.0}
    MXNet 0.10.0, perf.md:
      alexnet: {16: 348.10, 64: 533.51, 256: 483.37}
      inceptionv3: {2: 15.31, 8: 24.47, 32: 29.62}
      resnet50: {2: 21.85, 8: 36.83, 32: 45.52}
    MXNet 1.9.1, perf.md:
      alexnet: {16: 300.30, 64: 461.01, 256: 490.45}
      inceptionv3: {2: 16.00, 8: 26.80, 32: 33.78}
      resnet50: {2: 23.88, 8: 39.42, 32: 49.48}

P40:
  tflops: 12
  memory_gb_per_second: 346
  source: NVIDIA's peak rates
  speeds:
    Azure 2018, TensorFlow with Horovod (msalvaris/BatchAIHorovodBenchmark):
      resnet101: {64: 105.7}
      resnet152: {64: 74.5}
      resnet50: {64: 169.1}

P100:
  tflops: 10.6
  memory_gb_per_second: 732
  source: NVIDIA's peak rates, SXM2
  speeds:
    Azure 2018, TensorFlow with Horovod (msalvaris/BatchAIHorovodBenchmark):
      resnet101: {64: 132.0}
      resnet152: {64: 92.3}
      resnet50: {64: 226.4}
    MXNet 0.10.0, perf.md:
      alexnet: {16: 1202.93, 64: 1882.74, 256: 1869.69}
      inceptionv3: {2: 30.34, 8: 77.75, 32: 129.98}
      resnet50: {2: 49.55, 8: 122.45, 32: 181.53}

V100:
  tflops: 15.7
  memory_gb_per_second: 900
  source: NVIDIA's peak rates, SXM2
  speeds:
    Azure 2018, TensorFlow with Horovod (msalvaris/BatchAIHorovodBenchmark):
      resnet101: {64: 201.6}
      resnet152: {64: 141.8}
      resnet50: {64: 335.7}
    MXNet 1.9.1, perf.md:
      alexnet: {16: 1629.52, 64: 2687.89, 256: 2994.32}
      inceptionv3: {2: 40.11, 8: 118.43, 32: 214.48}
      resnet50: {2: 65.01, 8: 174.81, 32: 298.51}

A100:
  tflops: 156
  memory_gb_per_second: 1555
  source: NVIDIA's peak rates, 40 GB, in TF32

H100:
  tflops: 494.7
  memory_gb_per_second: 3352
  source: NVIDIA's peak rates, SXM, in TF32

H200:
  speeds:
    scalestudy's own cells, PyTorch 2.11:
      alexnet: {64: 14302, 256: 19236, 512: 20745}
      inceptionv3: {32: 750, 128: 1143}
      resnet50: {32: 1764, 128: 2126}
      resnet152: {32: 798}
