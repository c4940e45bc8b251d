"""Finds what a program died of, in the last lines that it printed.

A full GPU is a result, which is never run again. It therefore counts only if nothing shows that the program went on.
"""

import errno
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{pattern})" for pattern in patterns))


_FULL_GPU = _any_of(
    r"(?i:\b(CUDA|HIP|XPU|GPU)\b( runtime| driver)?( error| failure)?[ :'(\d)]*out of memory)",
    r"(CUDA|HIP)_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|hipErrorOutOfMemory|hipErrorMemoryAllocation",
    r"(torch|cuda|c10)\S*OutOfMemoryError",
    r"Failed to CUDA calloc",  # NCCL
    r"(CU|HIP)(BLAS|DNN|SOLVER|SPARSE)_STATUS_ALLOC_FAILED|CUFFT_ALLOC_FAILED|miopenStatusAllocFailed",
    r"CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    # TensorFlow and XLA have this status for a full disk and for a service's quota too.
    r"(RESOURCE_EXHAUSTED|Resource ?[Ee]xhausted)(?!.*(?i:quota|space left|open files|larger than max|host memory))",
    r"OOM when allocating tensor(?!.*device:CPU)",
    r"cudaMalloc (retry )?failed|(CUDA|cuda\w+).{0,80}: out of memory",  # MXNet
)
_RECOVERY = re.compile(
    r"(?i)\b(retrying|will retry|trying again|skipping|skipped|recover(ed|ing)|falling back|reducing|halving|"
    r"not a failure)\b"
)
# What ranks and launchers put before a line.
_PREFIX = re.compile(r"^(\[\w+\d\]: ?)+")
_EXCEPTION = _any_of(
    r"^[A-Za-z_][\w.]*(Error|Exception)(:|$)",
    r"^(Error|Exception|KeyboardInterrupt)(:|$)",
    r"^\s*what\(\):",
)
_FULL_HOST = _any_of(
    r"MemoryError\b|std::bad_alloc",
    r"DefaultCPUAllocator: (can't allocate|not enough) memory",  # PyTorch
    r"Failed to allocate CPU Memory",  # MXNet
)
_OTHER_TROUBLE = _any_of(
    *(os.strerror(number) for number in (errno.EDQUOT, errno.ENOSPC, errno.EACCES, errno.ENOENT, errno.EIO)),
    r"(?i:disk quota|segmentation fault|bus error)|command not found|Signal (9|11) ",
)
# Errors that only follow from another rank's.
_LOST_PEER = _any_of(
    r"Connection (closed|reset) by (remote )?peer|Broken pipe|remote process exit",
    r"DistNetworkError|ncclRemoteError|collective operation timeout|Failed to recv",
)
# Errors that only pass on another: a launcher's, and NCCL's, whose cause is on a line of its own.
_PASSED_ON = _any_of(
    r"ChildFailedError|CalledProcessError|SignalException|Process(Raised|Exited)Exception",
    r"NCCL [Ee]rror|nccl\w+Error",
)
_DIRECT_CAUSE = "The above exception was the direct cause"
_PROGRESS = re.compile(r"(?i)^(?!\s).*\b(step|epoch|iter|iteration|loss|speed|throughput)\b[ :=\[]+\d")
_BAR = re.compile(r"\d%\||\[\d+:\d\d")  # A bar draws itself once more as its program ends.
# What libraries and launchers print as a program goes down.
_AFTERMATH = _any_of(
    r"^\s|^\W*$|^Traceback|^frame #|^Exception raised from|^terminate called|^Stack trace|^Last error|^Hint:",
    r"^\[?[EWI]\d{3,4} |^\[\d{4}-\d\d-\d\d .*launch\.py|^(srun|slurmstepd|wandb):|NCCL (INFO|WARN)",
    r"kernel errors might be|^For debugging|^Compile with|^Search for|Aborted|conda\.cli",
    r" FAILED$|^Failures:|^Root Cause|^\[\d+\]:",
)


@dataclass(frozen=True)
class LastError:
    line: str = ""  # Empty if the program's output names no error, or went on after it.
    is_full_gpu: bool = False
    is_lost_peer: bool = False
    # An exception that was raised stands until the program is seen to go on. A mere message must be its last word.
    was_raised: bool = False


def names_a_full_gpu(text: str) -> bool:
    return bool(_FULL_GPU.search(text))


def names_a_lack_of_memory(text: str) -> bool:
    """Whether the text says that a GPU or the host ran out of memory."""
    return names_a_full_gpu(text) or bool(_FULL_HOST.search(text))


def last_error(lines: Iterable[str]) -> LastError:
    error = LastError()
    is_wrapped = False  # Whether the next exception is raised `from` the last.
    for printed in lines:
        line = _PREFIX.sub("", printed[:2000])
        is_exception = bool(_EXCEPTION.search(line))
        is_source_code = line.startswith("    ") and not is_exception and "OOM when" not in line
        if is_source_code:
            continue
        if _FULL_GPU.search(line) and not _RECOVERY.search(line):
            error = LastError(line.strip(), is_full_gpu=True, was_raised=is_exception or error.was_raised)
        elif line.startswith(_DIRECT_CAUSE):
            is_wrapped = error.is_full_gpu
        elif _LOST_PEER.search(line):
            error = error if error.line else LastError(line.strip(), is_lost_peer=True, was_raised=True)
        elif _PASSED_ON.search(line) or (is_exception and is_wrapped):
            is_wrapped = False
        elif is_exception or (_OTHER_TROUBLE.search(line) and _can_be_the_cause(line, error)):
            error = LastError(line.strip(), was_raised=is_exception)
        elif _shows_work(line, error):
            error = LastError()
    return error


def _can_be_the_cause(line: str, error: LastError) -> bool:
    """A launcher's report of a signal says less than an error before it, and may be of a rank that it ended."""
    return not (error.line and _AFTERMATH.search(line))


def _shows_work(line: str, error: LastError) -> bool:
    """Whether the line shows that the program went on after the error."""
    if _BAR.search(line):
        return False
    return bool(_PROGRESS.search(line)) or not (error.was_raised or _AFTERMATH.search(line))
