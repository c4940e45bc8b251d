"""All that the checks are given."""

from dataclasses import dataclass
from typing import Any

from scalestudy.core.cell import Cell
from scalestudy.doctor.findings import Finding, fail, unchecked
from scalestudy.doctor.records import Agenda, FoundProgram, Program, Survey, Visit
from scalestudy.doctor.sample import Sample
from scalestudy.launch.site_faults import SYMPTOM, site_fault
from scalestudy.plan.state import Plan
from scalestudy.study.entry import Entry


@dataclass(frozen=True, kw_only=True)
class Evidence:
    plan: Plan
    sample: Sample
    visit: Visit
    agenda: Agenda
    survey: Survey
    on_slurm: bool
    of_environments: dict[str, Finding]  # How building each engine's went.

    def not_inspected(self, check: str) -> Finding:
        return unchecked(check, "no worker could start" if self.survey.reaches else "the job did not get that far")

    def outcome_of(self, cell: Cell) -> dict[str, Any]:
        """Empty if the cell did not run to an end."""
        attempts = self.visit.store.cell(cell.name).attempts
        return attempts[-1].outcome if attempts else {}

    def has_trained(self, engine: str) -> bool:
        return self.outcome_of(self.sample.training[engine].cell).get("status") == "done"

    def program_by_node(self, program: Program) -> dict[str, FoundProgram]:
        """What each node has of the program, by the node's name."""
        place = self.agenda.programs.index(program)
        return {node: facts.programs[place] for node, facts in self.survey.facts.items()}

    def own_python(self, engine: str) -> Program | None:
        return next((program for program in self.agenda.programs if program.is_engine and program.name == engine), None)

    def failed(self, check: str, entry: Entry, outcome: dict[str, Any]) -> Finding:
        """It has the cause and the fix that a cell of the study would be given."""
        stored = self.visit.store.cell(entry.cell.name)
        logs = stored.attempts[-1].folder if stored.attempts else self.visit.folder
        symptom = outcome.get(SYMPTOM, outcome["reason"])
        fault = site_fault(outcome, entry.cell, self.sample.job(entry, stored))
        if fault is None:
            return fail(check, symptom, f"see the logs in {logs}")
        return fail(check, f"{fault.cause} ({symptom})", fault.fix) if fault.fix else fail(check, fault.cause, symptom)
