"""The `object.classified` event. Its subject is the object."""

from typing_extensions import TypedDict

from stream_engine.core.events import Time

NAME = "object.classified"


class ClassifiedData(TypedDict):
    label: str
    probability: float
    previous: str | None
    """The class that it had until now, if any."""
    start: Time
    """The time of the first ping that the verdict rests on."""
    pings: int
    """How many it rests on."""
