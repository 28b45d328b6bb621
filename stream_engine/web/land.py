"""The land under the traffic: coasts, lakes, rivers and the names of places.

It comes in square *sheets* of a fixed grid, at a few scales. A page gets the whole world coarsely,
and finer sheets only where its traffic is.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import shapely

from stream_engine.analyzers.incidents.gazetteer import places_within
from stream_engine.analyzers.map_history.packing import pack
from stream_engine.core.arrays import Floats, Floats32, Ints
from stream_engine.web.shorelines import ERROR_M, Resolution, installed, lines_in

MAX_POINTS = 12_000
"""Of a sheet's shores, and of its rivers. Past it, they are drawn more coarsely."""

_MAX_SAMPLE = 5000
_MIN_SHARE = 0.005
"""Of the traffic, for a sheet. Stray positions get none."""
_REACH = 0.3
"""Of a sheet's side: how far around the traffic its scale goes on."""
_MARGIN = 0.02
"""Of a sheet's side. What lies outside is pressed flat against it, and the page cuts it off."""
_KM_PER_DEGREE = 111


class _Scale(NamedTuple):
    degrees: int
    cells: int
    """Along a side. Points are rounded to them."""
    resolution: Resolution
    max_sheets: int
    max_places: int
    """The largest are named."""
    has_rivers: bool


_SCALES = (
    _Scale(360, 1024, "l", max_sheets=1, max_places=60, has_rivers=False),
    _Scale(30, 512, "l", max_sheets=6, max_places=40, has_rivers=False),
    _Scale(5, 1024, "i", max_sheets=8, max_places=40, has_rivers=True),
    _Scale(1, 4096, "f", max_sheets=12, max_places=200, has_rivers=True),
)


def land_around(places: Floats) -> list[str]:
    """The packed sheets for some (lon, lat), coarsest first."""
    return draw_sheets(sheets_around(places))


def sheets_around(places: Floats) -> list[list[int]]:
    """Each one's side, west and south, in degrees."""
    sample = places[:: len(places) // _MAX_SAMPLE + 1]
    return [[scale.degrees, *corner] for scale in _SCALES for corner in _corners(scale, sample)]


def draw_sheets(sheets: Iterable[list[int]]) -> list[str]:
    scales = {
        each.degrees: each._replace(resolution=installed(each.resolution)) for each in _SCALES
    }
    return [_sheet(scales[degrees], west, south) for degrees, west, south in sheets]


def _corners(scale: _Scale, places: Floats) -> list[list[int]]:
    """The south-west corners of the sheets with most of the places on or beside them."""
    moves = _REACH * scale.degrees * np.array([(0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)])
    lon, lat = (places[:, None] + moves).reshape(-1, 2).T
    columns, rows = (lon + 180) % 360 // scale.degrees, (lat.clip(-89, 89) + 90) // scale.degrees
    sheets, counts = np.unique((columns + 360 * rows).astype(np.int64), return_counts=True)
    busiest = np.argsort(-counts, kind="stable")[: scale.max_sheets]
    kept = np.sort(sheets[busiest[counts[busiest] >= _MIN_SHARE * len(places)]]).tolist()
    return [[each % 360 * scale.degrees - 180, each // 360 * scale.degrees - 90] for each in kept]


@lru_cache(maxsize=256)
def _sheet(scale: _Scale, west: int, south: int) -> str:
    corner, cell = np.array([west, south], np.float64), scale.degrees / scale.cells
    box = corner - _MARGIN * scale.degrees, corner + (1 + _MARGIN) * scale.degrees
    shores = lines_in("gshhs", scale.resolution, *box, (2 * cell * _KM_PER_DEGREE) ** 2)
    rivers = lines_in("rivers", scale.resolution, *box) if scale.has_rivers else ()
    places = places_within(
        west, south, west + scale.degrees, south + scale.degrees, scale.max_places
    )
    return pack(
        {
            "west": west,
            "south": south,
            "degrees": scale.degrees,
            "cell": cell,
            "error_m": ERROR_M[scale.resolution],
            "shores": _thinned(_in_cells(line, box, corner, cell) for line in shores),
            "rivers": _thinned(_in_cells(line, box, corner, cell) for line in rivers),
            "places": [
                (each.name, round(each.lon, 3), round(each.lat, 3), each.population)
                for each in places
            ],
        }
    )


def _in_cells(line: Floats32, box: tuple[Floats, Floats], corner: Floats, cell: float) -> Floats:
    """A continent has a million points. Most land on a corner of the box, and go."""
    x, y = (line[:, axis].clip(float(box[0][axis]), float(box[1][axis])) for axis in (0, 1))
    is_new = np.concatenate([[True], (x[1:] != x[:-1]) | (y[1:] != y[:-1])])
    return np.asarray(np.rint((np.column_stack([x[is_new], y[is_new]]) - corner) / cell))


def _thinned(lines: Iterable[Floats]) -> list[Ints]:
    """Each line as its moves in x and y, the first of them from the sheet's corner."""
    shapes = np.array([shapely.linestrings(line) for line in lines if len(line) > 1], object)
    tolerance = 0.7
    while True:
        shapes = shapely.simplify(shapes, tolerance, preserve_topology=False)
        shapes = shapes[shapely.length(shapes) > 4 * tolerance]
        if shapely.get_num_coordinates(shapes).sum() <= MAX_POINTS:
            break
        tolerance *= 1.5
    points = (shapely.get_coordinates(shape).astype(np.int64) for shape in shapes)
    return [np.diff(each, axis=0, prepend=0).ravel() for each in points]
