"""Reads a study from its YAML."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from scalestudy.errors import StudyError
from scalestudy.study.checks import problems
from scalestudy.study.matrix import check_size
from scalestudy.study.messages import describe
from scalestudy.study.schema import Slurm, Study

DEFAULT_CONFIG = Path("config/config.yaml")
SITE_FILE = Path("slurm/site.yaml")


class _Loader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, and reads 010 as 8 and 1:30 as 90. Each would change a study quietly."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != "tag:yaml.org,2002:merge":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f'the key "{key.value}" is given twice; keep one', problem_mark=key.start_mark
                    )
                seen.add(key.value)
                key.tag = "tag:yaml.org,2002:str"  # An experiment may be called 2016, or no.
        return super().construct_mapping(node, deep)


def _as_written(loader: yaml.SafeLoader, node: yaml.ScalarNode) -> str:
    # The schema knows whether a number is wanted, so a label of 1.10 stays apart from 1.1.
    return str(node.value)


for _tag in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _as_written)


def load_study(files: Sequence[Path] = (), overrides: Mapping[str, Any] | None = None) -> Study:
    """The study in `files`, later ones laid over earlier ones. They replace the default study, whole."""
    values = _site()
    for path in files or [DEFAULT_CONFIG]:
        if not isinstance(own := _read(path), dict):
            raise StudyError(f"{path} holds no study; it needs the keys `name` and `experiments`")
        values = _merged(values, own)
    return validate(_merged(values, overrides or {}))


def _site() -> dict[str, Any]:
    """The site's settings lie under every study in the folder, as its `slurm` section."""
    values = _read(SITE_FILE) if SITE_FILE.exists() else None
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


def _read(path: Path) -> Any:
    try:
        return yaml.load(path.read_bytes(), _Loader)
    except FileNotFoundError:
        raise StudyError(
            f"{path} does not exist; run this in a study folder, or make one with `scalestudy init DIR`"
        ) from None
    except OSError as error:
        raise StudyError(f"{path} cannot be read: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = re.sub(r"found character '\\t'.*", "found a tab; YAML takes only spaces", str(error.problem))
        if "\N{NO-BREAK SPACE}".encode() in path.read_bytes():
            problem += "; the file has a no-break space, which YAML does not take for a space"
        raise StudyError(f"{path}{line}: {problem}") from None
    except yaml.YAMLError as error:
        raise StudyError(f"{path} is not UTF-8 text; save it as UTF-8 ({str(error).splitlines()[0]})") from None


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        below = merged.get(key)
        merged[key] = _merged(below, value) if isinstance(below, Mapping) and isinstance(value, Mapping) else value
    return merged
