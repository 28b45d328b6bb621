"""Positions that are not two fields in degrees: WKT and WKB points, and projected coordinates.

A field `geom` that holds a point gives two more, `geom.x` and `geom.y`, which are then mapped
like any others. It is known by its value, whatever its name.
"""

import binascii
import copy
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from stream_engine.core.arrays import Floats, Ints
from stream_engine.core.errors import EngineError
from stream_engine.core.geo.projection import is_wgs84, project
from stream_engine.core.rejects import Reason
from stream_engine.feeds.fields.flattening import Flat
from stream_engine.feeds.fields.mapping import FieldMapping, Mapper
from stream_engine.feeds.fields.presets import NO_PRESET, Preset
from stream_engine.feeds.limits import RecordError
from stream_engine.feeds.values.conversion import to_numbers
from stream_engine.feeds.values.raw import RawPings

AXES = (".x", ".y")

_MAX_POINT_CHARS = 256
"""Anything longer is no point, so GEOS never sees a large or deeply nested shape."""
_WKT = re.compile(r"(?i)\s*(?:SRID=(\d{1,9});\s*)?((?:MULTI)?POINT[\sZM]*(?:\(.*|EMPTY))")
_HEX = re.compile(r"(?:\\x|0x)?(0[01](?:[0-9a-fA-F]{2}){20,})")
_BASE64 = re.compile(r"A[AQ][A-Za-z0-9+/]{26,}=*")
_POINT_TYPES = frozenset(
    kind + dimensions for kind in (1, 4) for dimensions in range(0, 4000, 1000)
)
"""Point and MultiPoint, with or without Z and M."""
_SMALLEST_WKB_BYTES = 21


def is_point(value: object) -> bool:
    return _encoded(value) is not None


def read_points(
    values: Sequence[object], crs: str | None, srid: object = None
) -> tuple[Floats, Floats]:
    """x and y in `crs`: NaN for an empty value, and infinite for anything else but one point.

    `srid` is for values that state none.
    """
    import shapely

    encoded = list(map(_encoded, values))
    srids: Ints = np.zeros(len(values), np.int64)
    shapes = shapely.from_wkb(
        np.array([each if type(each) is bytes else None for each in encoded], object), "ignore"
    )
    if rows := [row for row, each in enumerate(encoded) if isinstance(each, re.Match)]:
        texts: Any = encoded
        with np.errstate(over="ignore"):
            shapes[rows] = shapely.from_wkt([texts[row][2] for row in rows], "ignore")
        srids[rows] = [int(texts[row][1] or 0) for row in rows]
    srids = np.maximum(srids, shapely.get_srid(shapes))
    if type(srid) is int and 0 < srid < 2**31:
        srids[srids == 0] = srid
    x, y, east, north = shapely.bounds(shapes).T
    is_absent = shapely.is_empty(shapes) | np.array([not value for value in values], np.bool_)
    x, y = np.where((x == east) & (y == north), (x, y), np.where(is_absent, np.nan, np.inf))
    for code in set(srids.tolist()) - {0}:
        some = srids == code
        x[some], y[some] = project(x[some], y[some], f"EPSG:{code}", crs)
    return x, y


def _encoded(value: object) -> bytes | re.Match[str] | None:
    """WKB, from bytes, hexadecimal or base64; or the match of WKT."""
    if not isinstance(value, str | bytes) or len(value) > _MAX_POINT_CHARS:
        return None
    if isinstance(value, str):
        if match := _HEX.fullmatch(value):
            value = bytes.fromhex(match[1])
        elif len(value) % 4 == 0 and _BASE64.fullmatch(value):
            with suppress(binascii.Error):
                value = binascii.a2b_base64(value)
    if isinstance(value, str):
        return _WKT.match(value.replace("\xa0", " "))
    if len(value) < _SMALLEST_WKB_BYTES or value[0] > 1:
        return None
    kind = int.from_bytes(value[1:5], "little" if value[0] else "big")
    return value if kind & 0x1FFFFFFF in _POINT_TYPES else None  # PostGIS uses the top bits.


def choose_with_points(
    mapper: Mapper,
    names: tuple[str, ...],
    points: Sequence[str],
    inherited: tuple[str, ...] = (),
    preset: Preset = NO_PRESET,
    *,
    is_declared: bool = False,
) -> FieldMapping:
    """`points` are the names that hold one. Fields of longitude and latitude go before them,
    unless the format itself declares the first to be the record's geometry."""
    plain = mapper.choose(names, inherited, preset)
    if not points or (not is_declared and plain.fields.get("lon") and plain.fields.get("lat")):
        return plain
    axes = tuple(name + axis for name in points for axis in AXES if name + axis not in names)
    if is_declared or len(points) == 1:
        return mapper.choose(names + axes, inherited, _reading(plain.preset, points[0]))
    return mapper.choose(names + axes, inherited, preset)


@lru_cache(maxsize=256)
def _reading(preset: Preset, point: str) -> Preset:
    return replace(preset, lon=f"{point}.x", lat=f"{point}.y", polyline="")


def is_read(name: str, mapping: FieldMapping) -> bool:
    return any(name + ending in mapping.names for ending in ("", *AXES))


def map_points(
    flat: Flat, mapper: Mapper, inherited: tuple[str, ...], preset: Preset
) -> FieldMapping | None:
    """Add the x and y of a record's points to it, and give its mapping. None if it has none."""
    if not (points := [name for name, value in flat.items() if is_point(value)]):
        return None
    mapping = choose_with_points(mapper, tuple(flat), points, inherited, preset)
    for name in points:
        if any(name + axis in mapping.names for axis in AXES):
            srid = flat.get(name.removesuffix("wkb") + "srid")  # As Debezium sends it.
            try:
                x, y = read_points([flat[name]], mapper.settings.crs, srid)
            except EngineError as error:
                raise RecordError(Reason.BAD_POSITION, str(error)) from None
            flat[f"{name}.x"], flat[f"{name}.y"] = x.item(), y.item()
    return mapping


def with_crs(mapper: Mapper, crs: str | None) -> Mapper:
    """For a file that states its own system, which goes before `input.crs`."""
    if crs is None:
        return mapper
    stated = copy.copy(mapper)
    stated.settings = mapper.settings.model_copy(update={"crs": crs})
    return stated


def in_degrees(raw: RawPings, crs: str | None) -> RawPings:
    if is_wgs84(crs):
        return raw
    x, y = to_numbers(raw.lon), to_numbers(raw.lat)
    if np.isnan(x + y).all():
        return raw  # Its own text makes the better message.
    # 0,0 and no number mean "no fix" in any system, and stay so.
    is_kept = ((x == 0) & (y == 0)) | np.isnan(x) | np.isnan(y)
    lon, lat = np.where(is_kept, (x, y), project(x, y, crs, None))
    return replace(raw, lon=pl.Series(lon), lat=pl.Series(lat))
