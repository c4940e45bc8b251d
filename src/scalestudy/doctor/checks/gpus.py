"""The GPUs that workers see, and whether each engine's CUDA and kernels suit them."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from scalestudy.core.builds import BUILDS, Capability, LockedBuild, builds_by_cuda
from scalestudy.doctor.checks.evidence import Evidence
from scalestudy.doctor.findings import Finding, Verdict, fail, listed, note, ok, unchecked, worst
from scalestudy.doctor.records import Gpu, Program, TorchBuild
from scalestudy.launch.environments import Environment
from scalestudy.launch.site_faults import NO_DRIVER_FIX, own_build_fix

_LEAST_DRIVERS = {build.cuda_major: build.least_driver for build in BUILDS}


@dataclass(frozen=True)
class Build:
    """What is to run on the GPUs."""

    label: str  # The engine's name, or a command's experiment.
    engine: str  # Empty for a command with a Python of its own.
    locked: LockedBuild  # For a user's own PyTorch, it is made from what that says of itself.
    is_own: bool = False
    is_for_amd: bool = False
    ptx: tuple[Capability, ...] = ()  # The driver compiles these for any later GPU.


def visible(evidence: Evidence) -> list[Finding]:
    if not evidence.agenda.uses_gpus:
        return []
    facts, due = evidence.survey.facts, evidence.sample.layout[0]
    if not facts:
        return [evidence.not_inspected("GPUs")]
    finding = worst(visible_on_node(node, of_node.gpus, of_node.gpu_fault, due) for node, of_node in facts.items())
    if finding.verdict is Verdict.FAIL and any(map(evidence.has_trained, evidence.sample.training)):
        return [note("GPUs", f"{finding.text}; yet an engine has trained there")]
    models = {gpu.name for of_node in facts.values() for gpu in of_node.gpus}
    if finding.verdict is Verdict.OK and len(models) > 1:
        fix = "choose one with `gpu_type` or `constraint` in slurm/site.yaml, or with CUDA_VISIBLE_DEVICES"
        return [note("GPUs", f"they differ, so timings will too: {listed(sorted(models))}", fix)]
    return [finding]


def visible_on_node(node: str, gpus: Sequence[Gpu], why_none: str, due: int) -> Finding:
    if not gpus:
        return fail("GPUs", f"a worker on {node} sees none: {why_none}", NO_DRIVER_FIX)
    seen = listed(f"{count} x {name}" for name, count in Counter(gpu.name for gpu in gpus).items())
    if len(gpus) < due:
        fix = (
            "check `hardware.devices_per_node` and `gpu_flag`, and that nothing in `setup` or `srun_flags` hides "
            "any: each worker must see all of its node's"
        )
        return fail("GPUs", f"a worker on {node} sees {seen}, and the study needs {due}", fix)
    return ok("GPUs", f"workers see {seen} on a node")


def of_engine(evidence: Evidence, engine: str) -> list[Finding]:
    if not evidence.agenda.uses_gpus:
        return []
    if program := evidence.own_python(engine):
        findings = _of_program(evidence, program, engine)
    else:
        environment = Environment.of(evidence.sample.training[engine].cell)
        assert environment is not None
        assert environment.build is not None
        findings = _of_build(evidence, Build(engine, engine, environment.build))
    if not evidence.has_trained(engine):
        return findings
    # A site can make an old driver serve, with NVIDIA's compatibility package.
    return [
        note(finding.check, f"{finding.text}; yet it has trained") if finding.verdict is Verdict.FAIL else finding
        for finding in findings
    ]


def of_command(evidence: Evidence, program: Program) -> list[Finding]:
    """One that borrows an environment is covered by its engine."""
    return _of_program(evidence, program, "") if evidence.agenda.uses_gpus and not program.borrows else []


def _of_program(evidence: Evidence, program: Program, engine: str) -> list[Finding]:
    by_node = evidence.program_by_node(program)
    torch = next((of_node.torch for of_node in by_node.values() if of_node.torch), None)
    check = f"{program.name}: driver"
    if not by_node:
        return [evidence.not_inspected(check)]
    if torch is None or engine not in ("", "torch"):
        return [unchecked(check, f"the CUDA and the kernels of {program.word} are known only for a Python's PyTorch")]
    return _of_build(evidence, own_build(program.name, engine, torch))


def own_build(label: str, engine: str, torch: TorchBuild) -> Build:
    def capabilities(kind: str) -> tuple[Capability, ...]:
        matches = (re.fullmatch(rf"{kind}_(\d+)(\d)[a-z]?", name) for name in torch.architectures)
        return tuple((int(match[1]), int(match[2])) for match in matches if match)

    described = LockedBuild(
        name=f"PyTorch {torch.version}",
        engine="torch",
        version=torch.version,
        devices=("gpu",),
        cuda=torch.cuda or "",
        least_driver=_LEAST_DRIVERS.get(int(torch.cuda.partition(".")[0]), 0) if torch.cuda else 0,
        capabilities=capabilities("sm"),
    )
    return Build(label, engine, described, is_own=True, is_for_amd=bool(torch.rocm), ptx=capabilities("compute"))


def _of_build(evidence: Evidence, build: Build) -> list[Finding]:
    gpus = [gpu for facts in evidence.survey.facts.values() for gpu in facts.gpus]
    if not evidence.survey.facts:
        return [evidence.not_inspected(f"{build.label}: driver")]
    if not gpus:
        return [unchecked(f"{build.label}: driver", "no GPU is listed")]
    is_x86 = all(reach.processor == "x86_64" for reach in evidence.survey.reaches)
    return suit(build, gpus, is_x86)


def suit(build: Build, gpus: Sequence[Gpu], is_x86: bool = True) -> list[Finding]:
    """The findings for the driver and for the kernels; or one, if the build is for other GPUs altogether."""
    check, name = f"{build.label}: driver", build.locked.name
    if gpus[0].is_amd and build.is_for_amd:
        return [unchecked(check, f"{name} is for AMD's GPUs, but its ROCm and kernels show only when it trains")]
    if gpus[0].is_amd:
        return [fail(check, f"the GPUs are AMD's, and {name} is not for them", own_build_fix(build.engine, "for ROCm"))]
    if not build.locked.cuda:
        return [fail(check, f"{name} has no CUDA", own_build_fix(build.engine, "with CUDA"))]
    fix = _fix_for(build, gpus)
    of_driver = worst(_driver(build, gpu, fix) for gpu in gpus)
    if not (is_x86 or build.is_own):
        return [of_driver, unchecked(f"{build.label}: kernels", "those of its wheel for Arm show only when it trains")]
    return [of_driver, worst(_kernels(build, gpu, fix) for gpu in gpus)]


def _driver_serves(locked: LockedBuild, gpu: Gpu) -> bool:
    return int(gpu.driver.partition(".")[0]) >= locked.least_driver


def _fix_for(build: Build, gpus: Sequence[Gpu]) -> str:
    """One fix for both faults: a locked environment that has neither, if there is one."""

    def serves(locked: LockedBuild, gpu: Gpu) -> bool:
        return _driver_serves(locked, gpu) and (gpu.capability is None or locked.has_kernels_for(gpu.capability))

    for cuda, locked in builds_by_cuda(build.engine).items():
        if all(serves(locked, gpu) for gpu in gpus):
            in_place = ", in place of its `python` and `version`" if build.is_own else ""
            return f"set `engines.{build.engine}.cuda: {cuda}` in the study{in_place}"
    fix = own_build_fix(build.engine, f"for the {gpus[0].name} and driver {gpus[0].driver}")
    if build.engine == "mxnet":
        for cuda, locked in builds_by_cuda("torch").items():
            if all(serves(locked, gpu) for gpu in gpus):
                return f"use `engine: torch` with `engines.torch.cuda: {cuda}`, or {fix}"
    return fix


def _driver(build: Build, gpu: Gpu, fix: str) -> Finding:
    check, locked = f"{build.label}: driver", build.locked
    if not locked.least_driver:
        return unchecked(check, f"it is {gpu.driver}, and what CUDA {locked.cuda} needs is not known")
    needs = f"CUDA {locked.cuda}, which needs {locked.least_driver} or later"
    if _driver_serves(locked, gpu):
        return ok(check, f"{gpu.driver} serves {needs}")
    return fail(check, f"{gpu.driver} is too old for {needs}", fix)


def _kernels(build: Build, gpu: Gpu, fix: str) -> Finding:
    check, locked = f"{build.label}: kernels", build.locked
    if gpu.capability is None:
        return unchecked(check, f"this nvidia-smi does not tell the compute capability of the {gpu.name}")
    if not (locked.capabilities or build.ptx):
        return unchecked(check, f"{locked.name} does not list them")
    described = f"the {gpu.name} (compute capability {_written(gpu.capability)})"
    if locked.has_kernels_for(gpu.capability):
        return ok(check, f"it has them for {described}")
    if any(capability <= gpu.capability for capability in build.ptx):
        return note(check, f"the driver must compile them for {described}, which makes each start slow", fix)
    return fail(check, f"it has none for {described}, only for {', '.join(map(_written, locked.capabilities))}", fix)


def _written(capability: Capability) -> str:
    return f"{capability[0]}.{capability[1]}"
