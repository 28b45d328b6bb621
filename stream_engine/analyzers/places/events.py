"""The events of stops and visits. The subject is the object."""

from typing import Literal

from typing_extensions import TypedDict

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


class StopStartedData(TypedDict):
    start: str
    """The time of its first ping."""
    center: list[float]
    """The mean of its pings so far."""
    zone: str | None
    """The smallest named zone that holds the centre."""


class StopEndedData(StopStartedData):
    end: str
    """The time of its last ping."""
    dwell_s: float
    reason: Literal["left", "silence", "end_of_input"]


class VisitStartedData(TypedDict):
    zone: str
    """Its name. Without one, `Zone` and its place in the file."""
    start: str
    """The time of the first ping inside."""
    position: list[float]
    """Of that ping. In the later events, of the ping at `start` plus `dwell_s`."""
    occupancy: int
    """The zone's open visits, just after this event."""


class VisitOverstayedData(VisitStartedData):
    dwell_s: float
    max_stay_s: float


class VisitEndedData(VisitStartedData):
    end: str
    """The time of its last ping."""
    dwell_s: float
    reason: EndReason
