"""Reads a study from its YAML."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from scalestudy.config.refusals import describe
from scalestudy.config.schema import Slurm, Study
from scalestudy.config.validation import problems
from scalestudy.config.yaml_files import merged, read_yaml
from scalestudy.core.errors import StudyError
from scalestudy.study.matrix import check_size

DEFAULT_CONFIG = Path("config/config.yaml")
SITE_FILE = Path("slurm/site.yaml")


def load_study(files: Sequence[Path] = (), overrides: Mapping[str, Any] | None = None) -> Study:
    """The study in `files`, later ones laid over earlier ones. They replace the default study, whole."""
    values = _site()
    for path in files or [DEFAULT_CONFIG]:
        if not isinstance(own := read_yaml(path), dict):
            raise StudyError(f"{path} holds no study; it needs the keys `name` and `experiments`")
        values = merged(values, own)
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
        details = [detail | {"loc": ("slurm", *detail["loc"])} for detail in error.errors()]
        lines = (describe(detail).removeprefix("slurm").lstrip(".: ") for detail in details)
        raise _refusal([f"{SITE_FILE}: {line}" for line in lines]) from None
    return {"slurm": values}


def validate(values: Mapping[str, Any]) -> Study:
    try:
        study = Study.model_validate(values)
    except ValidationError as error:
        raise _refusal([describe(detail) for detail in error.errors()]) from None
    check_size(study)
    if found := list(problems(study)):
        raise _refusal(found)
    return study


def _refusal(lines: list[str]) -> StudyError:
    lines = list(dict.fromkeys(lines))
    more = [f"... and {len(lines) - 20} more"] if len(lines) > 20 else []
    return StudyError("\n".join(lines[:20] + more))
