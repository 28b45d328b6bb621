"""Settles, from a whole file, what no single time value can: its day-month order, and its unit."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from stream_engine.core.errors import InputError
from stream_engine.feeds.values.conversion import to_numbers
from stream_engine.feeds.values.raw import RawPings
from stream_engine.feeds.values.times import EXCEL_EPOCH_DAYS, Votes, day_month_votes, spell_dates
from stream_engine.feeds.values.validation import DAY_MONTH_ADVICE

_EXCEL_DAYS = (EXCEL_EPOCH_DAYS + 3652, EXCEL_EPOCH_DAYS + 36_525)  # 1980 to 2070.
_CLOCK_ALONE = r"^([01]\d|2[0-3])[0-5]\d[0-5]\d([.,]\d+)?$"


def count_votes(batches: Iterable[RawPings]) -> Votes:
    totals = np.zeros(3, np.int64)
    for raw in batches:
        totals += day_month_votes(raw.time)
    return Votes(*totals.tolist())


def decide_order(votes: Votes) -> str | None:
    """None without evidence. A few dates against it are taken to be damaged, and are rejected."""
    fewer, more = sorted((votes.day_first, votes.month_first))
    if 20 * fewer > more:
        raise InputError(f"Some dates have the day first, and some the month. {DAY_MONTH_ADVICE}")
    if not more:
        return None
    return "day_first" if votes.day_first == more else "month_first"


def refuse_serial_dates(times: pl.Series) -> None:
    """Numbers that would pass for seconds, but all look like a calendar's."""
    if times.dtype != pl.String and not times.dtype.is_numeric():
        return
    numbers = to_numbers(times.gather_every(1 + len(times) // 1000))
    if not len(numbers := numbers[np.isfinite(numbers)]):
        return
    if (
        times.dtype == pl.String
        and times.head(1000).drop_nulls().str.contains(_CLOCK_ALONE).all()
        and times.str.starts_with("0").any()
    ):
        raise InputError(
            "Times like 093000 are times of day. Add the field with the date, as in --set "
            "input.time=DATE+CLOCK. If they are seconds, set input.time_format=s."
        )
    if np.all((_EXCEL_DAYS[0] < numbers) & (numbers < _EXCEL_DAYS[1])) and np.any(numbers % 1):
        raise InputError(
            f"Times like {numbers[0]} may be a spreadsheet's days, or seconds. "
            "Set input.time_format to excel or s."
        )
    if np.all(spell_dates(numbers // 100) & np.isin(numbers % 100, range(24))):
        raise InputError(
            f"Times like {numbers[0]:.0f} may be a date and an hour, or seconds. "
            "Set input.time_format to %Y%m%d%H or s."
        )
