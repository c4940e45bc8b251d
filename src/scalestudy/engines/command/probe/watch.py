"""Follows one process's training, from what `patches.py` tells it, and writes down its steps."""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import Any

from . import connections, facts, inputs
from .checkup import profiling
from .checkup.of_program import ProgramCheckup
from .checkup.profiled_steps import ProfiledSteps
from .clocks import HostClock, clock_for
from .ending import Ending
from .first_step import FirstStep
from .gpu_memory import GpuMemory
from .journal import Journal
from .loaders import Loaders
from .models import Model, Models
from .step import CHECKPOINT, COLUMNS, COMPILATION, EVALUATION, EXAMINED, IN_TRAINING_MODE, OTHER_MODEL, Pass, Step
from .sync_watch import SyncWatch

_WRITE_SECONDS = 0.25  # A program that is killed, or leaves by `os._exit`, loses this much.
_RECENT_STEPS = 10


class Watch:
    def __init__(self, torch: Any, journal: Journal, settings: Mapping[str, Any]) -> None:
        """`probed/site.py` writes the settings. Without a `window`, the program is left to end by itself."""
        window, profile, checkup = settings["window"], settings["profile"], settings["checkup"]
        self._torch = torch
        self._journal = journal
        self._ending = Ending(torch, **window) if window else None
        self._profiled = ProfiledSteps(torch, **profile) if profile else None
        self._checkup_settings = checkup
        self.syncs = SyncWatch(torch)
        self._loaders = Loaders(keeps_loader=bool(checkup and checkup["keeps_loader"]))
        self._device: Any = None  # It is known after the first step, as is the next.
        self._has_peers = False
        self._end_times: deque[float] = deque(maxlen=_RECENT_STEPS)
        self._is_stopped = False  # All is written down, and any further steps are the profiler's.
        self._has_ended = False
        self._data_loader = torch.utils.data.DataLoader
        self._models = Models()
        self._last_model: Model | None = None
        self._clock = HostClock()
        self._step = Step(self._clock, self._clock.mark())
        self._unwritten: deque[Step] = deque()
        self._written_time = 0.0
        self._first_batch: dict[str, Any] = {}
        self._optimizer_numbers: dict[int, int] = {}
        self._steps_by_optimizer: defaultdict[int, int] = defaultdict(int)
        self._steps = 0
        self._compiled_graphs = 0
        self._trained_functions: set[int] = set()
        self._first_step = FirstStep(torch) if settings["counts_flops"] else None  # None too after that step.
        self._is_training_call = False  # Of the latest call of a module.
        self._sample_shape: Any = None
        self._shapes_vary = False
        self._gpu_memory: GpuMemory | None = None

    def module_called(self, module: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        """Return whether the calls inside this one are of no interest."""
        step, model = self._step, self._last_model
        if model is None or model.module() is not module:
            model = self._models.of(module)
            if not model.has_weights:
                return False
            self._last_model = model
        self._is_training_call = False
        if self._is_no_work():
            return True
        is_in_training_mode = module.training
        may_learn = self._torch.is_grad_enabled() and (is_in_training_mode or not model.was_in_training_mode)
        if may_learn and (model.is_trained or self._models.begins_training(model, module)):
            model.was_in_training_mode, self._is_training_call = is_in_training_mode, True
            if step.work_start is None:
                step.begin_work()
            if step.first_model in (None, model) and self._add_pass(step.passes, arguments, keywords):
                step.first_model = model
        elif not self._models.shares_trained_parts(model):
            step.holds.add(OTHER_MODEL)
        elif step.work_start is None or not is_in_training_mode:  # Else it is a part whose activations are recomputed.
            step.holds.update((EVALUATION, IN_TRAINING_MODE) if is_in_training_mode else (EVALUATION,))
            step.forget_loading()
        return True

    def counting_forward(self, module: Any) -> Any:
        """A context for the call that `module_called` was just told of, or None if its FLOPs do not count."""
        if self._first_step is None or not self._is_training_call:
            return None
        if any(type(part).__name__ == "OptimizedModule" for part in module.modules()):
            self._first_step.give_way_to_compiler()
        return self._first_step.counting()

    def counting_backward(self) -> Any:
        return self._first_step and self._first_step.counting()

    def compiler_called(self) -> None:
        if self._first_step:
            self._first_step.give_way_to_compiler()

    def compiled_called(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        """A module that a compiled function calls is never seen, so the function's arguments stand for its batch."""
        if self._is_no_work():
            return
        if not self._torch.is_grad_enabled():
            if id(function) in self._trained_functions and self._step.work_start is None:
                self._step.holds.add(EVALUATION)
        elif not self._step.passes and self._add_pass(self._step.compiled_calls, arguments, keywords):
            self._trained_functions.add(id(function))
            self._step.begin_work()

    def _is_no_work(self) -> bool:
        """Whether a call repeats a forward pass during the backward one, or only traces the model."""
        core = self._torch._C
        is_traced = core._get_tracing_state() or getattr(self._torch.compiler, "_is_compiling_flag", False)
        return core._current_graph_task_id() != -1 or bool(is_traced) or not self._clock.is_usable()

    def _add_pass(self, passes: list[Pass], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> bool:
        batch = inputs.batch_in(self._torch, arguments[0]) if arguments else None  # As a rule it comes first.
        if batch is None:
            batch = inputs.batch_in(self._torch, (*arguments[1:], keywords))
        if batch is None or batch.grad_fn is not None:  # The second is what another module has made of the batch.
            return False
        passes.append((batch.shape, batch.dtype, self._step.backward_passes))
        if self._sample_shape is None:
            self._sample_shape = batch.shape[1:]
        elif not self._shapes_vary:
            self._shapes_vary = batch.shape[1:] != self._sample_shape
        if not self._steps and len(passes) == 1:
            self._first_batch = inputs.describe(self._torch, batch, keywords)
        return True

    def backward_called(self) -> None:
        if self._clock.is_usable():
            if self._step.work_start is None:
                self._step.begin_work()
            self._step.backward_passes += 1

    def gradients_cleared(self) -> None:
        self._step.discarded_passes = self._step.backward_passes

    def weights_gathered(self) -> None:
        self._step.holds.add(CHECKPOINT)

    def iterator_made(self, iterator: Any, loader: Any) -> None:
        self._loaders.iterator_made(iterator, loader)

    def wait_begun(self) -> Any:
        return self._clock.mark()

    def wait_ended(self, start: Any, loader: Any, loaded: Any) -> None:
        """`loaded` is a batch; or None at the loader's end; or its iterator, if `loader` is the DataLoader itself."""
        step = self._step
        if loaded is None and EVALUATION in step.holds:
            return
        step.waits.append((start, self._clock.mark()))
        if loaded is not None and not isinstance(loader, self._data_loader):
            step.loader_batch = inputs.samples_loaded(self._torch, loader, loaded)
            step.loaded_samples += step.loader_batch
            self._loaders.batch_loaded(loader)

    def optimizer_stepped(self, optimizer: Any) -> bool:
        """Return whether the program is to end now."""
        if not self._clock.is_usable():
            raise RuntimeError("the program captures whole steps as a CUDA graph, whose replays cannot be seen")
        step = self._step
        number = self._optimizer_numbers.setdefault(id(optimizer), len(self._optimizer_numbers))
        step.end, step.end_time = self._clock.mark(), time.time()
        if step.work_start is None and self._unwritten and self._continues(self._unwritten[-1], number):
            last = self._unwritten[-1]
            if last.clock is self._clock:
                last.end, last.end_time = step.end, step.end_time
                if last.syncs and step.syncs:
                    last.syncs.take_over(step.syncs)
            step.start = step.end
            return False
        step.optimizer = number
        if self._profiled and self._profiled.slow_down(self._steps + 1):
            step.holds.add(EXAMINED)
        self._close(step, optimizer)
        # Where several models take turns, a round of them all counts as one step.
        self._steps_by_optimizer[number] += 1
        if self._steps_by_optimizer[number] <= self._steps:
            return False
        self._steps += 1
        self._end_times.append(step.end_time)
        self._loaders.step_ended(is_plain=self._steps > 1 and EVALUATION not in step.holds)
        if self._profiled:
            self._profiled.step_ended(self._steps)
        if self._ending and not self._is_stopped and self._ending.is_due(self._steps, step):
            self._stop()
        return self._is_stopped and (self._profiled is None or self._profiled.are_over(self._steps))

    def _continues(self, last: Step, optimizer: int) -> bool:
        """Several optimisers may share out one model's weights, and ZeRO steps one for each group of them."""
        return last.work_start is not None or optimizer != last.optimizer

    def _close(self, step: Step, optimizer: Any) -> None:
        graphs = facts.compiled_graphs()
        if graphs > self._compiled_graphs:
            step.holds.add(COMPILATION)
        self._compiled_graphs = graphs
        start = step.end
        if not self._steps:  # Only now is the device sure to be in use. The first step is never timed.
            weights = [weight for group in optimizer.param_groups for weight in group["params"]]
            self._clock = clock_for(self._torch, weights)
            self._device = _device_of(self._torch, weights)
            self._has_peers = facts.place(self._torch)["world_size"] > 1
            self._describe(optimizer)
            self._end_first_step()
            start = self._clock.mark()
        self._step = Step(self._clock, start, self.syncs.begin_step(self._clock) if self._has_peers else None)
        self._unwritten.append(step)
        if step.end_time - self._written_time > _WRITE_SECONDS and not self._is_stopped:
            if self._gpu_memory and self._written_time:
                piece = [round(1e6 * time_) for time_ in (self._written_time, step.end_time)]
                self._journal.write("gpu_peak", piece=[*piece, self._gpu_memory.take_peak_bytes()])
            self._written_time = step.end_time
            self._write(kept_back=1)  # A further optimiser may yet move the last step's end.

    def _end_first_step(self) -> None:
        device = self._device
        if self._first_step:
            self._journal.write("flops", **self._first_step.result(device))
            self._first_step = None
        if device.type == "cuda":
            with contextlib.suppress(RuntimeError):
                self._gpu_memory = GpuMemory(self._torch, device.index)

    def _describe(self, optimizer: Any) -> None:
        torch, modules = self._torch, list(self._models.trained_modules())
        self._journal.write(
            "process",
            **facts.place(torch),
            torch=str(torch.__version__),
            libraries=facts.libraries(torch),
            gpu=facts.gpu_name(self._device.index) if self._device.type == "cuda" else None,
            clock=self._clock.name,
            parameters=facts.parameters(modules, optimizer),
            replicas=facts.replicas(modules),
            weights_digest=inputs.digest_of_weights(torch, optimizer),
            has_time_first=facts.has_time_first(modules),
            first_batch=self._first_batch,
        )

    def _write(self, kept_back: int) -> None:
        rows, token_types = [], (self._torch.int64, self._torch.int32)
        while len(self._unwritten) > kept_back and self._unwritten[0].clock.has_passed(self._unwritten[0].marks):
            rows.append(self._unwritten.popleft().as_row(token_types))
        if rows:
            columns = dict(zip(COLUMNS, zip(*rows)))  # noqa: B905 (Python 3.8 has no `strict`.)
            self._journal.write(
                "steps",
                columns=columns,
                shapes_vary=self._shapes_vary,
                why_no_waits=self.syncs.why_unseen,
                sends_to_peers=self.syncs.sends_to_peers,
                **facts.memory(self._torch),
            )

    def _write_all(self, kept_back: int = 0) -> None:
        for step in self._unwritten:
            step.clock.wait_for(step.marks)
        self._write(kept_back)
        if self._steps and not self._has_ended and facts.is_distributed(self._torch):
            with contextlib.suppress(OSError):
                self._journal.write("traffic", traffic=connections.describe())

    def _stop(self) -> None:
        """The result is safe from here on."""
        self._write_all(kept_back=1)  # Any further optimiser of the last step has not run.
        self._is_stopped = True
        if self._profiled:
            self._allow(profiling.allowed_seconds(self._step_seconds()))
        self._journal.mark_stopped()
        if self._profiled:
            self._profiled.begin(self._steps)

    def _allow(self, seconds: float) -> None:
        """Ask the supervisor for that long to profile, before it ends a program that was stopped."""
        now = time.time()
        self._journal.note_checkup({"from": now, "due": now + seconds})

    def _step_seconds(self) -> float:
        return (self._end_times[-1] - self._end_times[0]) / (len(self._end_times) - 1)

    def program_ending(self) -> None:
        """The probe ends it, or it leaves its process group, or it exits. It may do all three, or train on."""
        if not self._is_stopped:
            self._write_all()
        if self._has_ended or self._steps < 2:
            return
        self._has_ended = True
        if self._profiled:
            self._profiled.end()
            self._allow(0.0)
        if self._checkup_settings:
            self._step.holds.add(EXAMINED)
            checkup = ProgramCheckup(self._torch, self._journal, self._checkup_settings, self._device)
            with self._gpu_memory.leaving_out() if self._gpu_memory else contextlib.nullcontext():
                checkup.run(self._step_seconds(), self._loaders.feed())


def _device_of(torch: Any, weights: list[Any]) -> Any:
    """Where the weights are offloaded, a GPU computes although it has none."""
    if not torch.cuda.is_initialized():
        return torch.device("cpu")
    gpu = next((weight.device for weight in weights if weight.is_cuda), None)
    return gpu or torch.device("cuda", torch.cuda.current_device())
