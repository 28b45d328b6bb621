"""The zones' borders, thinned to what a page can draw."""

from typing import Any

import numpy as np

from stream_engine.analyzers.zones import zones_of
from stream_engine.core.arrays import Floats
from stream_engine.core.settings import Settings

MAX_ZONES = 2000
"""The first in the file are drawn."""
MAX_CORNERS = 50_000
"""Past it, every ring keeps only each nth corner."""

_MIN_CORNERS = 8


def borders_of(settings: Settings) -> list[dict[str, Any]]:
    zones = zones_of(settings)[:MAX_ZONES]
    corners = sum(len(ring) for zone in zones for rings in zone.polygons for ring in rings)
    stride = corners // MAX_CORNERS + 1
    return [
        {
            "name": zone.name,
            "polygons": [[_thinned(ring, stride) for ring in rings] for rings in zone.polygons],
        }
        for zone in zones
    ]


def _thinned(ring: Floats, stride: int) -> Floats:
    return np.ascontiguousarray(ring[:: max(min(stride, len(ring) // _MIN_CORNERS), 1)].round(5))
