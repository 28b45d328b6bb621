"""The objects of a tick whose pings are accepted, but which a fault of the feed makes doubtful.

Patterns take every accepted ping. Whatever can page someone leaves these objects out.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from stream_engine.core.arrays import Bytes, Keys
from stream_engine.core.object_table import find_keys


class Doubt(IntEnum):
    """The numbers are stored."""

    NONE = 0
    STALE = 1
    """It was at this position, but its latest pings do not show that it still is."""
    MISPLACED = 2
    """It is not where its pings say."""
    DOUBLE = 3
    """It is counted under another id."""


class Doubts(NamedTuple):
    key: Keys = np.empty(0, np.uint64)
    """Ascending."""
    doubt: Bytes = np.empty(0, np.uint8)
    old_key: Keys = np.empty(0, np.uint64)
    new_key: Keys = np.empty(0, np.uint64)
    """With `old_key`, the objects that were found at this tick to have changed their id."""

    def of(self, keys: Keys) -> Bytes:
        """The `Doubt` of each."""
        doubts = np.zeros(len(keys), np.uint8)
        if len(self.key):
            rows, is_doubted = find_keys(self.key, keys)
            doubts[is_doubted] = self.doubt[rows[is_doubted]]
        return doubts


NO_DOUBTS = Doubts()
