"""Reads longitudes and latitudes, in the notations that devices and people write."""

from typing import NamedTuple

import numpy as np
import polars as pl

from stream_engine.core.arrays import Bools, Floats, Ints, Texts
from stream_engine.core.fleets import rows_by_fleet
from stream_engine.core.settings.input import InputSettings
from stream_engine.feeds.fields.paths import PAIR_ITEM
from stream_engine.feeds.values.conversion import NOT_TEXT, to_numbers, to_text
from stream_engine.feeds.values.raw import RawPings

AIS_NO_LON, AIS_NO_LAT = 181, 91

_UNITS_PER_DEGREE = {"e5": 1e5, "e6": 1e6, "e7": 1e7, "semicircles": 2**31 / 180}
_ANGLE = (
    r"^(?<before>[NSEW])?\s*(?<sign>[-+])?(?<degrees>\d+(?:\.\d+)?)"
    rf"(?:\s*[°º:\s{NOT_TEXT}]\s*(?:(?<minutes>[0-5]?\d(?:\.\d+)?)"
    r"(?:\s*['\u2032\u2019:\s]\s*(?:(?<seconds>(?:[0-5]?\d|60)(?:\.\d+)?)\s*"
    r"""(?:["\u2033\u201d]|'')?)?)?)?)?[\s,.]*(?<after>[NSEW])?$"""
)
_PAIR = r"^\s*[(\[]?\s*([-+]?\d+\.\d+|[-+]?\d+\b)\s*[,;\s]\s*([-+]?\d+\.\d+|[-+]?\d+)\s*[)\]]?\s*$"
_DECIMAL_COMMA = r"^\s*[-+]?\d+,\d+\s*$"
_MIN_SHARE_PAST_180 = 0.01


class _Axis(NamedTuple):
    degrees: Floats
    has_side: Bools | bool
    """Whether a hemisphere was given."""


class PositionReader:
    """For one file, or one topic."""

    def __init__(self, settings: InputSettings) -> None:
        self._format = settings.position_format
        self._items = [PAIR_ITEM.search(path or "") for path in (settings.lon, settings.lat)]
        self._running_to_360: set[str] = set()
        """The fleets that have shown that they do."""

    def read(self, raw: RawPings, fleets: Texts, *, is_file: bool) -> tuple[Floats, Floats]:
        """In degrees. NaN where there is no number."""
        columns = [
            _item_of_pair(column, int(item[1])) if item else column
            for column, item in zip((raw.lon, raw.lat), self._items, strict=True)
        ]
        lon, lon_has_side = _read_axis(columns[0], raw.qualifiers.get("east_west"), "EW")
        lat, lat_has_side = _read_axis(columns[1], raw.qualifiers.get("north_south"), "NS")
        if self._format:
            lon, lat = _to_degrees(lon, self._format), _to_degrees(lat, self._format)
        else:
            for notation, rows in raw.notations.items():
                lon, lat = (_converted(each, rows, notation.position_format) for each in (lon, lat))
        rows = np.flatnonzero((np.abs(lon) > 180) | (np.abs(lat) > 90))
        if not len(rows):
            return lon, lat
        if not self._format:
            has_sides = np.broadcast_to(lon_has_side & lat_has_side, len(lon))[rows]
            has_fraction = (lon != np.floor(lon))[rows] | (lat != np.floor(lat))[rows]
            is_nmea = has_sides & (np.abs(lat[rows]) >= 100) & has_fraction
            is_nmea |= _is_zero_padded(*(to_text(column.gather(rows)) for column in columns))
            rows = rows[is_nmea & fit_degrees_minutes(lon[rows], lat[rows])]
            lon, lat = (_converted(each, rows, "degrees_minutes") for each in (lon, lat))
        return np.where(self._wraps(lon, lat, fleets, is_file=is_file), lon - 360, lon), lat

    def _wraps(self, lon: Floats, lat: Floats, fleets: Texts, *, is_file: bool) -> Bools:
        """Where a longitude is counted from 0 to 360, as oceanographers do, and is not damaged."""
        is_past: Bools = (lon > 180) & (lon <= 360) & (lon != AIS_NO_LON) & (np.abs(lat) <= 90)
        if self._format == "0_360" or not is_past.any():
            return is_past
        if not is_file:  # A round number is a device's mark for "none".
            return np.asarray(is_past & (lon != np.floor(lon)))
        for fleet, rows in rows_by_fleet(fleets):
            if is_past[rows].any() and _runs_to_360(lon[rows], is_past[rows]):
                self._running_to_360.add(fleet)
            is_past[rows] &= fleet in self._running_to_360
        return is_past


def _runs_to_360(lon: Floats, is_past: Bools) -> bool:
    is_common = is_past.sum() >= min(len(lon), max(2, _MIN_SHARE_PAST_180 * len(lon)))
    gaps = np.abs(lon[is_past] - [[180], [360]])
    edges = np.nanmin(np.abs(np.where(is_past, np.inf, lon) - [[180], [0]]), axis=1)
    crosses_an_edge = (gaps.min(axis=1) + edges < 1).any()
    return bool(is_common or crosses_an_edge) and not (lon < 0).any()


def fit_degrees_minutes(lon: Floats, lat: Floats) -> Bools:
    """Where 4818.6 could be 48 degrees and 18.6 minutes."""
    lon, lat = (_to_degrees(each, "degrees_minutes") for each in (lon, lat))
    return (np.abs(lon) <= 180) & (np.abs(lat) <= 90)


def _is_zero_padded(lon: pl.Series, lat: pl.Series) -> Bools:
    """As NMEA writes degrees and minutes, and nothing writes metres."""
    both = lon.str.strip_chars() + " " + lat.str.strip_chars()
    pattern = r"^-?0\d{4}[.,]\d+ -?\d{4}[.,]\d+$|^-?\d{5}[.,]\d+ -?0\d{3}[.,]\d+$"
    return both.str.contains(pattern).fill_null(False).to_numpy()


def _converted(values: Floats, rows: Ints, position_format: str | None) -> Floats:
    values = values.copy()
    values[rows] = _to_degrees(values[rows], position_format)
    return values


def _to_degrees(values: Floats, position_format: str | None) -> Floats:
    if position_format != "degrees_minutes":
        return values / _UNITS_PER_DEGREE.get(position_format or "", 1)
    with np.errstate(invalid="ignore"):
        degrees, minutes = np.divmod(np.abs(values), 100)
    return np.where(minutes < 60, np.copysign(degrees + minutes / 60, values), np.nan)


def _item_of_pair(column: pl.Series, index: int) -> pl.Series:
    if column.dtype != pl.String:
        return column
    pairs = column.set(column.str.contains(_DECIMAL_COMMA).fill_null(False), "")
    return pairs.str.extract(_PAIR, index + 1).fill_null(column)


def _read_axis(column: pl.Series, sides: pl.Series | None, letters: str) -> _Axis:
    """`letters` are those of the positive and the negative hemisphere."""
    degrees = to_numbers(column)
    has_side: Bools | bool = False
    if column.dtype == pl.String and len(rows := np.flatnonzero(np.isnan(degrees))):
        degrees, has_side = degrees.copy(), np.zeros(len(degrees), np.bool_)
        degrees[rows], has_side[rows] = _read_angles(column.gather(rows), letters)
    if sides is not None:
        side = (
            to_text(sides).str.to_uppercase().str.extract(r"^\s*([NSEW])(?:ORTH|OUTH|AST|EST)?\s*$")
        )
        degrees = np.where(side.eq_missing(letters[1]).to_numpy(), -np.abs(degrees), degrees)
        has_side = has_side | side.is_in(list(letters)).fill_null(False).to_numpy()
    return _Axis(degrees, has_side)


def _read_angles(text: pl.Series, letters: str) -> tuple[Floats, Bools]:
    """Such as 48.31N, W 11°12.6' and 48:18:36."""
    plain = text.str.strip_chars().str.to_uppercase()
    plain = plain.str.replace_many([",", "\N{MINUS SIGN}"], [".", "-"])
    parts = plain.str.extract_groups(_ANGLE).struct.unnest()
    degrees, minutes, seconds = (
        pl.col(name).cast(pl.Float64, strict=False) for name in ("degrees", "minutes", "seconds")
    )
    side = pl.concat_str("before", "after", ignore_nulls=True)
    has_minus = pl.col("sign").eq_missing("-")
    is_sound = (
        side.is_in(["", *letters])
        & ~(has_minus & (side == letters[0]))
        & (minutes.is_null() | ~pl.col("degrees").str.contains(".", literal=True))
    )
    size = degrees + minutes.fill_null(0) / 60 + seconds.fill_null(0) / 3600
    signed = pl.when(has_minus | (side == letters[1])).then(-size).otherwise(size)
    read = parts.select(angle=pl.when(is_sound).then(signed), has_side=side != "")
    return read["angle"].to_numpy(), read["has_side"].to_numpy()
