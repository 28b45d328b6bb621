"""What the pattern events hold."""

from typing_extensions import TypedDict

from stream_engine.core.events import Position, Time
from stream_engine.core.geo.outline import Outline


class CrowdData(TypedDict):
    """`crowd.closed`. The centre and the outline are those of its largest cluster."""

    start: Time
    end: Time
    peak_size: int
    center: Position
    outline: Outline
    exact: bool


class GatheringData(CrowdData):
    """`gathering.active`, with the present cluster's centre and outline, and `gathering.closed`."""

    participators: list[str]
