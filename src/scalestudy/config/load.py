"""Reads a study from its YAML."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from scalestudy.config.misplaced_keys import without_misplaced_keys
from scalestudy.config.refusals import describe
from scalestudy.config.schema import Study
from scalestudy.config.size import check_size
from scalestudy.config.slurm_keys import Slurm
from scalestudy.config.validation import problems
from scalestudy.config.yaml_files import merged, read_yaml
from scalestudy.core.errors import StudyError

DEFAULT_CONFIG = Path("config/config.yaml")
SITE_FILE = Path("slurm/site.yaml")
_MOST_FAULTS_SHOWN = 20
# Each fault's advice takes time to find, and a generated config may have a million faults.
_MOST_FAULTS_COUNTED = 1000


def load_study(files: Sequence[Path] = (), overrides: Mapping[str, Any] | None = None) -> Study:
    """The study in `files`, later ones laid over earlier ones. They replace the default study, whole."""
    values = _site()
    for path in files or [DEFAULT_CONFIG]:
        content = read_yaml(path)
        if not isinstance(content, dict):
            raise StudyError(f"{path} holds no study; it needs the keys `name` and `experiments`")
        values = merged(values, content)
    return validate(merged(values, overrides or {}))


def validate_with_site(values: Mapping[str, Any]) -> Study:
    return validate(merged(_site(), values))


def _site() -> dict[str, Any]:
    """The site's settings lie under every study in the folder, as its `slurm` section."""
    values = read_yaml(SITE_FILE) if SITE_FILE.exists() else None
    if values is None:
        return {}
    try:
        Slurm.model_validate(values)
    except ValidationError as error:
        details = (detail | {"loc": ("slurm", *detail["loc"])} for detail in error.errors())
        lines = (describe(detail).removeprefix("slurm").lstrip(".: ") for detail in details)
        raise StudyError(_listing(f"{SITE_FILE}: {line}" for line in lines)) from None
    return {"slurm": values}


def validate(values: Mapping[str, Any]) -> Study:
    """Each value is checked alone; and if all pass, the size of the study, and then the keys together."""
    values, misplaced = without_misplaced_keys(values)
    try:
        study = Study.model_validate(values)
    except ValidationError as error:
        raise StudyError(_listing(itertools.chain(map(describe, error.errors()), misplaced))) from None
    check_size(study)
    if refusal := _listing(itertools.chain(misplaced, problems(study))):
        raise StudyError(refusal)
    return study


def _listing(faults: Iterable[str]) -> str:
    """The first faults, one on each line. Empty if there are none."""
    counted = list(itertools.islice(faults, _MOST_FAULTS_COUNTED))
    distinct = list(dict.fromkeys(counted))
    lines = distinct[:_MOST_FAULTS_SHOWN]
    if len(distinct) > _MOST_FAULTS_SHOWN:
        rest = len(distinct) - _MOST_FAULTS_SHOWN
        has_counted_all = len(counted) < _MOST_FAULTS_COUNTED
        lines.append(f"... and {rest} more" if has_counted_all else f"... and at least {rest} more")
    return "\n".join(lines)
