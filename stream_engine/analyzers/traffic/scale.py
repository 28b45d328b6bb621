"""The lengths and times that traffic is judged at, all derived from the settings.

`inspect` fits the cluster radius and the tick to a feed, so these follow the fleet: 100 m cells for
taxis, and 1 km for ships. How long a place is watched before it is judged follows its own traffic.
"""

from typing import NamedTuple

from stream_engine.core.settings import Settings

HOUR_S = 3600
DAY_S = 86_400
BLOCK_CELLS = 3
"""The side of a block: a cell and its eight neighbours."""
REACH_CELLS = 10
"""Evidence this near is of one event."""


class Scale(NamedTuple):
    cell_m: float
    tick_s: float
    memory_s: float
    """How long a silent object is remembered."""
    stand_s: float
    """How long an object must stay within half a cell to be standing."""

    @staticmethod
    def of(settings: Settings) -> "Scale":
        tick_s = float(settings.snapshot.interval_s)
        memory_s = 3.0 * max(settings.snapshot.max_gap_s, tick_s)
        return Scale(settings.cluster.radius_m / 2, tick_s, memory_s, max(600.0, 3 * tick_s))

    def at_least(self, duration_s: float) -> float:
        """The duration, or four ticks if that is longer."""
        return max(duration_s, 4 * self.tick_s)
