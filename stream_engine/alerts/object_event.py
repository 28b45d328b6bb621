"""One object's entry, overstay, stop or match, as an incident of its own, so that it pages alike.

The incident's id is a keyed hash. Without the key, trying known object ids would reveal its own.
"""

import hmac
from typing import Any

import msgspec

from stream_engine.alerts.incident_event import IncidentEvent, IncidentFacts, Moment
from stream_engine.analyzers.incidents.gazetteer import place_name
from stream_engine.analyzers.places import events as places
from stream_engine.analyzers.watches.events import MATCH_FOUND
from stream_engine.core.events import TYPE_PREFIX

KINDS = {
    places.VISIT_STARTED: "entry",
    places.VISIT_OVERSTAYED: "overstay",
    places.STOP_STARTED: "stop",
    MATCH_FOUND: "route",
}
"""By the event that opens a page."""
_ENDS = {places.VISIT_ENDED: ("entry", "overstay"), places.STOP_ENDED: ("stop",)}

LAPSED = "lapsed"
_ROUTE_PAGE_S = 900
_LONGEST_PAGE_S = 86_400
"""An end can be lost with the workers' state, and no page may fire for ever."""


class _Envelope(msgspec.Struct):
    type: str


class _Data(msgspec.Struct):
    start: str
    fleet: str = ""
    zone: str | None = None
    route: str | None = None
    position: tuple[float, float] | None = None
    center: tuple[float, float] | None = None
    dwell_s: float | None = None
    max_stay_s: float | None = None
    reason: str | None = None
    doubt: str | None = None


class _Published(msgspec.Struct):
    subject: str
    time: Moment
    data: _Data


def read_object_events(message: bytes, key: bytes, *, keeps_id: bool) -> list[IncidentEvent]:
    """What the event opens or ends, which for most events is nothing. Raises `ValueError`."""
    event_type = msgspec.json.decode(message, type=_Envelope).type
    name = event_type.removeprefix(TYPE_PREFIX)
    if not (kinds := (KINDS[name],) if name in KINDS else _ENDS.get(name)):
        return []
    whole: dict[str, Any] = msgspec.json.decode(message)
    event = msgspec.convert(whole, _Published)
    data, found = event.data, []
    if data.doubt:
        return []
    whole["data"].pop("id", None)
    center = data.position or data.center
    for kind in kinds:
        zone = None if kind == "stop" else data.zone  # A stop's centre can drift out of its zone.
        names_it = kind, event.subject, zone, data.route, data.start, *filter(None, [data.fleet])
        identity = msgspec.json.encode(names_it)
        subject = f"{kind}-{hmac.digest(key, identity, 'sha256')[:12].hex()}"
        names = {"id": f"{subject}-{name}", "subject": subject}
        facts = IncidentFacts(
            "unusual",
            center,
            1,
            kind=kind,
            zone=data.zone,
            reason=None if name in KINDS else data.reason or "left",
            route=data.route,
            dwell_s=data.dwell_s,
            max_stay_s=data.max_stay_s,
            fleet=data.fleet,
            place=center and place_name(*center),
            start=msgspec.convert(data.start, Moment),
        )
        found.append(
            IncidentEvent(
                names["id"],
                event_type,
                subject,
                event.time,
                facts,
                msgspec.json.encode(whole | names),
                event.subject if keeps_id else None,
            )
        )
    return found


def lapses_s(event: IncidentEvent) -> float:
    """When its page ends by itself, in the engine's time."""
    return event.time.timestamp() + (_ROUTE_PAGE_S if event.data.route else _LONGEST_PAGE_S)


def lapsed(event: IncidentEvent) -> IncidentEvent:
    return msgspec.structs.replace(event, data=msgspec.structs.replace(event.data, reason=LAPSED))
