"""An incident event, as far as alerting reads it."""

from datetime import datetime
from typing import Annotated

import msgspec

from stream_engine.alerts.settings import INCIDENTS, HookSettings
from stream_engine.analyzers.incidents import events
from stream_engine.core.events import TYPE_PREFIX, Event
from stream_engine.core.times import iso_time
from stream_engine.kafka.storage.members_log import MemberList

_Identifier = Annotated[str, msgspec.Meta(pattern=r"^[!-~]{1,200}\Z")]
"""It goes into headers, keys and logs."""
Moment = Annotated[datetime, msgspec.Meta(tz=True)]


class IncidentFacts(msgspec.Struct, frozen=True):
    assessment: events.Assessment
    center: tuple[float, float] | None
    """None for a watched route."""
    size: int
    expected_size: int | None = None
    peak_size: int | None = None
    kind: str = "gathering"
    zone: str | None = None
    reason: str | None = None
    summary: str = ""
    score: float = 0
    """Events of release 0.1.0 have neither."""
    route: str | None = None
    dwell_s: float | None = None
    max_stay_s: float | None = None
    fleet: str = ""
    place: str | None = None
    shared: dict[str, str] = {}
    start: Moment | None = None
    end: Moment | None = None
    expected_time: Moment | None = None

    @property
    def objects_affected(self) -> int:
        """A closure is as large as the traffic that it keeps out."""
        return max(self.size, self.expected_size or 0) if self.kind == "closure" else self.size


class IncidentEvent(msgspec.Struct, frozen=True):
    id: _Identifier
    type: str
    subject: _Identifier
    time: Moment
    data: IncidentFacts
    message: bytes = b""
    """The whole event, as it was published, but with no object id."""
    object_id: str | None = None
    """If it is of one object, and some hook asks for ids."""
    members: MemberList | None = None
    """If it is an incident's, and some hook asks for ids."""

    @property
    def key(self) -> str:
        return incident_key(self.data.fleet, self.subject)

    @property
    def name(self) -> str:
        return self.type.removeprefix(TYPE_PREFIX)

    @property
    def is_of_object(self) -> bool:
        """See `object_event.py`."""
        return self.name not in events.NAMES

    @property
    def is_end(self) -> bool:
        return self.data.reason is not None if self.is_of_object else self.name == events.ENDED

    def matches_route(self, hook: HookSettings) -> bool:
        if hook.fleets and self.data.fleet not in hook.fleets:
            return False
        if self.is_of_object:
            route, zone = self.data.route, self.data.zone
            place, wanted = (route, hook.routes) if route else (zone, hook.zones)
            return self.name in hook.events and (not wanted or place in wanted)
        return (
            INCIDENTS in hook.events
            and self.data.assessment in hook.assessments
            and self.data.kind in hook.kinds
            and hook.takes_shared(self.data.shared)
            and self.data.objects_affected >= hook.min_size
            and (not hook.zones or self.data.zone in hook.zones)
            and (hook.forecasts or self.name != events.FORECAST)
        )


def incident_key(fleet: str, incident: str) -> str:
    """Ids collide between fleets. An id has no space."""
    return f"{incident} {fleet}" if fleet else incident


def read_incident_event(message: bytes) -> IncidentEvent | None:
    """None unless it is an incident event."""
    try:
        event = msgspec.convert(msgspec.json.decode(message), IncidentEvent)
    except (ValueError, RecursionError):
        return None
    if event.is_of_object or not event.data.center:
        return None
    return msgspec.structs.replace(event, message=message, object_id=None, members=None)


def as_incident_event(event: Event, pipeline: str) -> IncidentEvent:
    """For an incident event that was never on the topic."""
    incident_event = read_incident_event(event.to_json(pipeline))
    assert incident_event is not None
    return incident_event


def presumed_end(last: IncidentEvent, time_s: int) -> Event:
    """The event that the detector would have published, had it not lost the incident."""
    state = msgspec.json.decode(last.message)["data"]
    is_forecast = last.name == events.FORECAST
    state = {"place": None, "shared": {}} | state  # An event of release 0.1.0 has neither.
    data = {name: state[name] for name in events.IncidentData.__annotations__ if name in state} | {
        "reason": "withdrawn" if is_forecast else "data_lost",
        "end": iso_time(last.time.timestamp()),
        "merged_into": None,
        "was_unusual": last.data.assessment == "unusual" and not is_forecast,
    }
    if last.data.fleet:
        data["fleet"] = last.data.fleet
    return Event(events.ENDED, last.subject, time_s, data)
