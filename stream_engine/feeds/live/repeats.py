"""Drops pings that were sent lately: each snapshot repeats every fix that has not changed."""

import numpy as np
import polars as pl

from stream_engine.core.identity import keys_of
from stream_engine.core.pings import FLEET, Pings

REMEMBERED_PINGS = 200_000
"""At least. A repeat that is forgotten is sent again, and the worker drops it."""


class RepeatFilter:
    def __init__(self) -> None:
        self._recent: set[int] = set()
        self._older: set[int] = set()

    def new_pings(self, pings: Pings) -> Pings:
        """Another position at the same time is no repeat: the worker must see that conflict."""
        if len(self._recent) >= REMEMBERED_PINGS:
            self._older, self._recent = self._recent, set()
        fleets = keys_of(pings.attribute(FLEET))
        fixes = pl.DataFrame([fleets, pings.key, pings.time_us, pings.lon, pings.lat]).hash_rows()
        is_new = np.zeros(len(pings), np.bool_)
        for row, fix in enumerate(fixes.to_list()):
            is_new[row] = fix not in self._recent and fix not in self._older
            self._recent.add(fix)
        return pings[is_new]
