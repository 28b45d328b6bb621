"""Reads columns of times: epoch numbers, and dates as programs and spreadsheets write them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from stream_engine.core.arrays import Bools, Floats, Ints
from stream_engine.core.errors import InputError
from stream_engine.core.times import NO_TIME, US_PER_S
from stream_engine.feeds.values.conversion import to_numbers, to_text

DAY_US = 86_400 * US_PER_S
EXCEL_EPOCH_DAYS = 25_569
DATE_ALONE = r"^\s*(?:19|20|21)\d\d[-/.]?\d\d[-/.]?\d\d\s*$"
TIME_OF_DAY = r"^(?:.{0,2}:|\s*\d{1,6}(?:[.,]\d*)?\s*$)"
"""What needs the date beside it: 12:30, and 123000, which alone would be a second in 1970."""

_EARLIEST_US, _LATEST_US = -DAY_US, 84_006 * DAY_US  # 1970 in any zone, to 2200.
_US_PER_UNIT = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_MAGNITUDES, _US_BY_MAGNITUDE = np.array([3e11, 1e14, 1e17]), np.array([*_US_PER_UNIT.values()])
_QUICK_FORMATS = ("%+", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")
_COMPACT_DATE = r"^((?:19|20)\d\d)(\d\d)(\d\d)(?:[T\s_]|(\d{6}))"
_COMPACT_CLOCK = r"([T\s_])(\d\d)(\d\d)(\d\d)"
_DATE_NUMBERS = (19_700_101, 21_991_231)
_PARTS = (
    r"(?i)^(?:[a-z]{3},\s)?(?<date>.{6,20}?)[T\s,_]+(?<clock>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r"\s*(?<half>[AP]M)?\s*(?<utc>Z|UTC|GMT)?"
    r"(?:(?<hours>[+-](?:0\d|1[0-4]|\d)):?(?<minutes>[0-5]\d)?(?:\s[a-z]{3,5}|\[[\w/+-]+\])?)?$"
)
_DATES = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%y",
    "%d.%m.%Y",
    "%d %B %Y",
    "%B %d, %Y",
    "%d-%B-%y",
    "%d-%B-%Y",
)
_ORDERED_DATES = {
    "day_first": ("%d/%m/%y", "%d/%m/%Y", "%d-%m-%Y"),
    "month_first": ("%m/%d/%y", "%m/%d/%Y", "%m-%d-%Y"),
}
_UNORDERED = r"^\s*(?<first>\d\d?)(?:/(?<second>\d\d?)/\d\d|-(?<dashed>\d\d?)-\d{4})"


class Times(NamedTuple):
    us: Ints
    """`NO_TIME` where there is none."""
    is_local: Bools
    """Where `us` is a reading of the wall clock, whose zone the value did not give."""


def read_times(column: pl.Series, time_format: str | None) -> Times:
    """Each value is read alone. Day and month are never guessed: see `day_month_votes`."""
    if isinstance(column.dtype, pl.Datetime):
        times = _of_datetimes(column)
    elif time_format and "%" in time_format:
        times = _of_format(to_text(column).str.strip_chars(), time_format)
    elif column.dtype.is_numeric():
        times = _of_numbers(to_numbers(column), time_format)
        _fill(times, column, [partial(_of_parts, time_format=time_format)])
    else:
        times = _of_text(to_text(column), time_format)
    times.us[(times.us < _EARLIEST_US) | (times.us >= _LATEST_US)] = NO_TIME
    return times


class Votes(NamedTuple):
    day_first: int
    month_first: int
    either: int


def day_month_votes(column: pl.Series) -> Votes:
    """Among dates like 03/04/2021, how many can be read only one way, and how many two ways."""
    if column.dtype != pl.String or not (is_unordered := column.str.contains(_UNORDERED)).any():
        return Votes(0, 0, 0)
    parts = column.filter(is_unordered).str.extract_groups(_UNORDERED)
    numbers = parts.struct.unnest().cast(pl.Int8, strict=False)
    first, second = numbers["first"], numbers["second"].fill_null(numbers["dashed"])
    return Votes(
        int(((first > 12) & (first <= 31) & (second <= 12)).sum()),
        int(((second > 12) & (second <= 31) & (first <= 12)).sum()),
        int(((first <= 12) & (second <= 12)).sum()),
    )


def spell_dates(numbers: Floats) -> Bools:
    """Where the digits are a year, a month and a day, as in 20240131."""
    month, day = np.divmod(np.clip(numbers, *_DATE_NUMBERS) % 10_000, 100)
    is_in_range = (_DATE_NUMBERS[0] <= numbers) & (numbers <= _DATE_NUMBERS[1])
    return np.asarray(is_in_range & np.isin(month, range(1, 13)) & np.isin(day, range(1, 32)))


def _of_numbers(numbers: Floats, unit: str | None) -> Times:
    """Unless it is given, the unit is the one that puts the time after 1973.

    Milliseconds begin in 1979, which leaves 202401011200 to be read as a date. 20240101 is a date
    with no time of day, and so no time.
    """
    with np.errstate(over="ignore"):
        if unit == "excel":
            us = np.rint((numbers - EXCEL_EPOCH_DAYS) * 86_400) * US_PER_S
        elif unit in _US_PER_UNIT:
            us = numbers * _US_PER_UNIT[unit]
        else:
            us = numbers * _US_BY_MAGNITUDE[_MAGNITUDES.searchsorted(numbers, "right")]
            if len(early := np.flatnonzero(numbers <= _DATE_NUMBERS[1])):
                us[early[spell_dates(numbers[early])]] = np.nan
    is_valid = (us >= 0) & (us < _LATEST_US)
    whole_us = np.where(is_valid, np.rint(us), NO_TIME).astype(np.int64)
    return Times(whole_us, is_valid & (unit == "excel"))


def _of_datetimes(column: pl.Series) -> Times:
    in_us = getattr(column.dtype, "time_unit", None) == "us"
    whole = column.to_physical() if in_us else column.dt.epoch("us")
    us = (whole.fill_null(NO_TIME) if whole.has_nulls() else whole).to_numpy(writable=True)
    return Times(us, np.full(len(us), getattr(column.dtype, "time_zone", None) is None))


def _of_format(text: pl.Series, time_format: str) -> Times:
    pattern = time_format.replace(".%f", "%.f")  # As Python spells it.
    if pattern.endswith("%H") and "%M" not in pattern:  # polars takes no hour without minutes.
        pattern, text = f"{pattern}:%M", text + ":00"
    if pattern.endswith(" %H%M%S"):  # A spreadsheet drops leading zeros, and 10010 is not 10:01.
        text = text.str.replace(r" (\d{1,5})$", " 00000$1").str.replace(r" 0+(\d{6})$", " $1")
    try:
        times = _of_datetimes(text.str.to_datetime(pattern, time_unit="us", strict=False))
    except pl.exceptions.PolarsError as error:
        raise InputError(f"Setting input.time_format: {error}") from None
    return Times(times.us, times.is_local & ("%s" not in time_format))


def _of_text(text: pl.Series, time_format: str | None) -> Times:
    """No value can be read in two of these ways, so their order decides only the speed."""
    ways: list[Callable[[pl.Series], Times]] = [
        partial(_of_format, time_format=each) for each in _QUICK_FORMATS
    ]
    is_number = len(text) and (text[0] or "").replace(".", "").isdigit()
    ways.insert(
        0 if is_number else len(ways), lambda some: _of_numbers(to_numbers(some), time_format)
    )
    times = ways[0](text)
    times.us[times.us < _EARLIEST_US] = NO_TIME
    _fill(times, text, [*ways[1:], partial(_of_parts, time_format=time_format)])
    return times


def _fill(times: Times, column: pl.Series, ways: Sequence[Callable[[pl.Series], Times]]) -> None:
    """Try each way on the values that still have no time."""
    for way in ways:
        rows = np.flatnonzero(times.us == NO_TIME)
        if not len(rows):
            return
        found = way(to_text(column if len(rows) == len(column) else column.gather(rows)))
        times.us[rows] = np.where(found.us < _EARLIEST_US, NO_TIME, found.us)
        times.is_local[rows] = found.is_local


def _of_parts(text: pl.Series, time_format: str | None) -> Times:
    distinct = text.unique().drop_nulls().to_frame("text")
    spelled = pl.col("text").str.strip_chars().str.replace(r"^\d{12}$", "${0}00")
    spelled = spelled.str.replace(r"[T ]00:00:00 (\d)", " $1")  # A date's midnight, then the time.
    spelled = spelled.str.replace(_COMPACT_DATE, "$1-$2-$3 $4")
    spelled = spelled.str.replace(_COMPACT_CLOCK, "$1$2:$3:$4")
    parts = distinct.with_columns(parts=spelled.str.extract_groups(_PARTS)).unnest("parts")
    dates = [
        pl.col("date").str.to_date(pattern, strict=False).dt.epoch("d").cast(pl.Int64)
        for pattern in (*_ORDERED_DATES.get(time_format or "", ()), *_DATES)
    ]
    day = pl.coalesce(
        pl.when(days.is_between(-1, _LATEST_US // DAY_US)).then(days) for days in dates
    )
    clock = pl.concat_str(pl.col("clock").str.replace(",", "."), "half", ignore_nulls=True)
    clocks = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p")
    clock_ns = pl.coalesce(clock.str.to_time(each, strict=False) for each in clocks).cast(pl.Int64)
    sign = pl.when(pl.col("hours").str.starts_with("-")).then(-1).otherwise(1)
    hours, minutes = (
        pl.col(name).cast(pl.Int64, strict=False).fill_null(0) for name in ("hours", "minutes")
    )
    read = parts.select(
        "text",
        us=day * DAY_US + clock_ns // 1000 - (hours * 60 + sign * minutes) * 60 * US_PER_S,
        is_local=pl.col("utc").is_null() & pl.col("hours").is_null(),
    )
    rows = text.to_frame("text").join(read, "text", "left", maintain_order="left")
    return Times(
        rows["us"].fill_null(NO_TIME).to_numpy(), rows["is_local"].fill_null(False).to_numpy()
    )
