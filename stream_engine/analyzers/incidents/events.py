"""What incident events hold. The subject is the incident's id. No object id is ever in them.

One subject's events are: at most one `forecast`; then `started` and any number of `updated`, unless
the forecast is withdrawn; and last, exactly one `ended`. Each event holds the whole state.
"""

from typing import Literal

from typing_extensions import TypedDict

from stream_engine.core.events import Position, Time
from stream_engine.core.geo.outline import Outline

FORECAST = "incident.forecast"
STARTED = "incident.started"
UPDATED = "incident.updated"
ENDED = "incident.ended"
NAMES = (FORECAST, STARTED, UPDATED, ENDED)

Assessment = Literal["unusual", "routine", "learning", "muted"]
Kind = Literal["gathering", "occupancy", "convoy", "flock", "closure", "surge", "slowdown", "stall"]
TRAVELLING_KINDS = ("convoy", "flock")
EndReason = Literal["dispersed", "merged", "data_lost", "withdrawn"]
Change = Literal["assessment", "size", "place", "zone", "links", "kind", "score", "shared"]


class IncidentData(TypedDict):
    """The data of `incident.started`, and what the other incident events share."""

    kind: Kind
    """It can change while a disruption grows, as from a surge to the closure that causes it."""
    assessment: Assessment
    summary: str
    """A sentence for people: what was seen, against what is usual."""
    score: float
    """To rank by: the strongest evidence so far, where 1 is just enough to be unusual."""
    start: Time
    """When the objects came together, which is before the incident could be confirmed."""
    center: Position
    outline: Outline
    size: int
    """The objects that are there. For a disruption, those that its summary counts."""
    staying: int
    """Those of them that have been there for long enough to count as staying."""
    expected_size: int | None
    """The usual size at this place and time. Null until that time of day has been watched."""
    peak_size: int
    zone: str | None
    place: str | None
    """The nearest named place, as `Wola`, or from afar as `12 km SE of Suez`."""
    shared: dict[str, str]
    """The values of attributes that most of its objects have, as `{"line": "523"}`."""
    capacity: int | None
    """The zone's, if one applies now."""
    classes: dict[str, int]
    """How many of the objects are of each class. Empty without a classifier."""
    split_from: str | None
    merged_from: list[str]
    """The latest incidents that ended by merging into this one."""


class ForecastData(IncidentData):
    probability: float
    """That a gathering is confirmed here."""
    expected_time: Time
    """When it would be."""


class UpdatedData(IncidentData):
    changes: list[Change]


class EndedData(IncidentData):
    """The centre, outline, zone and capacity are its peak's. The rest is as it was last seen."""

    reason: EndReason
    """`withdrawn` ends a forecast that never started."""
    end: Time
    """The last tick at which it was seen."""
    merged_into: str | None
    was_unusual: bool
    """At any time since it started."""
