"""What the events of convoys, flocks and swarms hold."""

import hashlib

from typing_extensions import TypedDict

from stream_engine.core.arrays import Floats, Texts
from stream_engine.core.events import Position, Time
from stream_engine.core.geo.outline import Outline, center, outline
from stream_engine.core.identity import strings
from stream_engine.core.times import iso_time


class ComovementData(TypedDict):
    """The centre, the outline and the group are those at `end`."""

    start: Time
    end: Time
    ticks: int
    """How many it was together for. A swarm's need not be consecutive."""
    members: list[str]
    group: str | None
    """The members' value of the `group_by` attribute."""
    center: Position
    outline: Outline
    exact: bool


def comovement_data(
    span_s: tuple[int, int], ticks: int, ids: Texts, group: bytes, xyz: Floats, *, exact: bool
) -> ComovementData:
    return {
        "start": iso_time(span_s[0]),
        "end": iso_time(span_s[1]),
        "ticks": ticks,
        "members": sorted(strings(ids)),
        "group": group.decode() or None,
        "center": center(xyz),
        "outline": outline(xyz),
        "exact": exact,
    }


def subject_of(kind: str, data: ComovementData) -> str:
    """The same in a pattern's `.active` and `.closed`."""
    identity = "\0".join((data["start"], *data["members"]))
    return f"{kind}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
