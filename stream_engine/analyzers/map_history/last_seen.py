"""When and where objects were last seen, so that the map can find one that has gone silent."""

import numpy as np

from stream_engine.core.arrays import Bools, Keys
from stream_engine.core.object_table import ObjectTable, find_keys
from stream_engine.core.tick import Tick

MAX_OBJECTS = 50_000
"""The map holds the first in key order. Keys are hashes, so that is a fair and steady sample."""
MAX_ABSENT = 10_000
"""Past it, those that have been absent longest are forgotten."""

_BLANK = {"id": np.array(b""), "xyz": np.zeros(3), "seen_s": np.array(0, np.int64)}


class LastSeen(ObjectTable):
    def __init__(self) -> None:
        super().__init__(_BLANK)

    def observe(self, tick: Tick) -> None:
        shown = tick.snapshot[:MAX_OBJECTS]
        rows = self.admit(shown.key)
        self.put_texts("id", rows, shown.id)
        self["xyz"][rows] = shown.xyz
        self["seen_s"][rows] = np.rint(tick.time_s - shown.age_s)
        absent = np.flatnonzero(self.is_absent(tick.snapshot.key))
        is_kept = np.zeros(len(self), np.bool_)
        is_kept[rows] = True
        is_kept[absent[np.argsort(self["seen_s"][absent], kind="stable")[-MAX_ABSENT:]]] = True
        self.keep(is_kept)

    def is_absent(self, present: Keys) -> Bools:
        return ~find_keys(present, self.keys)[1]
