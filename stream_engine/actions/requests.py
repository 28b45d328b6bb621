"""Turns the body of a request into an action. A `ValueError` says what is wrong with it."""

from datetime import UTC, datetime
from typing import Annotated, Literal, TypeVar

import msgspec
import shapely

from stream_engine.actions.record import (
    Action,
    DrawnZone,
    Geometry,
    Key,
    Name,
    Note,
    decode_action,
    feature_of,
)
from stream_engine.core.zones.zone_file import parse_zone

MAX_MUTE_S = 7 * 86_400

_Body = TypeVar("_Body")


class _Signed(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    by: Name = ""
    note: Note = ""


class _Mute(_Signed):
    duration_s: Annotated[float, msgspec.Meta(ge=1, le=MAX_MUTE_S)] | None = None
    until: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _Properties(_Signed):
    name: str
    fleet: str | None = None
    mute: bool = False
    capacity: int | None = None
    radius_m: float | None = None
    max_stay_s: float | None = None


class _Feature(msgspec.Struct):
    geometry: Geometry
    properties: _Properties
    type: Literal["Feature"] = "Feature"


def read_acknowledgement(body: bytes, now_s: float) -> Action:
    return _action(_decoded(body, _Signed), now_s)


def read_mute(body: bytes, now_s: float) -> Action:
    asked = _decoded(body, _Mute)
    if (asked.until is None) == (asked.duration_s is None):
        raise ValueError('give either duration_s or until, as in {"duration_s": 1800}')
    until_s = asked.until.timestamp() if asked.until else now_s + (asked.duration_s or 0)
    if not now_s < until_s <= now_s + MAX_MUTE_S:
        raise ValueError(f"until should be within the next {MAX_MUTE_S // 86_400} days")
    return _action(asked, now_s, until=datetime.fromtimestamp(round(until_s), UTC))


def read_zone(body: bytes, fleet: str, now_s: float) -> tuple[Key, Action]:
    feature = _decoded(body, _Feature)
    own = feature.properties
    if own.fleet not in (None, fleet):
        raise ValueError("its property fleet is not the fleet of the request")
    zone = DrawnZone(feature.geometry, own.mute, own.capacity, own.radius_m, own.max_stay_s)
    key, action = Key("zone", fleet, own.name.strip()), _action(own, now_s, zone=zone)
    decode_action(key, action.encode())  # Whoever reads the record must accept it.
    polygons = parse_zone(feature_of(key, zone)).polygons
    if not all(shapely.Polygon(rings[0], rings[1:]).is_valid for rings in polygons):
        raise ValueError("its border crosses itself, or encloses nothing")
    return key, action


def _decoded(body: bytes, kind: type[_Body]) -> _Body:
    try:
        return msgspec.json.decode(body.decode("utf-8-sig").strip() or "{}", type=kind)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _action(
    signed: _Signed, now_s: float, until: datetime | None = None, zone: DrawnZone | None = None
) -> Action:
    time = datetime.fromtimestamp(int(now_s), UTC)
    return Action(time, signed.by.strip(), signed.note.strip(), until, zone)
