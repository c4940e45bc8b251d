"""The measured runs that `advise` and `predict --at` start from: tables, reports and studies."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from scalestudy.analysis.layout_evidence import KnownEvidence, LayoutEvidence
from scalestudy.analysis.layout_runs import MeasuredLayout
from scalestudy.cli.remarks import tell
from scalestudy.config.devices import Devices
from scalestudy.core.errors import StudyError
from scalestudy.core.words import counted
from scalestudy.layouts.records import LayoutRun
from scalestudy.results.doubts import Doubt, DoubtKind, has_kind, kinds_in
from scalestudy.results.published.column_flags import ColumnFlag
from scalestudy.results.published.layout_runs import LayoutRow, read_layouts, stated_by
from scalestudy.results.published.sheet import Sheet
from scalestudy.results.published.sheet_reader import check_used, read_sheet
from scalestudy.results.published.uses import uses_of
from scalestudy.stats.estimate import NAN
from scalestudy.store.root import STUDY_FILE

_GB_IN_GIB = 1.08  # A table may count in GB of 10^9 bytes.
_CONFIG_SUFFIXES = (".yaml", ".yml")


@dataclass
class Measurements:
    """It starts empty. `measured_on` names the device of all that is added."""

    devices: Devices
    decimal: str | None = None
    measured_on: str | None = None
    columns: Sequence[str] = ()  # The values of `--column`.
    evidence: KnownEvidence = field(default_factory=KnownEvidence)
    rows: list[LayoutRow] = field(default_factory=list)  # What a question leaves out is taken from these.
    sheets: list[Sheet] = field(default_factory=list)

    @property
    def _flags(self) -> list[ColumnFlag]:
        return [ColumnFlag.parse(text) for text in self.columns]

    def sheet(self, path: Path) -> Sheet:
        self.sheets.append(read_sheet(path, self._flags))
        return self.sheets[-1]

    def check_flags(self) -> None:
        """Call it when all tables have been read."""
        check_used(self._flags, self.sheets)

    def add(self, path: Path) -> None:
        if path.suffix in _CONFIG_SUFFIXES:
            self.add_study([path])
        elif path.is_dir() or path.suffix == ".h5":
            self._add_report(path)
        else:
            self._add_table(path)

    def add_study(self, config_files: Sequence[Path]) -> None:
        from scalestudy.config.load import load_study
        from scalestudy.plan.state import Plan
        from scalestudy.report.gather import gather

        study = load_study(list(config_files))
        findings = gather(Plan(study.model_copy(update={"what_if": None, "goal": None})))
        self._add_findings(f"the study {study.name}", LayoutEvidence(findings.layouts, findings.network))

    def _add_report(self, path: Path) -> None:
        from scalestudy.analysis.from_tables import layouts_from, network_from
        from scalestudy.results.stored import StoredReport

        reports = list(path.glob(f"results/*/{STUDY_FILE}"))  # A study folder stands for its only report.
        tables = StoredReport.read(reports[0].parent if len(reports) == 1 else path).tables
        try:
            evidence = LayoutEvidence(layouts_from(tables["layouts"], self.devices), network_from(tables["network"]))
        except ValueError as error:
            raise StudyError(f"{path} has a damaged table ({error}); write its report again") from None
        self._add_findings(str(path), evidence)

    def _add_findings(self, name: str, evidence: LayoutEvidence) -> None:
        if not evidence.runs:
            raise StudyError(
                f"{name} has no reliable run of a language model whose shape is known; run the study or write its "
                "report again, or state the shapes of imported runs"
            )
        known = evidence.on(self.devices, self.measured_on)
        self.evidence = self.evidence.joined(known)
        self.rows += [LayoutRow(0, run, stated_by(run)) for run in known.runs]

    def _add_table(self, path: Path) -> None:
        sheet = self.sheet(path)
        table = read_layouts(sheet, self.devices, self.decimal, earlier=self.rows)
        usable = [row for row in table.rows if row.has_result and not has_kind(_doubts(row), DoubtKind.UNRELIABLE)]
        if not usable:
            raise StudyError(f'{path} has no measured run; head a column of speeds "tokens_per_second"')
        for row in usable:
            if problem := _impossibility(row.run):
                raise StudyError(f"{path}, line {row.line}: {problem}")
        tell(["\n".join(uses_of(sheet).lines()), *table.remarks])
        runs = [MeasuredLayout.of(row.run, doubts=_doubts(row), watts=row.stated.get("watts", NAN)) for row in usable]
        self.evidence = self.evidence.joined(LayoutEvidence(runs).on(self.devices, self.measured_on))
        device = {"device": self.measured_on} if self.measured_on else {}
        self.rows += [replace(row, stated=row.stated | device) for row in table.rows]


def _impossibility(run: LayoutRun) -> str:
    if (mfu := run.mfu_at(run.tokens_per_second)) > 1:
        return (
            f"its speed is {mfu:.0%} of the peak of {counted(run.layout.devices, run.device.name)} in {run.precision}; "
            "check the precision, and whether the speed is that of one device or of all"
        )
    if not run.out_of_memory and run.memory_gib > _GB_IN_GIB * run.device.memory_gib:
        return (
            f"it held {run.memory_gib:,.0f} GiB, and its device has {run.device.memory_gib:g}; give one device's "
            "memory in GiB, or the device's size under `device_memory_gib`"
        )
    return ""


def _doubts(row: LayoutRow) -> tuple[Doubt, ...]:
    kinds = kinds_in(row.stated.get("doubts", ""))
    return tuple(Doubt(kind, f"the table marks a speed as {kind.words}") for kind in kinds)
