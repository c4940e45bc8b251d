"""Reads a YAML file that a person typed."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from scalestudy.core.errors import StudyError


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


def read_yaml(path: Path) -> Any:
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


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    both = dict(base)
    for key, value in over.items():
        below = both.get(key)
        both[key] = merged(below, value) if isinstance(below, Mapping) and isinstance(value, Mapping) else value
    return both
