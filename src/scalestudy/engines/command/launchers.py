"""Has a launcher in a command start its ranks on exactly the cell's devices and nodes.

In the command's own words, its flags of placement are replaced. Inside a shell script they can only be checked.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from scalestudy.core.cell import Cell
from scalestudy.core.errors import StudyError
from scalestudy.core.visible_gpus import VISIBILITY_VARIABLES
from scalestudy.engines.command import placeholders
from scalestudy.engines.command.launcher_calls import Call, Launcher, calls_in

_PLACEMENT_FLAGS = {
    Launcher.TORCHRUN: (
        *("nnodes", "nproc_per_node", "node_rank", "master_addr", "master_port", "local_addr", "standalone"),
        *("rdzv_backend", "rdzv_endpoint", "rdzv_id"),
    ),
    Launcher.ACCELERATE: (
        *("num_processes", "num_machines", "machine_rank", "main_process_ip", "main_process_port", "rdzv_backend"),
        *("gpu_ids", "multi_gpu", "cpu", "mpirun_hostfile", "deepspeed_hostfile", "deepspeed_multinode_launcher"),
        *("deepspeed_inclusion_filter", "deepspeed_exclusion_filter"),
    ),
    Launcher.DEEPSPEED: (
        *("H", "hostfile", "i", "include", "e", "exclude", "num_nodes", "num_gpus", "num_accelerators", "node_rank"),
        *("master_addr", "master_port", "launcher", "launcher_args", "no_ssh", "no_ssh_check", "force_multi"),
        *("bind_cores_to_rank", "bind_core_list"),
    ),
}
# The modes in which accelerate starts several ranks, besides `multi_gpu`: as flags, and in its config file.
_ACCELERATE_MODES = {"use_deepspeed": "DEEPSPEED", "use_fsdp": "FSDP", "use_megatron_lm": "MEGATRON_LM"}
_NO_GPU = 1000  # deepspeed shows its ranks the GPUs with their slots' numbers, and no GPU has this one.


@dataclass(frozen=True, kw_only=True)
class Node:
    """Where one launcher runs."""

    rank: int
    master_addr: str
    master_port: str
    gpus: Sequence[str]  # As CUDA_VISIBLE_DEVICES names them.
    hostfile: Path  # Where one may be written.


def launcher_calls(words: Sequence[str], workdir: str, variables: Mapping[str, str]) -> list[Call]:
    return list(calls_in(list(words), Path(workdir).expanduser(), variables))


def starts_a_node_s_ranks(calls: Sequence[Call]) -> bool:
    """Whether the command has a launcher, such as torchrun, that starts all the ranks of one node."""
    return any(call.launcher.starts_one_node for call in calls)


def uses_deepspeed(call: Call, cell: Cell) -> bool:
    if call.launcher is Launcher.ACCELERATE:
        return _accelerate_mode(call, cell) == "DEEPSPEED"
    return call.launcher is Launcher.DEEPSPEED


def placed_words(call: Call, cell: Cell, node: Node) -> list[str]:
    """The command with the cell's placement in place of its own."""
    before = [word for word in call.before if word.partition("=")[0] not in VISIBILITY_VARIABLES]
    kept = [flag for flag in call.flags if not call.is_named(flag, _PLACEMENT_FLAGS[call.launcher])]
    if call.launcher is Launcher.TORCHRUN:
        placement = [f"--{name}={value}" for name, value in torchrun_settings(cell, node).items()]
    elif call.launcher is Launcher.ACCELERATE:
        placement = _accelerate_flags(call, cell, node)
    else:
        placement = _deepspeed_flags(cell, node)
    return [*before, *placement, *(word for flag in kept for word in flag.words), *call.program]


def torchrun_settings(cell: Cell, node: Node) -> dict[str, str]:
    return {
        "nnodes": str(len(cell.layout)),
        "nproc_per_node": str(cell.layout[node.rank]),
        "node_rank": str(node.rank),
        "master_addr": node.master_addr,
        "master_port": node.master_port,
    }


def _accelerate_flags(call: Call, cell: Cell, node: Node) -> list[str]:
    """Flags win over its config file. Without a mode it starts one process, whatever `num_processes` says."""
    flags = [f"--num_processes={cell.devices}", f"--num_machines={len(cell.layout)}", f"--machine_rank={node.rank}"]
    flags += [f"--main_process_ip={node.master_addr}", f"--main_process_port={node.master_port}"]
    flags += ["--rdzv_backend=static", "--gpu_ids=all"]
    mode = _accelerate_mode(call, cell)
    if mode == "DEEPSPEED":
        flags.append("--deepspeed_multinode_launcher=standard")  # The others use ssh.
    elif mode not in _ACCELERATE_MODES.values() and cell.devices > 1:
        flags.append("--multi_gpu")  # It only has torchrun start the ranks, which works on CPUs too.
    elif mode == "NO" and cell.device == "cpu" and call.flag("cpu"):
        flags.append("--cpu")
    return flags


def _accelerate_mode(call: Call, cell: Cell) -> str:
    """As a config file's `distributed_type` would name it."""
    for name, mode in (_ACCELERATE_MODES | {"multi_gpu": "MULTI_GPU", "cpu": "NO"}).items():
        if call.flag(name):
            return mode
    return str(_accelerate_config(call, cell).get("distributed_type", "NO")).upper()


def _accelerate_config(call: Call, cell: Cell) -> dict[str, object]:
    """The file that the command names, or else the user's default one. It is empty if there is none here."""
    variables = os.environ | placeholders.variables_of(cell, placeholders.values_of(cell))
    home = variables.get("HF_HOME") or f"{variables.get('XDG_CACHE_HOME', '~/.cache')}/huggingface"
    named = call.flag("config_file")
    path = Path(named.value if named else f"{home}/accelerate/default_config.yaml").expanduser()
    try:
        config = yaml.safe_load((Path(cell.workdir).expanduser() / path).read_bytes())
    except OSError:
        return {}
    except yaml.YAMLError as error:
        raise StudyError(f"accelerate's config {path} is not YAML: {error}") from error
    return config if isinstance(config, dict) else {}


def _deepspeed_flags(cell: Cell, node: Node) -> list[str]:
    """With `--num_gpus` it would take the machine's first GPUs, not the cell's. Its hosts' names are only labels."""
    if not all(gpu.isdecimal() for gpu in node.gpus):
        raise StudyError(
            "deepspeed takes GPUs only by number, and CUDA_VISIBLE_DEVICES names them otherwise; use torchrun"
        )
    # Of the other nodes only the count matters.
    slots = [list(range(_NO_GPU, _NO_GPU + count)) for count in cell.layout]
    if node.gpus:
        slots[node.rank] = [int(gpu) for gpu in node.gpus]
    node.hostfile.write_text("".join(f"node{rank} slots={max(gpus) + 1}\n" for rank, gpus in enumerate(slots)))
    included = "@".join(f"node{rank}:{','.join(map(str, gpus))}" for rank, gpus in enumerate(slots))
    flags = [f"--hostfile={node.hostfile}", f"--include={included}"]
    flags += [f"--master_addr={node.master_addr}", f"--master_port={node.master_port}"]
    return [*flags, "--no_ssh", f"--node_rank={node.rank}"] if len(slots) > 1 else [*flags, "--no_ssh_check"]


def check_launchers(cell: Cell) -> None:
    """Raise if the cell's command has a launcher that would not run on exactly its devices."""
    for node, count in enumerate(cell.layout):
        if node and count == cell.layout[node - 1]:
            continue
        values = placeholders.values_of(cell) | {"devices_per_node": str(count)}
        words = placeholders.filled(cell.command, values)
        calls = launcher_calls(words, cell.workdir, placeholders.variables_of(cell, values))
        problems = [next(_problems(call, cell, count), "") for call in calls]
        # A script may choose among its calls. The ranks check their number again when they start.
        if calls and all(problems):
            raise StudyError(problems[0])


def _problems(call: Call, cell: Cell, count: int) -> Iterator[str]:
    """`count` is the number of devices on the node."""
    if call.launcher is Launcher.ACCELERATE:
        if len(set(cell.layout)) > 1:
            layout = "+".join(map(str, cell.layout))
            yield f"accelerate needs equally many devices on each node, not {layout}; change `devices`, or use torchrun"
        if cell.device == "gpu" and _accelerate_config(call, cell).get("use_cpu"):
            yield "accelerate's config has `use_cpu: true`, but the study is of GPUs; give it another `--config_file`"
    if not call.launcher.starts_one_node:
        yield from _problems_across_nodes(call, cell)
    elif call.inside:
        for fault, fix in _faults_in_script(call, cell, count):
            yield (
                f"{call.launcher} in {call.inside} {fault}, but a cell has {_size(cell)}, and flags cannot be replaced "
                f"there; {fix}, or put the {call.launcher} line itself in `command`"
            )


def _size(cell: Cell) -> str:
    devices = f"{cell.devices} devices" if cell.devices > 1 else "1 device"
    return f"{devices} on {len(cell.layout)} nodes" if len(cell.layout) > 1 else devices


def _problems_across_nodes(call: Call, cell: Cell) -> Iterator[str]:
    """Such a launcher is left as it is, where the command is started only once."""
    name = Path(call.before[-1]).name + (f" in {call.inside}" if call.inside else "")
    if len(cell.worker_devices) > 1:
        unit = "node" if cell.worker_per_node else "device"
        problem = f"{name} would start a whole job for each {unit}; remove it, since scalestudy starts the processes"
        has_other_way = call.launcher is Launcher.MPIRUN and len(cell.layout) == 1
        yield f"{problem}, or set `processes: per_node` and give it `-np {{devices}}`" if has_other_way else problem
    own_flags = re.split(r"python|\.py\b", " ".join(call.program))[0]
    count = re.search(r"(?:^| )(?:-n|-np|--np|--ntasks|--num-proc)[ =]?(\d+)", own_flags)
    if count and int(count[1]) not in (1, cell.devices):
        yield f"{name} starts {count[1]} processes, but a cell has {_size(cell)}; write `{{devices}}` for that number"


def _faults_in_script(call: Call, cell: Cell, count: int) -> Iterator[tuple[str, str]]:
    """What is certain to be wrong, each with its fix."""
    nodes = len(cell.layout)
    sizes = {
        "nproc_per_node": (count, "devices_per_node"),
        "num_gpus": (count, "devices_per_node"),
        "num_accelerators": (count, "devices_per_node"),
        "num_processes": (cell.devices, "devices"),
        **dict.fromkeys(("nnodes", "num_nodes", "num_machines"), (nodes, "nodes")),
    }
    for name, (size, placeholder) in sizes.items():
        flag = call.flag(name) if name in _PLACEMENT_FLAGS[call.launcher] else None
        counts_cores = flag and flag.value in ("auto", "cpu", "gpu") and (cell.device == "cpu" or flag.value == "cpu")
        if flag and (counts_cores or (flag.value.isdecimal() and int(flag.value) != size)):
            fix = f"hand it {{{placeholder}}} as an argument or in `env`"
            yield (
                f"has `{' '.join(flag.words)}`",
                f"remove that flag, {fix}" if call.launcher is Launcher.TORCHRUN else fix,
            )
    if nodes > 1:
        for name in ("standalone", "node_rank", "machine_rank", "master_addr", "main_process_ip", "rdzv_endpoint"):
            flag = call.flag(name)
            if flag and not {"$", "{"} & set(flag.value):
                yield f"has `{' '.join(flag.words)}`", "have it use $NODE_RANK, $MASTER_ADDR and $MASTER_PORT"
    if "$" not in call.program[0]:  # Otherwise that word may hold more flags.
        yield from _missing_flags(call, cell)


def _missing_flags(call: Call, cell: Cell) -> Iterator[tuple[str, str]]:
    """torchrun needs none, since it takes its defaults from variables."""
    has_several_nodes, has_gpus = len(cell.layout) > 1, cell.device == "gpu"
    if call.launcher is Launcher.DEEPSPEED:
        if flag := call.flag("i", "include", "e", "exclude"):
            yield f"has `{' '.join(flag.words)}`", "remove that flag"
        if has_several_nodes and not call.flag("no_ssh"):
            yield "would reach other nodes by ssh", "give it a hostfile, `--no_ssh` and `--node_rank $NODE_RANK`"
        if not has_gpus and cell.devices > 1 and not call.flag("num_gpus", "num_accelerators"):
            yield "has no `--num_gpus`", "hand it {devices_per_node} for that"
    elif call.launcher is Launcher.ACCELERATE:
        config = _accelerate_config(call, cell)
        counts_gpus = has_gpus and not config and not call.flag("cpu")
        processes = config.get("num_processes", cell.layout[0] if counts_gpus else 1)
        if not call.flag("num_processes") and processes != cell.devices:
            yield "has no `--num_processes`", "hand it {devices} for that"
        if cell.devices > 1 and not counts_gpus and _accelerate_mode(call, cell) in ("NO", "FALSE", "MULTI_CPU"):
            yield "would start one process", "give it `--multi_gpu`"
        if has_several_nodes and not call.flag("machine_rank"):
            yield "has no `--machine_rank`", "have it use $NODE_RANK, $MASTER_ADDR and $MASTER_PORT"
