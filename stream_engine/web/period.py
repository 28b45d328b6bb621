"""The period that a replay covers. Real files have a few pings that are days off, as from parked
vehicles that repeat their last position, and those are no part of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_QUIET_SHARE = 0.05
"""A quiet tick has less than this share of the busiest one's pings."""
_STRAY_SHARE = 0.01


class Period(NamedTuple):
    from_s: int
    to_s: int
    stray_pings: int


def period_of(
    times_s: Sequence[int], pings: Sequence[int], outages: Sequence[tuple[int, int]]
) -> Period:
    """Takes each tick's time and count of pings. The quiet ticks at either end are strays if they
    have few pings in all, and an outage among them. A night's thin service has none."""
    counts = np.asarray(pings)
    busy = np.flatnonzero(counts >= _QUIET_SHARE * counts.max())
    first, last, most = int(busy[0]), int(busy[-1]), _STRAY_SHARE * counts.sum()
    if counts[:first].sum() > most or not any(from_s < times_s[first] for from_s, _ in outages):
        first = 0
    if counts[last + 1 :].sum() > most or not any(to_s > times_s[last] for _, to_s in outages):
        last = len(counts) - 1
    return Period(times_s[first], times_s[last], int(counts.sum() - counts[first : last + 1].sum()))
