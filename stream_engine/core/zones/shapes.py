"""Zones as arrays, and the kernels that tell whether a position is in one, or near it.

A shape is a circle, or one polygon with its holes. Its border belongs to it. An edge is straight in
longitude and latitude, as in GeoJSON, and distances to it are along great circles.

A polygon is cut into bands of latitude, each with the edges that reach it, so that a test reads few
edges however many the polygon has.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_engine.core.arrays import Floats, Ints
from stream_engine.core.geo.sphere import EARTH_RADIUS_M, chord_within, unit_vector, unit_vectors
from stream_engine.core.kernel import kernel
from stream_engine.core.zones.lookup import Circle, Zone

WEST, SOUTH, EAST, NORTH = range(4)

_ROUNDING_DEGREES = 1e-12
"""A position this near an edge is on it. It is a tenth of a micrometre."""
_ROUNDING_CHORD = math.radians(_ROUNDING_DEGREES)


class Shapes(NamedTuple):
    first_shape: Ints
    """Of each zone, then the number of shapes. The other `first_` arrays are alike."""
    box: Floats
    """No box crosses the antimeridian: a circle that does is two shapes."""
    circle: Floats
    """The centre's unit vector, and the radius in metres, which is 0 for a polygon."""
    first_band: Ints
    first_edge: Ints
    edge: Floats
    """The longitude and latitude of one end, then of the other."""

    @staticmethod
    def of(zones: Sequence[Zone]) -> "Shapes":
        counts, circles, rings, ring_shapes = [], [], [np.empty((0, 2))], [0]
        boxes: list[tuple[float, float, float, float]] = []
        for zone in zones:
            own = _circle_boxes(zone.circle) if zone.circle else [_NO_BOX] * len(zone.polygons)
            for number, polygon in enumerate(() if zone.circle else zone.polygons, len(boxes)):
                rings += polygon
                ring_shapes += [number] * len(polygon)
            counts.append(len(own))
            boxes += own
            circles += [zone.circle or (0, 0, 0)] * len(own)
        box = np.array(boxes, np.float64).reshape(-1, 4)
        lon, lat, radius_m = np.array(circles, np.float64).reshape(-1, 3).T.copy()
        corners = np.concatenate(rings)
        ring = np.repeat(np.arange(len(rings)), [len(each) for each in rings])
        starts = np.flatnonzero(ring[1:] == ring[:-1])
        edge = np.hstack((corners[starts], corners[starts + 1]))
        shape = np.array(ring_shapes)[ring[starts]]
        for axis in range(2):
            np.minimum.at(box[:, axis], shape, edge[:, axis])
            np.maximum.at(box[:, axis + 2], shape, edge[:, axis])
        box += np.array((-2, -2, 2, 2)) * _ROUNDING_DEGREES
        circle = np.column_stack((unit_vectors(lon, lat), radius_m))
        return Shapes(firsts(np.array(counts, np.int64)), box, circle, *_bands(box, shape, edge))

    def boxes_around(self, margin_m: float) -> Floats:
        """For each zone, a box that holds all that is within the margin of it."""
        lat_reach = math.degrees((margin_m + 1e-3) / EARTH_RADIUS_M)
        lows = np.minimum.reduceat(self.box[:, :2], self.first_shape[:-1])
        highs = np.maximum.reduceat(self.box[:, 2:], self.first_shape[:-1])
        lows[:, 1], highs[:, 1] = lows[:, 1] - lat_reach, highs[:, 1] + lat_reach
        to_pole = 90 - np.maximum(-lows[:, 1], highs[:, 1])
        lon_reach = 90 * lat_reach / np.maximum(to_pole, 1e-12)
        lows[:, 0], highs[:, 0] = lows[:, 0] - lon_reach, highs[:, 0] + lon_reach
        wraps = (lows[:, 0] <= -180) | (highs[:, 0] >= 180)
        lows[wraps, 0], highs[wraps, 0] = -180, 180
        return np.hstack((lows, highs))


_NO_BOX = (math.inf, math.inf, -math.inf, -math.inf)


def firsts(counts: Ints) -> Ints:
    """Where each of these runs begins, then where the last ends."""
    return np.concatenate(([0], np.cumsum(counts)))


def ranges(lows: Ints, highs: Ints) -> tuple[Ints, Ints]:
    """Each whole number from each low to its high, after the row that it comes from."""
    counts = highs - lows + 1
    rows = np.repeat(np.arange(len(lows)), counts)
    return rows, np.arange(len(rows)) + (lows - firsts(counts)[:-1])[rows]


def _circle_boxes(circle: Circle) -> list[tuple[float, float, float, float]]:
    angle = (circle.radius_m + 1e-3) / EARTH_RADIUS_M
    south, north = circle.lat - math.degrees(angle), circle.lat + math.degrees(angle)
    if max(-south, north) >= 90:
        return [(-180, max(south, -90), 180, min(north, 90))]
    half = math.degrees(math.asin(min(math.sin(angle) / math.cos(math.radians(circle.lat)), 1)))
    spans = ((circle.lon - half + turn, circle.lon + half + turn) for turn in (0, -360, 360))
    return [(max(w, -180), south, min(e, 180), north) for w, e in spans if w <= 180 and e >= -180]


def _bands(box: Floats, shape: Ints, edge: Floats) -> tuple[Ints, Ints, Floats]:
    """As many bands as keep the copies of a shape's edges to about three times their number."""
    south, height = box[:, SOUTH], box[:, NORTH] - box[:, SOUTH]
    low, high = np.sort(edge[:, 1::2]).T + np.array([[-1], [1]]) * _ROUNDING_DEGREES
    edges, climbed = (np.bincount(shape, weights, len(box)) for weights in (None, high - low))
    counts = np.clip(edges * height / np.maximum(climbed, height), 1, None).astype(np.int64)
    first_band = firsts(counts)
    ends = (((lat - south[shape]) / height[shape] * counts[shape]) for lat in (low, high))
    rows, band = ranges(*(np.clip(end.astype(np.int64), 0, counts[shape] - 1) for end in ends))
    band += first_band[shape[rows]]
    first_edge = firsts(np.bincount(band, minlength=first_band[-1]))
    return first_band, first_edge, edge.take(rows[np.argsort(band, kind="stable")], axis=0)


@kernel
def polygon_holds(edge: Floats, first: int, stop: int, lon: float, lat: float) -> bool:
    """Takes the rows of the position's band. By the parity of the edges that cross to the east.

    The kernels that run for each ping take single arrays: numba counts references to each array of
    a tuple at every call, which costs more than the test.
    """
    is_inside = is_on_border = False
    for row in range(first, stop):
        x0, y0 = edge[row, 0] - lon, edge[row, 1] - lat
        x1, y1 = edge[row, 2] - lon, edge[row, 3] - lat
        turn = x0 * y1 - x1 * y0
        is_inside ^= ((y0 > 0) != (y1 > 0)) & ((turn > 0) == (y1 > y0))
        if abs(turn) <= _ROUNDING_DEGREES * (abs(x1 - x0) + abs(y1 - y0)):
            beyond = max(min(x0, x1), -max(x0, x1), min(y0, y1), -max(y0, y1))
            is_on_border |= beyond <= _ROUNDING_DEGREES
    return is_inside | is_on_border


@kernel
def is_within(shapes: Shapes, zone: int, lon: float, lat: float, margin_m: float) -> bool:
    """Whether the position is in the zone, or at most this far outside it."""
    first_shape, box, circle, first_band, first_edge, edge = shapes
    lat_reach = math.degrees(margin_m / EARTH_RADIUS_M) + _ROUNDING_DEGREES
    # The true reach is an arcsine over a cosine. This bounds both from above, with no such call.
    lon_reach = lat_reach * 90 / (90 - abs(lat))
    lon_reach = 1.05 * lon_reach if lon_reach < 28 else 360.0
    for shape in range(first_shape[zone], first_shape[zone + 1]):
        lat_gap = max(box[shape, SOUTH] - lat, lat - box[shape, NORTH])
        lon_gap = _lon_gap(lon, box[shape, WEST], box[shape, EAST])
        if lat_gap > lat_reach or lon_gap > lon_reach:
            continue
        if circle[shape, 3]:
            return is_near_circle(circle, shape, lon, lat, margin_m)
        band = band_of(box, first_band, shape, lat)
        if polygon_holds(edge, first_edge[band], first_edge[band + 1], lon, lat):
            return True
        lowest = band_of(box, first_band, shape, lat - lat_reach)
        highest = band_of(box, first_band, shape, lat + lat_reach)
        for row in range(first_edge[lowest], first_edge[highest + 1]):
            x0, y0, x1, y1 = edge[row, 0], edge[row, 1], edge[row, 2], edge[row, 3]
            if (
                min(y0, y1) - lat_reach <= lat <= max(y0, y1) + lat_reach
                and _lon_gap(lon, min(x0, x1), max(x0, x1)) <= lon_reach
                and _is_near_edge((x0, y0, x1, y1), lon, lat, margin_m)
            ):
                return True
    return False


@kernel
def band_of(box: Floats, first_band: Ints, shape: int, lat: float) -> int:
    count: int = first_band[shape + 1] - first_band[shape]
    share = (lat - box[shape, SOUTH]) / (box[shape, NORTH] - box[shape, SOUTH])
    return int(first_band[shape]) + min(max(int(share * count), 0), count - 1)


@kernel
def _lon_gap(lon: float, west: float, east: float) -> float:
    """The shorter way round. Not above 0 between the two."""
    gap = max(west - lon, lon - east)
    return min(gap, 360 - gap - (east - west))


@kernel
def is_near_circle(circle: Floats, shape: int, lon: float, lat: float, margin_m: float) -> bool:
    x, y, z = unit_vector(lon, lat)
    x, y, z = x - circle[shape, 0], y - circle[shape, 1], z - circle[shape, 2]
    squared_chord: float = x * x + y * y + z * z
    return squared_chord <= chord_within(circle[shape, 3] + margin_m) ** 2


@kernel
def _is_near_edge(
    edge: tuple[float, float, float, float], lon: float, lat: float, margin_m: float
) -> bool:
    """Walks along the edge in straight pieces, and halves a piece while its bend leaves doubt."""
    lon0, lat0, lon1, lat1 = edge
    reach, point = chord_within(margin_m) + _ROUNDING_CHORD, unit_vector(lon, lat)
    turn, climb = math.radians(abs(lon1 - lon0)), math.radians(abs(lat1 - lat0))
    widest = math.cos(math.radians(min(abs(lat0), abs(lat1)))) if lat0 * lat1 > 0 else 1.0
    # A curve leaves its chord by at most an eighth of its greatest second derivative.
    whole_bend = (widest * turn * turn + 2 * turn * climb + climb * climb) / 8
    done, step, start = 0.0, 1.0, unit_vector(lon0, lat0)
    while done < 1:
        step = min(step, 1 - done)
        end = unit_vector(
            lon0 + (done + step) * (lon1 - lon0), lat0 + (done + step) * (lat1 - lat0)
        )
        chord, bend = _chord_to_segment(point, start, end), whole_bend * step * step
        if chord + bend <= reach:
            return True
        if chord - bend > reach or bend < _ROUNDING_CHORD / 2:
            done, step, start = done + step, 2 * step, end
        else:
            step /= 2
    return False


_Vector = tuple[float, float, float]


@kernel
def _chord_to_segment(point: _Vector, start: _Vector, end: _Vector) -> float:
    x, y, z = point[0] - start[0], point[1] - start[1], point[2] - start[2]
    dx, dy, dz = end[0] - start[0], end[1] - start[1], end[2] - start[2]
    along = (x * dx + y * dy + z * dz) / max(dx * dx + dy * dy + dz * dz, 1e-300)
    along = min(max(along, 0.0), 1.0)
    return math.sqrt((x - along * dx) ** 2 + (y - along * dy) ** 2 + (z - along * dz) ** 2)
