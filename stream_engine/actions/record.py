"""One action, and its record in the compacted topic.

The key says what was done to what, so the last record of a key is the whole truth about it. A
record with no value undoes the action.
"""

import re
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from stream_engine.core.errors import NewerFormatError
from stream_engine.core.versions import StoredFormat
from stream_engine.core.zones.zone_file import MAX_NAME_LENGTH, parse_zone

ACTION_FORMAT = StoredFormat[dict[str, Any]]("an action")
MAX_RECORD_BYTES = 16 << 10
MAX_CORNERS = 200
"""Of one zone. Every tick carries the drawn zones."""

Kind = Literal["acknowledgement", "mute", "zone"]
Name = Annotated[str, msgspec.Meta(max_length=100)]
Note = Annotated[str, msgspec.Meta(max_length=500)]
_Time = Annotated[datetime, msgspec.Meta(tz=True)]
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Key(NamedTuple):
    kind: Kind
    fleet: str
    subject: str
    """The incident's id, or the zone's name."""

    def encode(self) -> bytes:
        return msgspec.json.encode(self)


class Point(msgspec.Struct, tag=True):
    coordinates: list[float]


class Polygon(msgspec.Struct, tag=True):
    coordinates: list[list[list[float]]]


class MultiPolygon(msgspec.Struct, tag=True):
    coordinates: list[list[list[list[float]]]]


Geometry = Point | Polygon | MultiPolygon


class DrawnZone(msgspec.Struct, frozen=True, omit_defaults=True):
    """The properties mean what they do in the zones file."""

    geometry: Geometry
    mute: bool = False
    capacity: int | None = None
    radius_m: float | None = None
    max_stay_s: float | None = None


class Action(msgspec.Struct, frozen=True, omit_defaults=True):
    time: _Time
    """By the wall clock, as is `until`."""
    by: Name = ""
    note: Note = ""
    until: _Time | None = None
    """Of a mute."""
    zone: DrawnZone | None = None

    def encode(self) -> bytes:
        return msgspec.json.encode({"version": ACTION_FORMAT.version, **msgspec.to_builtins(self)})

    def holds_at(self, now_s: float) -> bool:
        return self.until is None or now_s < self.until.timestamp()


def decode_key(key: bytes | None) -> Key:
    """Raises `ValueError`. Compaction compares bytes, so a key has only one spelling."""
    decoded = msgspec.json.decode(key or b"", type=Key)
    if decoded.encode() != key:
        raise ValueError("its key is not compact JSON")
    return decoded


def decode_action(key: Key, value: bytes) -> Action:
    """Raises `ValueError`."""
    if len(value) > MAX_RECORD_BYTES:
        raise ValueError(f"it is over {MAX_RECORD_BYTES >> 10} KiB")
    try:
        fields = msgspec.json.decode(value, type=dict[str, Any])
        version = msgspec.convert(fields.pop("version", None), int)
        action = msgspec.convert(ACTION_FORMAT.upgrade(fields, version), Action)
    except (NewerFormatError, RecursionError) as error:
        raise ValueError(str(error)) from None
    subject = key.subject
    if not subject or subject != subject[:MAX_NAME_LENGTH].strip() or _CONTROL.search(subject):
        raise ValueError(f"its name should be one line of 1 to {MAX_NAME_LENGTH} characters")
    if (key.kind == "mute", key.kind == "zone") != (bool(action.until), bool(action.zone)):
        raise ValueError(f"its fields are not those of the kind {key.kind}")
    if action.zone:
        zone = parse_zone(feature_of(key, action.zone))
        corners = sum(len(ring) - 2 for rings in zone.polygons for ring in rings)
        if corners > MAX_CORNERS:
            raise ValueError(f"it has more than {MAX_CORNERS} corners")
    return action


def feature_of(key: Key, zone: DrawnZone) -> dict[str, Any]:
    """As `incidents.zones` reads it."""
    properties = {"name": key.subject, **msgspec.to_builtins(zone)}
    geometry = properties.pop("geometry")
    if key.fleet:
        properties["fleet"] = key.fleet
    return {"type": "Feature", "properties": properties, "geometry": geometry}
