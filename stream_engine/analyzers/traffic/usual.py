"""What is usual at each cell for the present hour, as shares of the whole fleet's passes.

It comes from the same local hour, give or take one, on other days. Those of today's kind, working
or not, count most. If the last hour looked more like the other kind, as on a holiday, that kind
does. Where those days hold few passes, the cell's share over all hours fills in.
"""

from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.traffic.cells import centers_of
from stream_engine.analyzers.traffic.grid import Grid
from stream_engine.analyzers.traffic.history import LOG_SPEED, PASSES, SLOW, TIMED, History
from stream_engine.core.arrays import Array, Bools, Floats32, Ints
from stream_engine.core.geo.sphere import lon_lat
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import ABSENT

PRIOR_PASSES = 4.0
"""The weight of a broader estimate, in passes, beside a narrower one."""
_UNLIKE_WEIGHT = 0.1
_SATURDAY = 5
_LEAST_FEED = 0.25
"""A day with under this part of the median day's passes at this time was an outage."""
_REPEATS = ((1, 2), (7, 14))
"""What was so on both of two such days before is usual: roadworks, or a weekly market."""


class Usual(NamedTuple):
    days: int
    """How many days like today were watched at this time."""
    fleet_passes: float
    """In an hour of such a day."""
    fleet_log_speed: float
    log_speed: Array
    """Of each cell. NaN where too few have passed."""
    low: Array
    """The share to judge a closure by, for each cell and for its block."""
    high: Array
    """Each cell's share to judge a surge by: at least what the second busiest day had."""
    support: Array
    """How many passes `low` rests on."""
    slow: Array
    """The part of each block's passes that is slow."""


def usual_at(hour: int, history: History, grid: Grid) -> Usual:
    """The grid's `total` has the counts of all hours, and its `lately` the last hour's passes."""
    total = grid["total"]
    block_total = grid.block_sums(total[:, : SLOW + 1])
    seen = np.column_stack((total[:, PASSES], block_total[:, PASSES]))
    overall = seen / max(total[:, PASSES].sum(), 1)
    fleet_slow = (total[:, SLOW].sum() + 1) / (total[:, TIMED].sum() + 2)
    slow = _shrunk(block_total[:, SLOW], block_total[:, TIMED], fleet_slow)
    fleet_log_speed = float(total[:, LOG_SPEED].sum() / max(total[:, TIMED].sum(), 1))
    log_speed = total[:, LOG_SPEED] / np.where(total[:, TIMED] < 1, np.nan, total[:, TIMED])
    speeds = fleet_log_speed, log_speed
    days = _other_days(hour, history, grid)
    if not len(days.before):
        lately = _with_blocks(grid, grid["lately"][:, None])[:, :, 0]
        low = np.minimum(overall, lately / max(lately[:, 0].sum(), 1))
        # One burst, such as a crowd's arrival, is no usual traffic: it must have kept coming.
        quarters = grid["quarters"][:, 1:]
        fleet = np.maximum(np.einsum("cq->q", quarters), 1)
        steady = np.divide(grid.block_sums(quarters).T, fleet[:, None], order="C").min(axis=0)
        low *= np.minimum(2 * steady / np.maximum(low[:, 1], 1e-12), 1)[:, None]
        return Usual(0, 0.0, *speeds, low, overall[:, 0], lately, slow)

    passes, fleet = _with_blocks(grid, days.passes), days.passes.sum(axis=0)
    weekday = history.weekday(hour, _longitude(grid))
    is_own_kind = ((weekday - days.before) % 7 >= _SATURDAY) == (weekday >= _SATURDAY)
    is_like = _like_today(days, is_own_kind, grid)
    # Where no day is like today, the others together count as one.
    unlike_weight = _UNLIKE_WEIGHT if is_like.any() else max(_UNLIKE_WEIGHT, 1 / len(is_like))
    weight = np.where(is_like, 1, unlike_weight).astype(np.float32)
    support = _weighted(passes, weight)
    mean = _share(support, float((fleet * weight).sum()), overall)
    like = is_like.astype(np.float32)
    low = np.minimum(mean, 2 * _share(_weighted(passes, like), float(fleet[is_like].sum()), mean))
    for repeat in _REPEATS:
        if len(pair := np.flatnonzero(np.isin(days.before, repeat))) == len(repeat):
            both = [_share(passes[:, :, day], float(fleet[day]), mean) for day in pair]
            low = np.minimum(low, 2 * np.maximum(*both))
    rivals = np.flatnonzero(is_like | is_own_kind)
    high = np.maximum(mean[:, 0], _second_highest(days.passes, fleet, rivals))
    timed, slowed = (
        grid.block_sums(_weighted(counts, weight)[:, None])[:, 0]
        for counts in (days.timed, days.slow)
    )
    fleet_passes = float(np.average(fleet / days.hours, weights=weight))
    slow = _shrunk(slowed, timed, slow)
    return Usual(int(is_like.sum()), fleet_passes, *speeds, low, high, support, slow)


class _Days(NamedTuple):
    """The counts have a row for each cell, and a column for each day."""

    before: Ints
    hours: Array
    passes: Floats32
    timed: Floats32
    slow: Floats32
    earlier: Floats32
    """The passes of the hour before alone."""


def _other_days(hour: int, history: History, grid: Grid) -> _Days:
    same = history.same_time_on_other_days(hour)
    counts, hours = np.zeros((4, len(grid), len(same)), np.float32), np.zeros(len(same))
    for day, middle in enumerate(same.values()):
        for offset, weight in ((-1, 0.5), (0, 1.0), (1, 0.5)):
            if stored := history.hours.get(middle + offset):
                values = stored.counts[:, : SLOW + 1].astype(np.float32)
                _gather(counts, day, grid.find(stored.cell), values, weight, offset < 0)
                hours[day] += weight
    fleet = counts[PASSES].sum(axis=0)
    kept = np.flatnonzero(fleet > _LEAST_FEED * np.median(fleet if same else 0))
    return _Days(np.array(list(same), np.int64)[kept], hours[kept], *counts.take(kept, axis=2))


@kernel
def _gather(
    counts: Floats32, day: int, rows: Ints, values: Floats32, weight: float, is_earlier: bool
) -> None:
    for index, row in enumerate(rows):
        if row != ABSENT:
            for column in range(3):
                counts[column, row, day] += weight * values[index, column]
            counts[3, row, day] += is_earlier * values[index, PASSES]


def _longitude(grid: Grid) -> float:
    """Of the busiest cell."""
    busiest = np.argsort(grid["total"][:, PASSES], kind="stable")[-1:]
    return float(lon_lat(centers_of(grid["key"][busiest], grid.cell_m))[:, 0].sum())


def _like_today(days: _Days, is_own_kind: Bools, grid: Grid) -> Bools:
    """The days of the kind whose districts looked more like today's, and this day of the week."""
    if is_own_kind.all() or not is_own_kind.any():
        return is_own_kind
    earlier = days.earlier if days.earlier.any() else days.passes
    today, *others = (
        np.bincount(grid["district"] + 1, passes) for passes in (grid["lately"], *earlier.T)
    )
    likeness = np.array([(day * today).sum() / max(np.sqrt((day**2).sum()), 1) for day in others])
    if np.median(likeness[is_own_kind]) >= np.median(likeness[~is_own_kind]):
        return is_own_kind
    return np.asarray(~is_own_kind | (days.before % 7 == 0))


def _weighted(counts: Array, weight: Array) -> Array:
    """A matrix product would round differently from one machine or thread count to the next."""
    return np.asarray(np.einsum("...d,d->...", counts, weight))


def _with_blocks(grid: Grid, values: Array) -> Array:
    return np.stack((values, grid.block_sums(values)), axis=1)


def _share(passes: Array, fleet_passes: float, prior: Array) -> Array:
    return np.asarray(prior * (passes + PRIOR_PASSES) / (prior * fleet_passes + PRIOR_PASSES))


def _shrunk(part: Array, whole: Array, prior: Array | float) -> Array:
    return np.asarray((part + 5 * PRIOR_PASSES * prior) / (whole + 5 * PRIOR_PASSES))


def _second_highest(passes: Floats32, fleet: Floats32, days: Ints) -> Array:
    """Of the days' shares. With under three days, a usual rush may show on one: the highest."""
    shares = np.sort(passes[:, days] / fleet[days], axis=1)
    return shares[:, -2 if len(days) >= 3 else -1] if len(days) else np.zeros(len(passes))
