"""The `match.found` event. Its subject is the object."""

from typing import NotRequired

from typing_extensions import TypedDict

from stream_engine.analyzers.places.events import DoubtName
from stream_engine.core.events import Time

MATCH_FOUND = "match.found"


class MatchData(TypedDict):
    """The data of `match.found`. The subject is the object."""

    id: str
    route: str
    start: Time
    """When the object was within the radius of the first point; `end`, of the last."""
    end: Time
    distance: float
    """Metres: the sum over the aligned pairs under `dtw`, and the greatest under `frechet`."""
    measure: str
    doubt: NotRequired[DoubtName]
    """Only if a fault of the feed may be its cause. It then pages nobody."""
