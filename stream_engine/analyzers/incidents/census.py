"""Who an incident's objects are, and which values of their attributes they have in common.

A value may be told only if it names no single object. So other objects of the fleet must have it
too, and its attribute must be a category, like a line: at least a third of the values that the
fleet shows for it belong to several objects. A plate or a ship's name fails that test, even where
two ships have one name.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.classes.values import Classes
from stream_engine.core.arrays import Keys, Texts
from stream_engine.core.columns import Columns
from stream_engine.core.doubts import Doubt
from stream_engine.core.identity import keys_of
from stream_engine.core.object_table import find_keys
from stream_engine.core.tick import Tick

NO_IDS = np.empty(0, "S1")
_LEAST_REPEATED = 1 / 3


class Members(NamedTuple):
    ids: Texts
    classes: dict[str, int]
    majorities: dict[str, tuple[str, float]]
    """By attribute, the value that over half of them have, and their share."""


class Census:
    """Of one tick."""

    def __init__(self, tick: Tick, classes: Classes | None, categories: frozenset[str]) -> None:
        """`categories` are the attributes that the user has said are such."""
        self.snapshot, self._doubts = tick.snapshot, tick.doubts
        self._classes, self._categories = classes, categories
        self._common: dict[str, Keys] = {}

    def members(self, keys: Keys, known: Columns | None = None) -> Members:
        """`known` has the ids and attributes, in key order. By default it is the snapshot."""
        table = self.snapshot if known is None else known
        rows, is_known = find_keys(table.key, keys)
        rows, majorities = rows[is_known], {}
        for name, column in sorted(table.attributes.items()) if len(rows) else ():
            value, count = Counter(column[rows].tolist()).most_common(1)[0]
            if value and 2 * count > len(rows) and self._may_tell(name, value, known):
                majorities[name] = value.decode(), count / len(rows)
        classes = self._classes.counts(keys) if self._classes else {}
        return Members(table.id[rows], classes, majorities)

    def common_values(self, name: str) -> Keys:
        """`keys_of` those of an attribute's values that name no single object."""
        if name not in self._common:
            # One vehicle under two ids does not make its plate a category.
            is_real = self._doubts.of(self.snapshot.key) <= Doubt.STALE
            self._common[name] = self._common_values(name, self.snapshot.attribute(name)[is_real])
        return self._common[name]

    def _may_tell(self, name: str, value: bytes, known: Columns | None) -> bool:
        key = keys_of(np.array([value]))[0]
        if key in self.common_values(name):
            return True
        return known is not None and key in self._common_values(name, known.attribute(name))

    def _common_values(self, name: str, column: Texts) -> Keys:
        values, counts = np.unique(keys_of(column[column != b""]), return_counts=True)
        common = values[counts > 1]
        is_category = name in self._categories or len(common) >= _LEAST_REPEATED * len(values)
        return common if is_category else common[:0]
