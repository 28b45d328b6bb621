"""What can be wrong with a feed whose pings are each valid."""

from enum import StrEnum
from typing import NamedTuple


class Fault(StrEnum):
    """The values are the names in metrics and in the Python API."""

    FALSE_PLACE = "false_place"
    FROZEN = "frozen"
    COARSE = "coarse"
    CHANGING_IDS = "changing_ids"
    DOUBLE_IDS = "double_ids"
    SHARED_IDS = "shared_ids"
    SWAPPED = "swapped"
    LOST_SIGN = "lost_sign"
    SILENT_WHEN_PARKED = "silent_when_parked"


class Sighting(NamedTuple):
    objects: int
    """How many it touched at once."""
    time_s: int
    place: tuple[float, float] | None = None
    """Of a false place, as longitude and latitude."""
    area: tuple[int, int, int, int] | None = None
    """An `input.area` that holds the other objects, and not those that it touched."""
    pause_s: float | None = None
    """The longest of the parked objects' silences."""
