"""The config's JSON schema, for editors: `python -m scalestudy.config.json_schema`."""

import json
import re
from typing import Any

from scalestudy.config.schema import Study
from scalestudy.installation import WORKFLOW

_SECTIONS = {  # The headings under which each section's keys stand.
    "Study": ["The study's config"],
    "Hardware": ["Hardware"],
    "Experiment": ["Experiments", "The recipe", "A command"],
    "Tune": ["Tuning"],
    "Dataset": ["Datasets"],
    "WhatIf": ["What if"],
}
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_BY_NAME = ("batch", "lr", "price_per_device_hour")  # One value, or one for each name.


def config_schema() -> dict[str, Any]:
    schema = Study.model_json_schema()
    chapters = dict(
        re.findall(r"^#+ (.*)\n((?:[^#\n].*\n|\n)*)", (WORKFLOW / "config/README.md").read_text(), re.MULTILINE)
    )
    for name, section in {**schema["$defs"], "Study": schema}.items():
        rows = [
            row
            for heading in _SECTIONS.get(name, [])
            for row in re.findall(r"^\| (`.*?) \|.*?([^|]*)\|$", chapters[heading], re.MULTILINE)
        ]
        for key, field in section["properties"].items():
            texts = [re.sub(r"\[(.*?)\]\(.*?\)", r"\1", text).strip() for keys, text in rows if f"`{key}`" in keys]
            section["properties"][key] = _as_typed(field, key) | ({"description": texts[0]} if texts else {})
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "A scalestudy study"}


def _as_typed(field: dict[str, Any], key: str = "") -> dict[str, Any]:
    """pydantic describes a value once it is read. People also write one value for a list, and a number for a name."""
    found = {_BOUNDS.get(word, word): value for word, value in field.items() if word not in ("title", "default")}
    if "anyOf" in found:
        return found | {"anyOf": [_as_typed(one, key) for one in found["anyOf"]]}
    if found.get("type") == "array":
        return {"anyOf": [item := _as_typed(found["items"]), found | {"items": item}]}
    if isinstance(inner := found.get("additionalProperties"), dict):
        found["additionalProperties"] = inner = _as_typed(inner)
        return {"anyOf": [inner, found]} if key in _BY_NAME else found
    if found.get("type") == "string" and "enum" not in found:
        return found | {"type": ["string", "number", "boolean"]}
    return found


if __name__ == "__main__":
    print(json.dumps(config_schema(), indent=1))
