"""Geometry columns, as WKB that is valid and does not cross the antimeridian."""

from itertools import pairwise

import numpy as np
import polars as pl
import shapely

from stream_engine.core.arrays import Array, Floats


def of_geojson(texts: pl.Series) -> pl.Series:
    shapes = shapely.from_geojson(texts.to_numpy(), on_invalid="ignore")
    return _wkb(shapely.make_valid(shapes))


def of_points(lon: pl.Series, lat: pl.Series) -> pl.Series:
    points = shapely.points(lon.to_numpy(), lat.to_numpy())
    points[(lon + lat).is_null().to_numpy()] = None
    return _wkb(points)


def of_lines(lines: pl.Series) -> pl.Series:
    """A line of no length is not valid, so the path of an object that stands still is a point."""
    sizes = lines.list.len().fill_null(0).to_numpy().astype(np.int64)
    points = lines.filter(sizes > 0).explode()
    xy = np.column_stack([points.list.get(axis).to_numpy() for axis in (0, 1)])
    rows, starts = np.repeat(np.arange(len(lines)), sizes), np.cumsum(sizes) - sizes
    steps, is_within = np.diff(xy, axis=0), rows[1:] == rows[:-1]
    moves = np.bincount(rows[1:][is_within & steps.any(axis=1)], minlength=len(lines)) > 0
    shapes = np.full(len(lines), None)
    stands = ~moves & (sizes > 0)
    shapes[stands] = shapely.points(xy[starts[stands]])
    if moves.any():
        shapely.linestrings(xy[moves[rows]], indices=rows[moves[rows]], out=shapes)
    for row in np.unique(rows[1:][is_within & (np.abs(steps[:, 0]) > 180)]):
        shapes[row] = _cut_at_antimeridian(xy[starts[row] : starts[row] + sizes[row]])
    return _wkb(shapes)


def _cut_at_antimeridian(line: Floats) -> shapely.Geometry:
    parts = [[tuple(line[0])]]
    for (lon, lat), (next_lon, next_lat) in pairwise(line):
        if abs(next_lon - lon) > 180:
            edge = np.copysign(180, lon)
            width = next_lon + 2 * edge - lon
            crossing = lat + (next_lat - lat) * (edge - lon) / width if width else lat
            parts[-1].append((edge, crossing))
            parts.append([(-edge, crossing)])
        parts[-1].append((next_lon, next_lat))
    parts = [part for part in parts if len(set(part)) > 1]
    return shapely.MultiLineString(parts) if parts else shapely.Point(line[0])


def _wkb(shapes: Array) -> pl.Series:
    return pl.Series(shapely.to_wkb(shapes, flavor="iso").tolist(), dtype=pl.Binary)
