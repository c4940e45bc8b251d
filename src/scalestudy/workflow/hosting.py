"""Fits the rules into the workflow that runs them, which may be someone else's that imports them as a `module`.

Snakemake gives a module no `onstart` and no profile, and may rename its rules. This rests on Snakemake's internals.
"""

from collections.abc import Callable, Container
from typing import Any

from snakemake.persistence import PersistenceBase

from scalestudy.config.load import load_study, validate_with_site
from scalestudy.config.schema import Study
from scalestudy.core.errors import StudyError

_RULES = ("all", "fetch", "pack", "environment", "train", "adopt", "tune", "repeat", "evaluate", "report")


def study_of(workflow: Any, config: dict[str, Any]) -> Study:
    if workflow.modifier.is_main_snakefile():
        # Not through `configfile:`, which would merge the default study into the user's.
        return load_study(workflow.overwrite_configfiles or (), workflow.config_settings.config)
    if workflow.modifier.modify_path("results/cells") != "results/cells":
        raise StudyError("the module keeps its files in results/; remove its `prefix` or `replace_prefix`")
    return validate_with_site(config) if config else load_study()


def own_rules(workflow: Any) -> dict[str, str]:
    """Those that are being imported, by the names that they get."""
    return {workflow.modifier.modify_rulename(name): name for name in _RULES if workflow.modifier.avail_rulename(name)}


def add_hooks(workflow: Any, on_start: Callable[[], None], on_error: Callable[[], None]) -> None:
    """Before the workflow's own `onstart` and `onerror`, wherever in its Snakefile those stand."""
    execute = workflow.execute

    def before(ours: Callable[[], None], theirs: Callable[[Any], None]) -> Callable[[Any], None]:
        def both(log: Any) -> None:
            ours()
            theirs(log)

        return both

    def with_hooks(*arguments: Any, **options: Any) -> Any:
        workflow._onstart, workflow._onerror = before(on_start, workflow._onstart), before(on_error, workflow._onerror)
        return execute(*arguments, **options)

    workflow.execute = with_hooks


def rerun_by_time_alone(rules: Container[str]) -> None:
    """Whatever `--rerun-triggers` says: changed code, parameters or inputs are no reason to train a cell again."""
    has_metadata = PersistenceBase.has_metadata
    PersistenceBase.has_metadata = lambda self, job: job.rule.name not in rules and has_metadata(self, job)
