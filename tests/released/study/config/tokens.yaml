# A command that counts tokens. It ran under two labels, `local` and `slower`, for `scalestudy compare`.
name: tokens

experiments:
  speed:
    measure: throughput
    engine: command
    command: python3 program.py devices={devices} seed={seed} steps={steps} output_dir={output_dir} width=16
    code: [program.py]
    metrics: 'step \d+: (?P<samples_per_second>[0-9.]+) a second'
    metrics_scope: device
    unit: tokens
    batch: 8
    steps: 5
