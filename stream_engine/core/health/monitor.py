"""Follows a feed's accepted pings, and says at each tick whom to doubt and what is wrong."""

import numpy as np

from stream_engine.core.cleaning import Cleaned
from stream_engine.core.doubts import NO_DOUBTS, Doubt, Doubts
from stream_engine.core.health import tracks as marks
from stream_engine.core.health.aliases import Handovers, find_handovers, mark_twins
from stream_engine.core.health.faults import Fault, Sighting
from stream_engine.core.health.freezes import FreezeWatch
from stream_engine.core.health.sightings import sight_faults
from stream_engine.core.health.stacks import mark_stacks
from stream_engine.core.health.strays import count_strays, mark_swapped
from stream_engine.core.health.tracks import Present, Rules, Tracks, blank_track, follow
from stream_engine.core.object_table import ObjectRegister
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.tick import Snapshot
from stream_engine.core.times import US_PER_S

_STALE = marks.FROZEN | marks.RECOVERING
_MISPLACED = marks.DISPLACED | marks.STACKED | marks.COARSE | marks.SWAPPED
_DOUBLE = marks.REPLACED | marks.TWIN
_TWIN_TICKS, _SIGHTING_TICKS = 3, 5
"""What changes slowly is looked at only every so many ticks."""
_NO_HANDOVERS = Handovers(*np.empty((3, 0), np.int64))


class FeedMonitor:
    def __init__(self, settings: Settings) -> None:
        self._rules = Rules.of(settings)
        self._max_objects = settings.input.max_objects
        self._objects = ObjectRegister(blank_track())
        self._freezes = FreezeWatch(self._rules)
        self._latest: dict[Fault, Sighting] = {}
        self._untaken: dict[Fault, Sighting] = {}
        self.worst: dict[Fault, Sighting] = {}
        """Each fault that this process has seen, when it touched the most objects."""

    def advance(self, tick_s: int, cleaned: Cleaned, snapshot: Snapshot) -> Doubts:
        objects, rules, pings = self._objects, self._rules, cleaned.pings
        number = tick_s // int(rules.interval_s)
        if number % _SIGHTING_TICKS == 0:
            self._forget(tick_s)
        rows = objects.admit(pings.key)
        # After an upgrade, the snapshot holds objects that have not been followed.
        present_rows = objects.admit(snapshot.key)
        tracks = Tracks(*[objects[name] for name in Tracks._fields])
        follow(tracks, rows, pings.time_us / US_PER_S, cleaned.xyz, rules)
        if len(pings):
            mark_swapped(tracks, rows, pings.lon, pings.lat)
        for strays, are_conflicts in ((cleaned.conflicts, True), (cleaned.jumps, False)):
            if len(strays):
                count_strays(tracks, objects.find(strays.key), strays, are_conflicts=are_conflicts)
        present = Present(snapshot.key, present_rows, tracks.marks.take(present_rows))
        seen, handovers = int(np.bitwise_or.reduce(present.marks)), _NO_HANDOVERS
        if seen & marks.RECOVERING:
            tracks.marks[present_rows[present.having(marks.RECOVERING)]] ^= marks.RECOVERING
        if seen & (marks.HOPPED | marks.LEAPT):
            mark_stacks(tracks, present)
        self._freezes.advance(tracks, present, tick_s)
        if seen & marks.NEW:
            handovers = find_handovers(tracks, present, tick_s, rules)
        if number % _TWIN_TICKS == 0:
            mark_twins(tracks, present)
        if number % _SIGHTING_TICKS == 0 or not len(snapshot):
            self._latest = sight_faults(objects, tracks, present, tick_s, rules.radius_m)
            self._untaken |= self._latest
            for fault, sighting in self._latest.items():
                if fault not in self.worst or sighting.objects > self.worst[fault].objects:
                    self.worst[fault] = sighting
        return _doubts(present, handovers)

    def take_recent(self) -> dict[Fault, Sighting]:
        """The faults at the last look, and any others since the last call."""
        recent, self._untaken = self._untaken | self._latest, {}
        return recent

    def _forget(self, tick_s: int) -> None:
        objects, rules = self._objects, self._rules
        if len(objects) > self._max_objects:
            objects.keep(objects["heard_s"] >= tick_s - rules.max_gap_s)
        else:
            objects.tidy(objects["heard_s"] >= tick_s - rules.memory_s)

    def save(self) -> State:
        return nest("objects", self._objects.save()) | nest("freezes", self._freezes.save())

    def restore(self, state: State) -> None:
        self._objects.restore(section(state, "objects"))
        self._freezes.restore(section(state, "freezes"))


def _doubts(present: Present, handovers: Handovers) -> Doubts:
    present.marks[handovers.waiting] |= marks.TWIN
    doubted = present.having(_STALE | _MISPLACED | _DOUBLE)
    if not len(doubted):
        return NO_DOUBTS
    own = present.marks[doubted]
    doubt = np.full(len(doubted), Doubt.STALE, np.uint8)
    doubt[own & _MISPLACED > 0] = Doubt.MISPLACED
    doubt[own & _DOUBLE > 0] = Doubt.DOUBLE
    key = present.key
    return Doubts(key[doubted], doubt, key[handovers.old], key[handovers.new])
