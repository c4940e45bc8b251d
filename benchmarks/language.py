"""Times language cells beside plain scripts of the same layout: with the same decoder, and with transformers' model."""

import json
import sys
import uuid
from pathlib import Path

from rounds import interleaved, judged, main
from training import ours, slowest_of_ranks

from scalestudy.config.load import validate
from scalestudy.launch.environments import Environment
from scalestudy.plan.state import Plan
from scalestudy.store.root import STORE_HERE

PEER = Path(__file__).resolve().with_name("plain_language.py")
SIZES = {"vocab_size": 8192, "hidden_size": 512, "num_hidden_layers": 4, "num_attention_heads": 8}
CONFIGS = {
    "llama.json": SIZES | {"model_type": "llama", "num_key_value_heads": 2, "intermediate_size": 1408},
    "gpt2.json": SIZES | {"model_type": "gpt2", "embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0},
}
CONFIGS["heavy.json"] = CONFIGS["llama.json"] | {"hidden_size": 768, "intermediate_size": 2048, "num_hidden_layers": 40}
CONFIGS["heavy.json"]["vocab_size"] = 1024
HEAVY = {"model": "heavy.json", "sequence_length": 32, "batch": 1, "steps": 3, "devices": 4}  # It needs 18 GB.
LLAMA = {"model": "llama.json", "sequence_length": 256, "batch": 4, "steps": 4}
CASES = {
    "tiny": {"model": "llama-tiny", "batch": 8, "steps": 80, "untimed_steps": 10, "devices": 1},
    "one-device": LLAMA | {"devices": 1},
    "allreduce": LLAMA | {"devices": 2},
    "fsdp": LLAMA | {"devices": 2, "sync": "fsdp"},
    "tensor": LLAMA | {"devices": 2, "tensor_parallel": 2, "steps": 6},
    "gpt2-fsdp": LLAMA | {"model": "gpt2.json", "devices": 2, "sync": "fsdp"},
}
TARGETS = {"decoder": 0.98, "transformers": 1.0}
TITLES = {"decoder": "a bare script", "transformers": "transformers' model"}


def planned(keys, **top):
    for name, values in CONFIGS.items():
        Path(name).write_text(json.dumps(values))
    experiment = {"measure": "throughput", "engine": "torch", "optimizer": "adamw", "clip_norm": 1.0, "repeats": 1}
    experiment |= {"untimed_steps": 2, "baseline_devices": keys["devices"]} | keys
    plan = Plan(validate({"name": "bench", "experiments": {"bench": experiment}, **top}))
    plan.freeze()
    return plan.entries[0].cell


def peer(cell, model):
    command = [PEER, json.dumps(cell.to_json()), Path(uuid.uuid4().hex).absolute(), model]
    return slowest_of_ranks(cell, Environment("trainers").ensure(), command, {})


def compare_memory():
    """The whole process of the fullest rank, with PyTorch itself. Memory hardly varies, so one round is enough."""
    peaks = {}
    for sync in ("allreduce", "fsdp"):
        cell = planned(HEAVY | {"sync": sync}, hardware={"oversubscribe": True})
        ours(cell)
        workers = STORE_HERE.cell(cell.name).result.outcome["workers"]
        peaks[sync] = max(worker["peak_host_bytes"] for worker in workers) / 2**30
    share = peaks["fsdp"] / peaks["allreduce"]
    print(
        f"memory: a rank of 4 peaks at {peaks['fsdp']:.2f} GiB under fsdp, and {peaks['allreduce']:.2f} GiB under "
        f"allreduce: {share:.0%}; the target of under 45% is {'met' if share < 0.45 else 'MISSED'}"
    )
    return share < 0.45


def compare(case, rounds):
    if case == "memory":
        return compare_memory()
    cell = planned(CASES[case])
    names = ["decoder", "ours", "transformers"]
    speeds = interleaved(names, lambda name: ours(cell) if name == "ours" else peer(cell, name), rounds)
    met = [judged(f"{case}, against {TITLES[name]}", speeds["ours"], speeds[name], TARGETS[name]) for name in TARGETS]
    return all(met)


if __name__ == "__main__":
    sys.exit(main(__doc__, [*CASES, "memory"], compare))
