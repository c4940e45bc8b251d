"""Generates the tables of config/README.md, and config/config.schema.json, from the declarations of the keys.

`python -m scalestudy.config.reference` renews both. In the README, a table stands between the two lines
`<!-- table: NAME ... -->` and `<!-- end -->`, and has the keys that the named classes declare.
"""

import inspect
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from scalestudy.config import size, yaml_files
from scalestudy.config.declaring import ConfigSection, notes_of
from scalestudy.config.experiments import KINDS
from scalestudy.config.json_schema import Schema, as_written, config_schema
from scalestudy.config.values import EVERY_MODEL, LARGEST_IN_TRAINING
from scalestudy.installation import WORKFLOW

_TABLE = re.compile(r"^(<!-- table: (.+?) -->\n).*?^(?=<!-- end -->)", re.MULTILINE | re.DOTALL)
_BOUNDS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most", "exclusiveMaximum": "below"}
_LIMITS = {
    "The cells of a study": size.MOST_CELLS,
    "The combinations of a `what_if`, each change also left out": size.MOST_PREDICTIONS,
    "A number that is an option of a built-in sync": LARGEST_IN_TRAINING,
    "Lists and mappings inside each other, in a YAML file": yaml_files.DEEPEST_NESTING,
    "The values of a YAML file, with its aliases written out": yaml_files.MOST_VALUES,
}

Row = dict[str, str]  # The text under each heading of a table.


def generated_files(folder: Path) -> dict[Path, str]:
    """What each of the two files in a `config/` folder should hold."""
    readme = folder / "README.md"
    return {
        readme: _TABLE.sub(lambda match: match[1] + _table(match[2].split()), readme.read_text(encoding="utf-8")),
        folder / "config.schema.json": json.dumps(config_schema(), indent=1) + "\n",
    }


def sections(base: type[ConfigSection] = ConfigSection) -> dict[str, type[ConfigSection]]:
    """Every class that may declare keys, by its name."""
    by_name: dict[str, type[ConfigSection]] = {}
    for section in base.__subclasses__():
        by_name |= {section.__name__: section} | sections(section)
    return by_name


def declared_keys(section: type[ConfigSection]) -> list[str]:
    """The keys of a section without those that it inherits."""
    return [name for name in inspect.get_annotations(section) if name in section.model_fields]


def _table(names: list[str]) -> str:
    if names == ["limits"]:
        return _markdown([{"What": what, "At most": _number(limit)} for what, limit in _LIMITS.items()])
    rows = [row for name in names for row in _rows(sections()[name])]
    if len({row["For"] for row in rows}) == 1:  # The text above the table says it once.
        rows = [row | {"For": ""} for row in rows]
    return _markdown(rows)


def _markdown(rows: list[Row]) -> str:
    """A column that is empty in every row is left out."""
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    lines = [f"| {' | '.join(headings)} |", f"|{'---|' * len(headings)}"]
    lines += [f"| {' | '.join(row[heading] for heading in headings)} |".replace("|  ", "| ") for row in rows]
    return "\n".join(lines) + "\n"


def _rows(section: type[ConfigSection]) -> Iterator[Row]:
    schemas = section.model_json_schema()["properties"]
    measures = dict.fromkeys(kind.kind_measure for kind in KINDS if issubclass(kind, section))
    for name in declared_keys(section):
        field = section.model_fields[name]
        yield {
            "Key": f"`{name}`",
            "For": ", ".join(measures),
            "Axis": "yes" if notes_of(field).is_axis else "",
            "Default": _default(field),
            "Values": _allowed_values(as_written(schemas[name])),
            "Meaning": field.description or "",
        }


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return notes_of(field).default_text or _as_yaml(field.default)


def _as_yaml(default: Any) -> str:
    """A default as a user would write it. Empty where it stands for nothing at all."""
    if default is None or isinstance(default, ConfigSection):
        return ""
    if isinstance(default, dict):
        return _as_yaml(default.get(EVERY_MODEL))
    if isinstance(default, list):
        return ", ".join(map(_as_yaml, default))
    if isinstance(default, bool):
        return str(default).lower()
    return f"{default:g}" if isinstance(default, float) else str(default)


def _allowed_values(schema: Schema) -> str:
    """The choices or the range of a single value. Empty for text, booleans and sections."""
    if "anyOf" in schema:  # The first choice is the single value, and the others are a list of them or nothing.
        return _allowed_values(schema["anyOf"][0])
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    if schema.get("type") not in ("integer", "number"):
        return ""
    if "minimum" in schema and "maximum" in schema:
        return f"{_number(schema['minimum'])} to {_number(schema['maximum'])}"
    return ", ".join(f"{words} {_number(schema[bound])}" for bound, words in _BOUNDS.items() if bound in schema)


def _number(number: float) -> str:
    """Large powers of ten are written as 1e9."""
    if isinstance(number, int) and (number < 10**9 or float(f"{number:.0e}") != number):
        return f"{number:,}"
    return re.sub(r"e\+0?", "e", f"{number:g}")


if __name__ == "__main__":
    for path, text in generated_files(WORKFLOW / "config").items():
        path.write_text(text, encoding="utf-8")
