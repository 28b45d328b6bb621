"""Geometry columns, as WKB that is valid and does not cross the antimeridian."""

import struct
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
    """A line of no length is not valid, so the path of an object that stands still is a point.

    A line's WKB is a header and its numbers. Going through shapely takes five times as long.
    """
    shapes = pl.repeat(None, len(lines), dtype=pl.Binary, eager=True)
    all_sizes = lines.list.len().fill_null(0).to_numpy().astype(np.int64)
    if not len(rows := np.flatnonzero(all_sizes)):
        return shapes
    sizes = all_sizes[rows]
    numbers = lines.filter(all_sizes > 0).explode().explode().to_numpy()
    xy = np.ascontiguousarray(numbers.reshape(sizes.sum(), -1)[:, :2], "<f8")
    starts = np.cumsum(sizes) - sizes
    width, height = (np.maximum.reduceat(v, starts) - np.minimum.reduceat(v, starts) for v in xy.T)
    sizes[width + height == 0] = 1
    headers = {size: struct.pack("<BII", 1, 2, size) for size in np.unique(sizes).tolist()}
    headers[1] = struct.pack("<BI", 1, 1)
    data = xy.tobytes()
    made = [
        headers[size] + data[16 * start : 16 * (start + size)]
        for start, size in zip(starts.tolist(), sizes.tolist(), strict=True)
    ]
    for row in np.flatnonzero(width > 180):
        made[row] = _cut_at_antimeridian(xy[starts[row] : starts[row] + sizes[row]]).wkb
    return shapes.scatter(rows, pl.Series(made, dtype=pl.Binary))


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
