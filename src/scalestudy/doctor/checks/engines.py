"""Whether each engine trains, and each command's program is there."""

from scalestudy.core.words import counted
from scalestudy.doctor.checks.evidence import Evidence
from scalestudy.doctor.checks.storage import shared_path
from scalestudy.doctor.findings import Finding, Verdict, fail, listed, ok, unchecked
from scalestudy.doctor.records import Program


def python(evidence: Evidence, engine: str) -> Finding:
    if program := evidence.own_python(engine):
        fix = f"correct `engines.{engine}.python`, or provide it by `setup` or `container` in slurm/site.yaml"
        return _presence(evidence, program, f"{engine}: Python", fix)
    built = evidence.of_environments[engine]
    if built.verdict is Verdict.FAIL:
        return built
    return shared_path(evidence, next(path for path in evidence.agenda.paths if path.check == built.check))


def command(evidence: Evidence, program: Program) -> Finding:
    fix = "correct the experiment's `command` or `workdir`, or activate its environment first, or in `setup`"
    return _presence(evidence, program, f"{program.name}: program", fix)


def _presence(evidence: Evidence, program: Program, check: str, fix: str) -> Finding:
    by_node = evidence.program_by_node(program)
    if not by_node:
        return evidence.not_inspected(check)
    if lacking := listed(node for node in by_node if not by_node[node].path):
        return fail(check, f"{program.word} cannot be run from {program.workdir} on {lacking}", fix)
    paths = listed(of_node.path for of_node in by_node.values())
    return ok(check, f"{paths} is on {listed(by_node)}{'' if program.is_engine else '; the doctor does not run it'}")


def training(evidence: Evidence, engine: str) -> Finding:
    check, cell = f"{engine}: training", evidence.sample.training[engine].cell
    outcome = evidence.outcome_of(cell)
    if engine not in evidence.agenda.training_cells:
        return unchecked(check, "it has no environment")
    if not outcome:
        return unchecked(check, "the job ended first") if evidence.survey.facts else evidence.not_inspected(check)
    if outcome["status"] != "done":
        return evidence.failed(check, evidence.sample.training[engine], outcome)
    devices = counted(cell.devices, "GPU" if cell.device == "gpu" else "CPU device")
    return ok(check, f"{cell.engine_spec.title} {cell.engine_version} trained a small model on {devices}")
