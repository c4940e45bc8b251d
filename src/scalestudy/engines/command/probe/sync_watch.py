"""Follows what a rank sends, and when its computing waits for that, from what `sync_patches.py` tells it.

On a GPU no call makes the host wait. What counts there is the time that the stream which computes stands still: in a
collective that runs on it, or until a collective on another stream has ended.
"""

from __future__ import annotations

import math
import sys
import threading
import weakref
from collections.abc import Sequence
from typing import Any

from .clocks import HostClock
from .sent_bytes import ALL_REDUCE, Rule, sent_bytes, size_bytes
from .step import Syncs


class SyncWatch:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._clock = HostClock()
        self._syncs: Syncs | None = None  # Those of the step under way. None in the first, and without other ranks.
        self._training_thread = 0
        self._compute_stream: Any = None
        self._collective_streams: set[Any] = set()
        self._is_waiting = False
        self._backward_depth = 0
        self._wrappers: weakref.WeakKeyDictionary[Any, float | None] = weakref.WeakKeyDictionary()
        self.why_unseen = ""  # Once some waits have been out of sight, no step's are trusted.
        self.sends_to_peers = False

    def begin_step(self, clock: HostClock) -> Syncs:
        """Call in the thread that trains."""
        self._clock, self._compute_stream, self._training_thread = clock, clock.stream(), threading.get_ident()
        self._syncs = Syncs()
        if "horovod.torch" in sys.modules:
            self.lose_sight("it uses Horovod")
        return self._syncs

    @property
    def is_listening(self) -> bool:
        return self._syncs is not None

    def lose_sight(self, why: str) -> None:
        self.why_unseen = self.why_unseen or why

    def collective_called(self, rule: Rule, arguments: Sequence[Any], group: Any, is_to_peer: bool = False) -> None:
        if self._syncs is None:
            return
        if isinstance(group, str):
            group = self._torch._C._distributed_c10d._resolve_process_group(group)
        self._syncs.sent_bytes += sent_bytes(rule, arguments, group.size()) if hasattr(group, "size") else math.nan
        self.sends_to_peers |= is_to_peer
        self._is_on_compute_stream()

    def _is_on_compute_stream(self) -> bool:
        """Any other stream is noted as one that carries collectives."""
        if not self._clock.is_usable():
            self.lose_sight("its collectives are in a CUDA graph")
            return False
        stream = self._clock.stream()
        if stream != self._compute_stream:
            self._collective_streams.add(stream)
        return bool(stream == self._compute_stream)

    def wait_begun(self) -> Any:
        """Its mark, for `wait_ended`. None if computing does not wait, or if that wait is being timed already."""
        if self._syncs is None or self._is_waiting or not self._is_training() or not self._is_on_compute_stream():
            return None
        self._is_waiting = True
        return self._clock.mark()

    def wait_ended(self, start: Any) -> None:
        self._is_waiting = False
        if self._syncs is not None:
            self._syncs.waits.append((start, self._clock.mark()))

    def _is_training(self) -> bool:
        """A GPU's backward pass runs in a thread of its own."""
        is_backward_on_gpu = self._backward_depth > 0 and self._compute_stream is not None
        return is_backward_on_gpu or threading.get_ident() == self._training_thread

    def event_recorded(self, event: Any, stream: Any) -> None:
        if self._collective_streams:
            stream = self._clock.stream() if stream is None else stream
            event.scalestudy_follows_collective = stream in self._collective_streams

    def event_wait_begun(self, event: Any, stream: Any) -> Any:
        """FSDP makes streams wait for events. So does a loader that copies ahead, which is no wait for the others."""
        if not getattr(event, "scalestudy_follows_collective", False):
            return None
        is_of_computing = (self._clock.stream() if stream is None else stream) == self._compute_stream
        return self.wait_begun() if is_of_computing and self._clock.stream() == self._compute_stream else None

    def wrapper_made(self, wrapper: Any) -> None:
        """`wrapper` is a DistributedDataParallel, which sends and waits in C++."""
        self._wrappers[wrapper] = None

    def backward_begun(self) -> bool:
        """Return whether a DistributedDataParallel may end the pass with a wait."""
        self._backward_depth += 1
        if self._syncs is None or not self._wrappers:
            return False
        if self._backward_depth == 1:
            self._syncs.sent_bytes += self._gradient_bytes()
        if getattr(sys.modules.get("torch._dynamo.compiled_autograd"), "compiled_autograd_enabled", False):
            self.lose_sight("its backward pass is compiled")
        return not self.why_unseen

    def backward_ended(self) -> None:
        self._backward_depth -= 1

    def _gradient_bytes(self) -> float:
        if len(self._wrappers) > 1:  # Nothing tells which of them this pass goes through.
            return math.nan
        ((wrapper, known_bytes),) = self._wrappers.items()
        if known_bytes is None:
            known_bytes = self._wrappers[wrapper] = _bytes_of_a_sync(wrapper)
        return known_bytes if wrapper.require_forward_param_sync else 0.0  # A forward pass under `no_sync` clears that.


def _bytes_of_a_sync(wrapper: Any) -> float:
    if getattr(wrapper, "_comm_hooks", None) or getattr(wrapper, "_use_python_reducer", False):
        return 0.0  # These call the collectives from Python, where they are counted.
    if wrapper._get_ddp_logging_data().get("comm_hook"):
        return math.nan
    if any(vars(module).get("sparse") is True for module in wrapper.modules()):  # An embedding sends only some rows.
        return math.nan
    weights = [weight for weight in wrapper._module_parameters if weight.requires_grad]
    return ALL_REDUCE.times(wrapper.process_group.size()) * size_bytes(weights)
