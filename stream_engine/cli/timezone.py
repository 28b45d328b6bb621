"""The time zone in which commands speak to people."""

from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike

from stream_engine.analyzers.incidents.gazetteer import timezone_amid
from stream_engine.analyzers.routine import timezone_name
from stream_engine.core.settings import Settings


def shown_timezone(settings: Settings, places: ArrayLike) -> ZoneInfo | None:
    """The one that is set or else, as on the map, that of the places: rows of (lon, lat)."""
    name = timezone_name(settings) or timezone_amid(np.asarray(places))
    return ZoneInfo(name) if name else None
