"""MXNet's contexts, and what is known about the devices behind them."""

import ctypes
from typing import Any

import mxnet as mx

from scalestudy.core.errors import StudyError


def open_contexts(device: str, numbers: list[int]) -> list[Any]:
    """The contexts of the devices that have those numbers on this node."""
    if device == "cpu":
        return [mx.cpu(number) for number in range(len(numbers))]
    if not mx.runtime.Features().is_enabled("CUDA"):
        raise StudyError("hardware.device is gpu, but this build of MXNet has no CUDA; check `engines.mxnet.python`")
    visible = mx.context.num_gpus()
    if max(numbers) >= visible:
        raise StudyError(
            f"hardware.device is gpu and the cell needs GPU number {max(numbers)}, but CUDA sees {visible} GPUs; "
            "check `nvidia-smi` and CUDA_VISIBLE_DEVICES"
        )
    return [mx.gpu(number) for number in numbers]


def address_of(array: Any) -> int:
    """Where the array's memory starts. Ask anew each time: this call also undoes oneDNN's blocked layout."""
    address = ctypes.c_void_p()
    mx.base.check_call(mx.base._LIB.MXNDArrayGetData(array.handle, ctypes.byref(address)))
    return address.value or 0


def describe_gpus(contexts: list[Any]) -> dict[str, Any]:
    gpus = [context.device_id for context in contexts if context.device_type == "gpu"]
    if not gpus:
        return {}
    # MXNet's pool keeps what it has once allocated, so the memory in use at the end is the peak.
    used = [total - free for free, total in map(mx.context.gpu_memory_info, gpus)]
    return {"device_model": " + ".join(sorted({_gpu_name(gpu) for gpu in gpus})), "peak_device_bytes": max(used)}


def _gpu_name(number: int) -> str:
    """The driver is asked, since it numbers the devices as MXNet does, and nvidia-smi does not."""
    cuda = ctypes.CDLL("libcuda.so.1")
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    code = cuda.cuDeviceGet(ctypes.byref(device), number) or cuda.cuDeviceGetName(name, len(name), device)
    if code:
        raise StudyError(f"CUDA could not name GPU {number} (error {code})")
    return name.value.decode()


def is_out_of_memory(error: BaseException) -> bool:
    """Whether a GPU was full. MXNet has one exception type for all faults, so only the text tells."""
    text = str(error).lower()
    return isinstance(error, mx.MXNetError) and "cuda" in text and "out of memory" in text
