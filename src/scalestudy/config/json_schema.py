"""The config's JSON schema, for editors. `reference` writes it to its file."""

from typing import Any

from scalestudy.config.declaring import KeyNotes
from scalestudy.config.experiment_keys import CommonKeys
from scalestudy.config.experiments import KINDS, Experiment, NetworkExperiment
from scalestudy.config.schema import Study
from scalestudy.config.values import ONE_OR_BY_NAME
from scalestudy.core.engines import COMMAND

Schema = dict[str, Any]

# pydantic leaves its own names on the bounds of a number that a validator reads first.
_BOUNDS = {"ge": "minimum", "gt": "exclusiveMinimum", "le": "maximum", "lt": "exclusiveMaximum"}
_LEFT_OUT = ("title", "default", *KeyNotes._fields, *ONE_OR_BY_NAME)


def config_schema() -> Schema:
    schema = Study.model_json_schema()
    schema["properties"]["experiments"]["additionalProperties"] = _experiment_schema()
    for section in (schema, *schema["$defs"].values()):
        section["properties"] = {key: as_written(value) for key, value in section["properties"].items()}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "A scalestudy study"}


def _experiment_schema() -> Schema:
    """Chooses the kind as `experiments.kind_for` does. With `oneOf`, an editor would report every kind's faults."""
    return {
        "type": "object",
        "required": ["measure"],
        "properties": {"measure": as_written(CommonKeys.model_json_schema()["properties"]["measure"])},
        "allOf": [{"if": _condition_for(kind), "then": {"$ref": f"#/$defs/{kind.__name__}"}} for kind in KINDS],
    }


def _condition_for(kind: type[Experiment]) -> Schema:
    has_measure = {"required": ["measure"], "properties": {"measure": {"const": kind.kind_measure.value}}}
    if kind is NetworkExperiment:
        return has_measure
    is_command = {"required": ["engine"], "properties": {"engine": {"enum": [COMMAND.name, [COMMAND.name]]}}}
    return {"allOf": [has_measure, is_command if kind.is_command else {"not": is_command}]}


def as_written(read: Schema) -> Schema:
    """pydantic describes a value once it is read. People also write one value for a list, and a number for a name."""
    schema = {_BOUNDS.get(word, word): value for word, value in read.items() if word not in _LEFT_OUT}
    if "anyOf" in schema:
        return schema | {"anyOf": [as_written(choice) for choice in schema["anyOf"]]}
    if schema.get("type") == "array":
        schema["items"] = as_written(schema["items"])
        return _either(schema["items"], schema)
    if isinstance(schema.get("additionalProperties"), dict):
        schema["additionalProperties"] = as_written(schema["additionalProperties"])
        if ONE_OR_BY_NAME.items() <= read.items():
            return _either(schema["additionalProperties"], schema)
    if schema.get("type") == "string" and "enum" not in schema:
        schema["type"] = ["string", "number", "boolean"]
    return schema


def _either(single: Schema, collection: Schema) -> Schema:
    """One value, or a collection of them. The description moves outside, where an editor looks for it."""
    described = {"description": collection.pop("description")} if "description" in collection else {}
    return {"anyOf": [single, collection], **described}
