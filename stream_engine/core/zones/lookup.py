"""Zones: places that the operator has named, muted or given a capacity.

A zone's rule applies to an incident when the zone holds at least half of its objects, so a muted
depot does not silence a jam that merely passes it. Of several zones, the smallest wins.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
from rtree.index import Index

from stream_engine.core.arrays import Bools, Floats
from stream_engine.core.geo.sphere import lon_lat
from stream_engine.core.kernel import kernel
from stream_engine.core.zones.schedule import Period


class Circle(NamedTuple):
    lon: float
    lat: float
    radius_m: float


@dataclass(frozen=True)
class Zone:
    name: str | None
    mute: bool
    capacity: int | None
    schedule: Sequence[Period]
    """When `mute` and `capacity` apply. Empty for always."""
    polygons: Sequence[Sequence[Floats]]
    """Each is an outer ring of `[lon, lat]`, then its holes."""
    arrivals: bool = False
    """Whether arrivals here are predicted. Such a zone has a name."""
    max_stay_s: float | None = None
    circle: Circle | None = None
    """The exact shape, if `polygons` only approximates it."""

    def holds(self, points: Floats) -> Bools:
        inside = np.zeros(len(points), np.bool_)
        for rings in self.polygons:
            inside |= np.logical_xor.reduce([_encircled(points, ring) for ring in rings])
        return inside

    def has_rule_at(self, local: datetime) -> bool:
        in_hours = not self.schedule or any(period.holds(local) for period in self.schedule)
        return in_hours and (self.mute or self.capacity is not None)

    @property
    def square_degrees(self) -> float:
        outer = (rings[0] - rings[0][0] for rings in self.polygons)
        return sum(abs(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2 for x, y in (ring.T for ring in outer))


class Ruling(NamedTuple):
    name: str | None = None
    mute: bool = False
    capacity: int | None = None


class Zones:
    def __init__(self, zones: Sequence[Zone]) -> None:
        self._zones = sorted(zones, key=lambda zone: zone.square_degrees)
        boxes = [
            (number, _box(rings[0]), None)
            for number, zone in enumerate(self._zones)
            for rings in zone.polygons
        ]
        self._index = Index(iter(boxes)) if boxes else None

    def ruling(self, xyz: Floats, local: datetime) -> Ruling:
        """For objects at these positions. A zone that holds only their centre still names them."""
        if self._index is None:
            return Ruling()
        points = lon_lat(np.vstack((xyz, xyz.sum(axis=0))))
        name, ruler = None, None
        for number in sorted(set(self._index.intersection(_box(points)))):
            zone = self._zones[number]
            inside = zone.holds(points)
            holds_most = 2 * inside[:-1].sum() >= len(xyz)
            if name is None and (holds_most or inside[-1]):
                name = zone.name
            if ruler is None and holds_most and zone.has_rule_at(local):
                ruler = zone
        return Ruling(name, ruler.mute, ruler.capacity) if ruler else Ruling(name)


def _box(points: Floats) -> tuple[float, ...]:
    return (*points.min(axis=0), *points.max(axis=0))


@kernel
def _encircled(points: Floats, ring: Floats) -> Bools:
    """By the parity of the closed ring's crossings to the east of each point."""
    inside = np.zeros(len(points), np.bool_)
    for edge in range(len(ring) - 1):
        x0, y0, x1, y1 = ring[edge, 0], ring[edge, 1], ring[edge + 1, 0], ring[edge + 1, 1]
        for row in range(len(points)):
            x, y = points[row, 0], points[row, 1]
            if (y0 > y) != (y1 > y) and x < x0 + (y - y0) / (y1 - y0) * (x1 - x0):
                inside[row] = not inside[row]
    return inside
