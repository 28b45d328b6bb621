"""Turns readings of a wall clock into instants, across the changes of daylight saving time.

A time that the clocks skipped is no time. A time that they showed twice is the first of the two,
until its object's clock has stepped back: then it is the second. Where a record's arrival time is
near, it decides instead, so a live feed needs no history.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
import polars as pl

from stream_engine.core.arrays import Floats, Ints, Keys, Texts
from stream_engine.core.fleets import rows_by_fleet
from stream_engine.core.geo.sphere import distances_m, unit_vectors
from stream_engine.core.times import NO_TIME, US_PER_S

Arrivals = Callable[[Ints], Ints]
"""Gives the arrival times of some rows."""

_DISORDER_US = 300 * US_PER_S
"""A smaller step back is a ping out of order, and a smaller lead a clock that is fast."""
_HOUR_US = 3600 * US_PER_S
_MAX_OBJECTS = 1_000_000
"""Followed through one repeated hour. Past it, the history starts anew."""
_MIN_STEP_M = 100


def is_folded(keys: Keys, time_us: Ints, lon: Floats, lat: Floats) -> bool:
    """Whether two hours lie on top of each other: objects then go to and fro between two tracks."""
    order = np.lexsort((time_us, keys))
    keys, xyz = keys[order], unit_vectors(lon[order], lat[order])
    step_m, two_steps_m = distances_m(xyz[:-2], xyz[1:-1]), distances_m(xyz[:-2], xyz[2:])
    is_step = keys[:-2] == keys[2:]
    is_long = is_step & (step_m > _MIN_STEP_M)
    returns = int((is_long & (2 * two_steps_m < step_m)).sum())
    return bool(returns >= max(3, is_long.sum() / 4, is_step.sum() / 20))


class WallClock:
    def __init__(self, zone: str) -> None:
        self._zone = zone
        self._last_us: dict[tuple[str, bytes], int] = {}

    def to_utc(
        self, local_us: Ints, ids: Texts, fleets: Texts, arrivals: Arrivals | None
    ) -> tuple[Ints, list[Ints]]:
        """The instants and, fleet by fleet, the rows whose time the clocks showed twice."""
        first = self._instants(local_us, "earliest")
        second = self._instants(local_us, "latest")
        is_repeated, repeated = first != second, []
        for fleet, own in rows_by_fleet(fleets) if is_repeated.any() else ():
            if len(rows := np.flatnonzero(is_repeated[own])):
                repeated.append(twice := own[rows])
                options, arrived = (first[twice], second[twice]), arrivals and arrivals(twice)
                first[twice] = self._choose(fleet, local_us[own], ids[own], rows, options, arrived)
        return first, repeated

    def _choose(
        self,
        fleet: str,
        local_us: Ints,
        ids: Texts,
        rows: Ints,
        options: tuple[Ints, Ints],
        arrivals: Ints | None,
    ) -> Ints:
        """For those of one fleet's rows, one of their two instants."""
        ahead = 1
        if arrivals is None:
            steps = np.diff(local_us)
            ahead = -1 if (steps < 0).sum() > max(1, (steps > 0).sum()) else 1
            back = np.flatnonzero(ahead * steps < 0)
            if len(back) <= 1 and np.isin([back, back + 1], rows).all():
                # A file in time order has one clock for all objects.
                ids = np.zeros(len(ids), "S1")
        sooner, later = options[::ahead]
        chosen = ahead * self._in_order(ahead * sooner, ahead * later, fleet, np.asarray(ids[rows]))
        if arrivals is not None:
            limit = arrivals + _DISORDER_US
            is_live = (sooner <= limit) & (limit < later + _HOUR_US)
            chosen = np.where(is_live, np.where(later <= limit, later, sooner), chosen)
        return chosen

    def _in_order(self, sooner: Ints, later: Ints, fleet: str, ids: Texts) -> Ints:
        if len(self._last_us) > _MAX_OBJECTS:
            self._last_us.clear()
        chosen = []
        for one, other, name in zip(sooner.tolist(), later.tolist(), ids.tolist(), strict=True):
            key = fleet, name
            last_us = self._last_us.get(key, one)
            has_stepped_back = one + _DISORDER_US < last_us < other + _HOUR_US
            self._last_us[key] = other if has_stepped_back else one
            chosen.append(self._last_us[key])
        return np.array(chosen, np.int64)

    def _instants(self, local_us: Ints, ambiguous: Literal["earliest", "latest"]) -> Ints:
        local = pl.Series(local_us).cast(pl.Datetime("us"))
        zoned = local.dt.replace_time_zone(self._zone, ambiguous=ambiguous, non_existent="null")
        return zoned.dt.epoch("us").fill_null(NO_TIME).to_numpy(writable=True)
