"""What each object's own pings have confirmed about its stay.

A snapshot holds a silent object at its last ping, so in an outage everyone seems to stay. A held
position therefore keeps what was true at that ping, and adds nothing to it. So does a
position that a frozen supplier repeats.
"""

import numpy as np

from stream_engine.analyzers.incidents.presence import Presence
from stream_engine.core.arrays import Bools
from stream_engine.core.doubts import Doubt
from stream_engine.core.object_table import find_keys
from stream_engine.core.state import State
from stream_engine.core.tick import Snapshot


class Confirmations:
    def __init__(self, interval_s: int) -> None:
        self._interval_s = interval_s
        self.clear()

    def clear(self) -> None:
        self._key = np.empty(0, np.uint64)
        self._bits = np.empty(0, np.uint8)
        """One for each claim that held at the object's last ping. Their order is stored."""

    def confirm(self, snapshot: Snapshot, presence: Presence, *claims: Bools) -> list[Bools]:
        """Each claim about these objects, where it also held at the object's last ping."""
        rows, bits = presence.row, np.zeros(len(snapshot), np.uint8)
        for bit, claim in enumerate(claims):
            bits[rows[claim]] |= 1 << bit
        is_held = snapshot.age_s >= self._interval_s
        is_held[rows[presence.doubt == Doubt.STALE]] = True
        bits[is_held] = 0
        known, is_present = find_keys(snapshot.key, self._key)
        known, before = known[is_present], self._bits[is_present]
        bits[known[is_held[known]]] = before[is_held[known]]
        bits[rows[~presence.is_real]] = 0
        self._key, self._bits = snapshot.key[bits > 0], bits[bits > 0]
        return [claim & (bits[rows] & 1 << bit > 0) for bit, claim in enumerate(claims)]

    def save(self) -> State:
        return {"key": self._key, "bits": self._bits}

    def restore(self, state: State) -> None:
        self._key, self._bits = state["key"], state["bits"]
