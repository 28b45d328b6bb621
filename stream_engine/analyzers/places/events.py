"""The events of stops and visits. The subject is the object."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from stream_engine.core.events import Position, Time

TOPIC = "places"

STOP_STARTED = "stop.started"
STOP_ENDED = "stop.ended"
VISIT_STARTED = "visit.started"
VISIT_OVERSTAYED = "visit.overstayed"
VISIT_ENDED = "visit.ended"

EndReason = Literal["left", "silence", "end_of_input", "zone_removed"]
REASONS: tuple[EndReason, ...] = ("left", "silence", "end_of_input", "zone_removed")
"""Arrays hold a reason's place in this."""
LEFT, SILENCE, END_OF_INPUT, ZONE_REMOVED = range(len(REASONS))

DoubtName = Literal["stale", "misplaced", "double"]
"""The name of a `Doubt`, in lower case."""


class _StopData(TypedDict):
    start: Time
    """The time of its first ping."""
    center: Position
    """The mean of its pings so far."""
    zone: str | None
    """The smallest named zone that holds the centre."""


class StopStartedData(_StopData):
    doubt: NotRequired[DoubtName]
    """Only if a fault of the feed may be its cause. It then pages nobody."""


class StopEndedData(_StopData):
    end: Time
    """The time of its last ping."""
    dwell_s: float
    reason: Literal["left", "silence", "end_of_input"]


class _VisitData(TypedDict):
    zone: str
    """Its name. Without one, `Zone` and its place in the file."""
    start: Time
    """The time of the first ping inside."""
    position: Position
    """Of that ping. In the later events, of the ping at `start` plus `dwell_s`."""
    occupancy: int
    """The zone's open visits, just after this event."""


class VisitStartedData(_VisitData):
    doubt: NotRequired[DoubtName]
    """Only if a fault of the feed may be its cause. It then pages nobody."""


class VisitOverstayedData(VisitStartedData):
    dwell_s: float
    max_stay_s: float


class VisitEndedData(_VisitData):
    end: Time
    """The time of its last ping."""
    dwell_s: float
    reason: EndReason
