"""Who has stayed in which incident, and what became of them.

It lets an incident follow its members, and tells a dispersal from a loss of data: whether the last
members were seen to leave, or fell silent where they stood.
"""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from stream_engine.analyzers.incidents.groups import NOBODY, Groups
from stream_engine.analyzers.incidents.presence import Presence
from stream_engine.core.arrays import Bools, Ints
from stream_engine.core.object_table import ObjectTable, find_keys
from stream_engine.core.state import State
from stream_engine.core.tick import Tick


class Fate(IntEnum):
    """The numbers are stored."""

    IN_PLACE = 0
    SILENT = 1
    LEFT = 2


class IncidentMembers:
    def __init__(self, squared_reach: float) -> None:
        self._squared_reach = squared_reach
        self._table = ObjectTable(
            {
                "incident": np.array(NOBODY),
                "xyz": np.zeros(3),
                "seen_s": np.array(0),
                "fate": np.array(Fate.IN_PLACE, np.uint8),
            }
        )

    def observe(self, tick: Tick) -> None:
        """One that turns up elsewhere after a silence stays silent: nobody saw it leave."""
        if len(tick.doubts.old_key):
            self._table.keep(~np.isin(self._table.keys, tick.doubts.old_key))
        snapshot, fate = tick.snapshot, self._table["fate"]
        rows, is_present = find_keys(snapshot.key, self._table.keys)
        is_near = is_present.copy()
        offsets = snapshot.xyz[rows[is_present]] - self._table["xyz"][is_present]
        is_near[is_present] = (offsets * offsets).sum(axis=1) <= self._squared_reach
        going = (fate == Fate.IN_PLACE) & ~is_near
        fate[going] = np.where(is_present[going], Fate.LEFT, Fate.SILENT)
        fate[is_near & (fate == Fate.SILENT)] = Fate.IN_PLACE

    def look_up(self, presence: Presence) -> tuple[Ints, Bools]:
        """The incident that each object last stayed in, and whether it is still in its place."""
        rows, is_known = find_keys(self._table.keys, presence.key)
        incident, in_place = np.full(len(rows), NOBODY), np.zeros(len(rows), np.bool_)
        incident[is_known] = self._table["incident"][rows[is_known]]
        in_place[is_known] = self._table["fate"][rows[is_known]] == Fate.IN_PLACE
        return incident, in_place

    def enrol(self, time_s: int, presence: Presence, groups: Groups, incident_of: Ints) -> None:
        """`incident_of` gives each group's incident, or `NOBODY`."""
        incident = incident_of[groups.group]
        enrols = incident != NOBODY
        members, incident = groups.stayers[enrols], incident[enrols]
        table = self._table
        rows = table.admit(presence.key[members])
        # An object that is only counted keeps its old place, or it would be followed for ever.
        moves = groups.is_anchored[enrols] | (table["incident"][rows] == NOBODY)
        moves |= table["fate"][rows] != Fate.IN_PLACE
        table["xyz"][rows[moves]] = presence.xyz[members[moves]]
        table["incident"][rows], table["seen_s"][rows] = incident, time_s
        table["fate"][rows] = Fate.IN_PLACE

    def keep(self, since_s: Mapping[int, float]) -> None:
        """Only the members of these incidents, that have stayed in them since the given times."""
        self._table.keep(self._members(since_s))

    def gone_silent(self, since_s: Mapping[int, float]) -> set[int]:
        """The incidents where, of such members, at least as many fell silent as were seen to go."""
        gone = self._members(since_s) & (self._table["fate"] != Fate.IN_PLACE)
        numbers, incident = np.unique(self._table["incident"][gone], return_inverse=True)
        votes = np.where(self._table["fate"][gone] == Fate.SILENT, 1, -1)
        return set(numbers[np.bincount(incident, votes) >= 0].tolist())

    def _members(self, since_s: Mapping[int, float]) -> Bools:
        numbers = sorted(since_s)
        cutoffs_s = np.array([*(since_s[number] for number in numbers), np.inf])
        rows = np.searchsorted(np.array(numbers, np.int64), self._table["incident"])
        is_listed = np.array([*numbers, NOBODY])[rows] == self._table["incident"]
        return np.asarray(is_listed & (self._table["seen_s"] >= cutoffs_s[rows]))

    def save(self) -> State:
        return self._table.save()

    def restore(self, state: State) -> None:
        self._table.restore(state)
