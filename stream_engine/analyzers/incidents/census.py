"""Who an incident's objects are, and which values of their attributes they have in common.

A value may be told only if it names no single object. So other objects of the fleet must have it
too, and its attribute must be a category. A line, a route, a type and a `group_by` are. Another
attribute that the user reads is one if a third of its values in the fleet, and at least two, belong
to several objects. A plate or a ship's name fails that test, even where two ships have one name.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.classes.values import Classes
from stream_engine.analyzers.comovement.settings import ConvoySettings, FlockSettings
from stream_engine.analyzers.incidents.value_names import value_name
from stream_engine.core.arrays import Keys, Texts
from stream_engine.core.attributes import attribute_paths
from stream_engine.core.columns import Columns
from stream_engine.core.doubts import Doubt
from stream_engine.core.identity import keys_of
from stream_engine.core.object_table import find_keys
from stream_engine.core.settings import Settings
from stream_engine.core.tick import Tick

CATEGORIES = ("line", "route", "vehicle_type", "vessel_type")
NO_IDS = np.empty(0, "S1")
_LEAST_REPEATED = 1 / 3


class Attributes(NamedTuple):
    """The names of those whose values may be told."""

    categories: frozenset[str]
    candidates: list[str]
    """The categories, and those that must pass the test."""

    @staticmethod
    def of(settings: Settings) -> "Attributes":
        grouped = settings[ConvoySettings], settings[FlockSettings]
        categories = {*CATEGORIES, *(name for each in grouped for name in each.ping_attributes())}
        read = attribute_paths(settings.input)
        return Attributes(frozenset(categories), sorted(categories.union(read)))


class Members(NamedTuple):
    ids: Texts
    classes: dict[str, int]
    majorities: dict[str, tuple[str, float]]
    """By attribute, the value that over half of them have, and their share."""


class Census:
    """Of one tick."""

    def __init__(self, tick: Tick, classes: Classes | None, attributes: Attributes) -> None:
        self.snapshot, self._doubts = tick.snapshot, tick.doubts
        self._classes, self._attributes = classes, attributes
        self._common: dict[str, Keys] = {}

    def members(self, keys: Keys, known: Columns | None = None) -> Members:
        """`known` has the ids and attributes, in key order. By default it is the snapshot."""
        table = self.snapshot if known is None else known
        rows, is_known = find_keys(table.key, keys)
        rows, majorities = rows[is_known], {}
        for name in self._attributes.candidates:
            if name not in table.attributes or not len(rows):
                continue
            values = table.attributes[name][rows].tolist()
            names = {value: value_name(name, value.decode()) for value in set(values)}
            told, count = Counter(map(names.__getitem__, values)).most_common(1)[0]
            value = next(each for each in values if names[each] == told)
            if told and 2 * count > len(rows) and self._may_tell(name, value, count):
                majorities[name] = told, count / len(rows)
        classes = self._classes.counts(keys) if self._classes else {}
        return Members(table.id[rows], classes, majorities)

    def common_values(self, name: str) -> Keys:
        """`keys_of` those of an attribute's values that name no single object."""
        if name not in self._common:
            # One vehicle under two ids does not make its plate a category.
            column = self.snapshot.attribute(name)
            is_told = (column != b"") & (self._doubts.of(self.snapshot.key) <= Doubt.STALE)
            values, counts = np.unique(keys_of(column[is_told]), return_counts=True)
            common = values[counts > 1]
            is_category = len(common) >= max(2, _LEAST_REPEATED * len(values))
            is_category |= name in self._attributes.categories
            self._common[name] = common if is_category else common[:0]
        return self._common[name]

    def _may_tell(self, name: str, value: bytes, holders: int) -> bool:
        if holders > 1 and name in self._attributes.categories:
            return True
        return keys_of(np.array([value]))[0] in self.common_values(name)
