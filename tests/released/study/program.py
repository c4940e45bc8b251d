"""Stands in for a training program. It prints made-up figures, and keeps what it was told in its {output_dir}."""

import json
import os
import sys
import time
from pathlib import Path

VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "NODE_RANK", "MASTER_ADDR", "MASTER_PORT")

told = dict(word.split("=", 1) for word in sys.argv[1:]) | {name: os.environ[name] for name in VARIABLES}
Path(told["output_dir"], f"told-{told['RANK']}.json").write_text(json.dumps(told))

devices, seed = int(told["devices"]), int(told["seed"])
speed = 64_000 / int(told["width"]) * devices**0.9 * (1 + seed / 100) / float(os.environ.get("SLOWDOWN", "1"))
print("training starts", flush=True)
for step in range(1, int(told.get("steps", 0)) + 1):
    print(f"step {step}: {speed:.2f} a second")
for epoch in range(1, int(told.get("epochs", 0)) + 1):
    time.sleep(0.1)  # The time to target is that at which the lines come.
    print(f"step {100 * epoch // devices}: {speed:.2f} a second")
    print(f"epoch {epoch}: accuracy {100 - 40 / epoch - seed:.1f}%, loss {1 / epoch:.3f}", flush=True)
if "epochs" in told:
    print(f"test: accuracy {90 - devices / 10 - seed / 20:.2f}%, loss 0.3")
