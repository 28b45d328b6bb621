"""An event's JSON Schema, from its type."""

from typing import Any

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from stream_engine.core.events import TYPE_PREFIX, EventType

_PARTS = {
    "part": {"type": "integer", "minimum": 1, "description": "Only if it was cut into parts."},
    "parts": {"type": "integer", "minimum": 2},
}
_FLEET = {"type": "string", "description": "Only with input.fleet."}


class _WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def event_schema(event: EventType) -> dict[str, Any]:
    # A TypedDict takes this configuration only from a type that holds it.
    holder: Any = list
    adapter = TypeAdapter(holder[event.data], config=ConfigDict(use_attribute_docstrings=True))
    generated = adapter.json_schema(schema_generator=_WithoutFieldTitles)
    definitions = generated["$defs"]
    data = definitions.pop(event.data.__name__)
    lists = (field.get("items") for field in data["properties"].values())
    if event.holds_ids and {"type": "string"} in lists:  # Kafka may get it in parts.
        data["properties"] |= _PARTS
    data["properties"].setdefault("fleet", _FLEET)
    envelope = {
        "specversion": {"const": "1.0"},
        "id": {"type": "string", "description": "Derived from the content."},
        "source": {"type": "string", "description": "A slash and the pipeline's name."},
        "type": {"const": TYPE_PREFIX + event.name},
        "subject": {"type": "string", "minLength": 1},
        "time": {"type": "string", "format": "date-time", "pattern": "Z$"},
        "data": data,
    }
    return {
        "$schema": GenerateJsonSchema.schema_dialect,
        "title": TYPE_PREFIX + event.name,
        "type": "object",
        "properties": envelope,
        "required": list(envelope),
        **({"$defs": definitions} if definitions else {}),
    }
