"""What a process says of itself: its place among the ranks, its model's size, and its memory."""

from __future__ import annotations

import os
import resource
import sys
from collections.abc import Iterable, Sequence
from typing import Any


def is_distributed(torch: Any) -> bool:
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())


def place(torch: Any) -> dict[str, Any]:
    if not is_distributed(torch):
        return {"rank": 0, "world_size": 1}
    return {"rank": torch.distributed.get_rank(), "world_size": torch.distributed.get_world_size()}


def parameters(modules: Sequence[Any], optimizer: Any) -> int:
    """The whole model's, also where this rank holds a shard. A module that is never seen is known to its optimiser."""
    # The first FSDP keeps a unit's weights in one flat tensor, of which the modules show only this rank's part.
    handles: list[Any] = [vars(module).get("_handle") for module in modules]
    flat_weights = {id(handle): handle.flat_param for handle in handles if hasattr(handle, "flat_param")}
    in_flat_weights: int = sum(sum(flat._numels) for flat in flat_weights.values())
    in_modules = _count(weight for module in modules for weight in module.parameters(recurse=False))
    in_optimizer = _count(weight for group in optimizer.param_groups for weight in group["params"])
    return max(in_flat_weights + in_modules, in_optimizer)


def _count(weights: Iterable[Any]) -> int:
    count = 0
    for weight in {id(weight): weight for weight in weights}.values():
        if not (getattr(weight, "_fsdp_flattened", False) or getattr(weight, "_is_flat_param", False)):
            count += getattr(weight, "ds_numel", None) or weight.numel()  # The first is DeepSpeed's.
    return count


def replicas(modules: Iterable[Any]) -> int | None:
    """The ranks among which a wrapper of the model shares out the data. None without a wrapper that is known."""
    for module in modules:
        kinds = {kind.__name__ for kind in type(module).__mro__}
        if "DistributedDataParallel" in kinds:
            return int(module.process_group.size())
        if "FullyShardedDataParallel" in kinds:
            between_nodes = vars(module).get("_inter_node_pg")
            return int(module.process_group.size() * (between_nodes.size() if between_nodes else 1))
        if "DeepSpeedEngine" in kinds:
            return int(module.dp_world_size)
        if "FSDPModule" in kinds:
            state = module._get_fsdp_state()
            for group in getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]:
                if group is not None:
                    return int(group.mesh_info.mesh.size())
    return None


def has_time_first(modules: Iterable[Any]) -> bool:
    """PyTorch's recurrent and attention layers take the sequence before the batch, unless they are told otherwise."""
    return any(vars(module).get("batch_first") is False for module in modules)


def memory(torch: Any) -> dict[str, Any]:
    """The peaks since the start. To reset them would change what the program itself reads."""
    figures: dict[str, Any] = {"peak_host_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024}
    if torch.cuda.is_initialized():
        peaks = [torch.cuda.max_memory_allocated(number) for number in range(torch.cuda.device_count())]
        figures["peak_device_bytes"] = max(peaks)
        figures["gpus"] = [gpu_name(number) for number, peak in enumerate(peaks) if peak]
    return figures


def gpu_name(number: int) -> str:
    """As CUDA_VISIBLE_DEVICES has it."""
    names = [name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name]
    return names[number] if number < len(names) else str(number)


def libraries(torch: Any) -> dict[str, str]:
    """The version of NCCL, if the program's ranks use it."""
    if is_distributed(torch) and torch.cuda.is_initialized() and "nccl" in torch.distributed.get_backend_config():
        return {"nccl": ".".join(map(str, torch.cuda.nccl.version()))}
    return {}


def compiled_graphs() -> int:
    module = sys.modules.get("torch._dynamo.utils")
    statistics = module.counters.get("stats") if module else None
    return statistics.get("unique_graphs", 0) if statistics else 0
