"""Shared paths, locks and room."""

from scalestudy.core.locks import has_locks
from scalestudy.doctor.checks.evidence import Evidence
from scalestudy.doctor.findings import Finding, fail, listed, note, ok, worst
from scalestudy.doctor.preparing import CACHE_FIX, INSTALLATION, STUDY_FOLDER
from scalestudy.doctor.records import Scratch, SharedPath
from scalestudy.doctor.space import check_space
from scalestudy.installation import cache_folder
from scalestudy.tasks.registry import task_named

_LEAST_TMPDIR_BYTES = 0.1e9


def shared_paths(evidence: Evidence) -> list[Finding]:
    """The findings for all shared paths but the environments, which are shown with their engines."""
    of_engines = [finding.check for finding in evidence.of_environments.values()]
    return [shared_path(evidence, path) for path in evidence.agenda.paths if path.check not in of_engines]


def shared_path(evidence: Evidence, path: SharedPath) -> Finding:
    reaches = evidence.survey.reaches
    if not reaches:
        return evidence.not_inspected(path.check)
    if blind := listed(reach.node for reach in reaches if path.proof in reach.missing):
        return fail(path.check, f"{path.path} cannot be seen from {blind}", path.fix)
    if path.check == STUDY_FOLDER and (barred := listed(reach.node for reach in reaches if not reach.can_write)):
        return fail(path.check, f"{path.path} cannot be written from {barred}", f"{path.fix}, and may write to")
    unable = listed(reach.node for reach in reaches if not reach.can_run_scalestudy)
    if path.check == INSTALLATION and unable:
        return fail(path.check, f"its Python does not start on {unable}", path.fix)
    if any(path.proof in facts.missing for facts in evidence.survey.facts.values()):
        fix = "have `container` show it under the same path, as Apptainer's --bind does"
        return fail(path.check, f"{path.path} cannot be seen after `setup`, or inside the `container`", fix)
    used = "read and written" if path.check == STUDY_FOLDER else "seen"
    return ok(path.check, f"{path.path} is {used} from {listed(reach.node for reach in reaches)}")


def locks(evidence: Evidence) -> list[Finding]:
    facts = evidence.survey.facts
    if not facts:
        return [evidence.not_inspected("locks")]
    lacking = [node for node in facts if not facts[node].has_locks]
    if evidence.on_slurm and not has_locks(evidence.visit.folder):
        lacking.append("this host")
    instead = (
        "the queue keeps two jobs off one cell" if evidence.on_slurm else "a killed run's locks end a little later"
    )
    if lacking:
        return [note("locks", f"the study folder has no flock on {listed(lacking)}; {instead}")]
    if not all(of_node.sees_lock for of_node in facts.values()):
        return [note("locks", f"a flock holds only on the node that took it; {instead}")]
    return [ok("locks", "flock works, and holds between nodes" if len(facts) > 1 else "flock works")]


def space(evidence: Evidence) -> list[Finding]:
    findings = check_space("results", evidence.plan.store.root, "make room, or move the study folder")
    findings += check_space("cache", cache_folder(), f"make room, or {CACHE_FIX}")
    facts = evidence.survey.facts
    if not facts:
        return [*findings, evidence.not_inspected("$TMPDIR")]
    findings.append(worst(_tmpdir(node, of_node.tmpdir) for node, of_node in facts.items()))
    lacks_memory_for_it = evidence.on_slurm and not evidence.plan.study.slurm.stage_in_memory
    for place, stage in enumerate(evidence.agenda.stages):
        size_bytes = _staged_bytes(evidence, stage)
        findings.append(
            worst(stage_on_node(node, facts[node].stages[place], size_bytes, lacks_memory_for_it) for node in facts)
        )
    return findings


def _tmpdir(node: str, scratch: Scratch) -> Finding:
    fix = "export another TMPDIR in `setup`"
    if scratch.fault:
        return fail("$TMPDIR", f"{scratch.path} on {node} {scratch.fault}", fix)
    text = f"{scratch.path} on {node} has {scratch.free_bytes / 1e9:,.1f} GB free"
    if scratch.free_bytes < _LEAST_TMPDIR_BYTES:
        return fail("$TMPDIR", text, fix)
    if scratch.is_memory:
        return note("$TMPDIR", f"{scratch.path} on {node} is memory, so its files count towards a job's memory")
    return ok("$TMPDIR", text)


def _staged_bytes(evidence: Evidence, stage: str) -> int:
    datasets = [dataset for dataset in evidence.plan.sources.values() if dataset.stage == stage]
    return max(task_named(dataset.task).staged_bytes(dataset) for dataset in datasets)


def stage_on_node(node: str, scratch: Scratch, size_bytes: int, lacks_memory_for_it: bool) -> Finding:
    """`size_bytes` is an estimate on the high side, so too little room is no certain failure."""
    place, size = f"{scratch.path} on {node}", f"up to {size_bytes / 1e9:,.1f} GB"
    fix = "give the dataset's `stage` a folder on a node's own disk, or remove it"
    if scratch.fault:
        return fail("stage", f"{place} {scratch.fault}", fix)
    text = f"{place} has {scratch.free_bytes / 1e9:,.1f} GB free, for {size}"
    if size_bytes > scratch.free_bytes:
        return note("stage", text, fix)
    if scratch.is_memory and lacks_memory_for_it:
        text = f"{place} is memory, and no job asks for the {size} that the data takes there"
        return fail("stage", text, "set `stage_in_memory: true` in slurm/site.yaml")
    return ok("stage", text)
