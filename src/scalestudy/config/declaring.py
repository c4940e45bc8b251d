"""How a key of the config is declared. The reference and the JSON schema are generated from these declarations."""

from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo


class ConfigSection(BaseModel):
    # Most sections are only bases of others, so a validator is built when it is first needed.
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


class KeyNotes(NamedTuple):
    """What a key's declaration says beyond pydantic's own attributes."""

    is_axis: bool
    default_text: str  # Words for the default, where its value does not speak for itself.
    example: str  # A line to add, for the message that says that the key is missing.


def key(default: Any = ..., *, description: str, default_text: str = "", example: str = "") -> Any:
    """Declare a key. One without a default is required."""
    return _field(default, description, KeyNotes(False, default_text, example))


def axis(default: Any, *, description: str, default_text: str = "") -> Any:
    """Declare a key of an experiment that takes a list of values, each of which has series or points of its own."""
    return _field(default, description, KeyNotes(True, default_text, ""))


def _field(default: Any, description: str, notes: KeyNotes) -> Any:
    return Field(default, description=description, json_schema_extra=notes._asdict())


def notes_of(field: FieldInfo) -> KeyNotes:
    assert isinstance(field.json_schema_extra, dict), "declare each key with `key` or `axis`"
    notes: dict[str, Any] = field.json_schema_extra
    return KeyNotes(**notes)
