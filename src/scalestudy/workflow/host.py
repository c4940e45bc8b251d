"""Reads the workflow that runs our rules. It may be someone else's, which imports them as a `module`."""

from pathlib import Path
from typing import Any

from scalestudy.config.load import DEFAULT_CONFIG, load_study, validate_with_site
from scalestudy.config.schema import Study
from scalestudy.core.errors import StudyError

_RULES = ("all", "fetch", "pack", "environment", "train", "adopt", "tune", "repeat", "evaluate", "report")


def study_of(workflow: Any, config: dict[str, Any]) -> tuple[Study, list[Path]]:
    """The study, and the files that it comes from."""
    if workflow.modifier.is_main_snakefile():
        # It is not read through `configfile:`, which would merge the default study into the user's.
        files = [Path(path) for path in workflow.overwrite_configfiles or [DEFAULT_CONFIG]]
        return load_study(files, workflow.config_settings.config), files
    if workflow.modifier.modify_path("results/cells") != "results/cells":
        raise StudyError("the module keeps its files in results/; remove its `prefix` or `replace_prefix`")
    if config:
        return validate_with_site(config), [Path(path) for path in workflow.configfiles]
    return load_study(), [DEFAULT_CONFIG]


def imported_rules(workflow: Any) -> dict[str, str]:
    """Our rules that the workflow is importing, under the names that it gives them."""
    modifier = workflow.modifier
    return {modifier.modify_rulename(rule): rule for rule in _RULES if modifier.avail_rulename(rule)}
