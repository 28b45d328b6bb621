"""Which copy of the predictor answers for a tick. No event depends on it.

The seats that also run the detector or the shard get fewer ticks, so that all finish together.
"""

from bisect import bisect
from typing import NamedTuple

import numpy as np

MAX_PREDICTORS = 8
"""Copies, for one group. With more, the detector would be the slowest stage all the same."""
DETECTOR_SEAT, SHARD_SEAT = -2, -1
_DETECTOR_COST, _SHARD_COST = 0.4, 0.15
"""As parts of the cost of prediction, measured on Beijing's taxis."""
_GOLDEN_RATIO = (1 + 5**0.5) / 2
"""The fractions of its multiples spread evenly, even over the few ticks of one window."""


class Turns(NamedTuple):
    bounds: list[float]
    """They cut the range from 0 to 1 into the copies' shares."""
    interval_s: int

    @staticmethod
    def among(seats: int, interval_s: int) -> "Turns":
        loads = np.zeros(seats)
        loads[DETECTOR_SEAT % seats] += _DETECTOR_COST
        loads[SHARD_SEAT] += _SHARD_COST
        loads = loads[:MAX_PREDICTORS]
        level = ((1 + np.sort(loads).cumsum()) / np.arange(1, len(loads) + 1)).min()
        return Turns((level - loads).clip(0).cumsum()[:-1].tolist(), interval_s)

    @property
    def copies(self) -> int:
        return len(self.bounds) + 1

    def copy_at(self, time_s: int) -> int:
        return bisect(self.bounds, time_s // self.interval_s * _GOLDEN_RATIO % 1)
