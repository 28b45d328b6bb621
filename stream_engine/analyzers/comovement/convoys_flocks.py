"""Convoys (Jeung et al. 2008) and flocks (Benkert et al. 2008): one sweep, two kinds of group.

Either is at least `min_objects` objects that are in one group at `min_ticks` consecutive ticks or
more. For a convoy the groups are the clusters, and for a flock the discs.

Each tick intersects every live set with every group, and lets every group start a set of its own.
Invariant: no live set lies in another that is at least as old. So a set that no group contains
whole can gain neither a member nor a tick, and is closed.

A large group whose members change slowly holds one set for each tick of its past, and all of them
change at every tick. So the budgets count members as well as sets, and prefer the oldest sets.
"""

from collections import Counter
from typing import Literal, NamedTuple

import numpy as np

from stream_engine.analyzers.comovement.best_seen import BestSeen
from stream_engine.analyzers.comovement.discs import disc_sets
from stream_engine.analyzers.comovement.eligibility import Eligibility
from stream_engine.analyzers.comovement.events import comovement_data, subject_of
from stream_engine.analyzers.comovement.sets import Sets, cluster_sets, intersections, maximal
from stream_engine.analyzers.comovement.settings import ConvoySettings, FlockSettings
from stream_engine.analyzers.comovement.travel import (
    Trails,
    extend_trails,
    may_have_travelled,
    travelled,
)
from stream_engine.core.analyzer import Analyzer, Selection
from stream_engine.core.arrays import Array, Bools, Floats, Ints, Keys, Texts
from stream_engine.core.clusters import ClusteredTick
from stream_engine.core.events import Event
from stream_engine.core.geo.sphere import chord_within, mean_direction
from stream_engine.core.object_table import find_keys
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.tick import Snapshot

STANDING_M = 100.0
"""A group whose centre stayed this near for `min_ticks` has stopped."""

Kind = Literal["convoy", "flock"]

MEMBERS_PER_SET = {"convoy": 16, "flock": 256}
"""Times `max_sets`: the sum of the sizes of one object's live sets. Beijing's taxis need 5,837."""
ANNOUNCED_ONE_IN = 8
"""The sets that become patterns at one tick get this part of that. Those taxis need 795."""


class TravellingGroup(NamedTuple):
    """Active patterns that share members, taken as one, while they move."""

    kind: Kind
    rows: Ints
    """In the present snapshot, ascending."""
    start_s: int


class _Objects(NamedTuple):
    """Those in a live set, in key order, at the last tick."""

    key: Keys
    id: Texts
    group: Texts
    xyz: Floats
    row: Ints


class _Live(NamedTuple):
    """Columns by set, then by entry."""

    since_s: Ints
    exact: Bools
    announced: Bools
    unchecked_ticks: Ints
    """The last ticks, at which the travel filter has not looked yet."""
    origin: Floats
    reach: Floats


class Convoys(list[TravellingGroup]):
    """Those that are under way at one tick."""


class Flocks(list[TravellingGroup]):
    """Those that are under way at one tick."""


class ConvoyFlockDetector(Analyzer):
    def __init__(self, kind: Kind, settings: Settings, selection: Selection) -> None:
        self._kind, self._selection = kind, selection
        self._rules = settings[ConvoySettings] if kind == "convoy" else settings[FlockSettings]
        self._max_members = self._rules.max_sets * MEMBERS_PER_SET[kind]
        self._interval_s = settings.snapshot.interval_s
        self._clustering = settings.cluster
        self._time_s = 0
        self._eligibility = Eligibility(
            settings[FlockSettings] if kind == "flock" else FlockSettings()
        )
        self.best_seen = BestSeen(self._rules)
        self.limits_hit: Counter[str] = Counter()
        self._clear()

    def _clear(self) -> None:
        numbers, flags, points = np.empty(0, np.int64), np.empty(0, np.bool_), np.empty((0, 3))
        self._cut_keys = np.empty(0, np.uint64)
        self._objects = _Objects(
            self._cut_keys, np.empty(0, "S1"), np.empty(0, "S1"), points, numbers
        )
        self._sets = Sets.of_sizes(numbers, numbers)
        self._live = _Live(numbers, flags, flags, numbers, points, np.empty(0))
        self._trails = Trails(points, self._sets.start)

    def advance(self, clustered: ClusteredTick) -> list[Event]:
        snapshot, now_s, rules = clustered.tick.snapshot, clustered.tick.time_s, self._rules
        groups, cut = self._groups(clustered)
        rows, present = find_keys(snapshot.key, self._objects.key)
        live = Sets(np.where(present, rows, -1)[self._sets.entries], self._sets.start)
        parts, parents = intersections(live, groups, len(snapshot), rules.min_objects)
        candidates = Sets.of_sizes(
            np.concatenate((live.entries[parts.entries], groups.entries)),
            np.concatenate((parts.sizes, groups.sizes)),
        )
        since_s = np.concatenate((self._live.since_s[parents], np.full(len(groups.sizes), now_s)))
        order = np.lexsort((-candidates.sizes, since_s))
        kept, crowded_out = maximal(
            candidates, order, len(snapshot), rules.max_sets, self._max_members
        )
        cut |= crowded_out

        is_whole = parts.sizes == live.sizes[parents]
        ended = self._live.announced.copy()
        ended[parents[is_whole & kept[: len(parents)]]] = False
        exact = self._live.exact & ~_any_member(live, np.append(cut, False))
        events = self._events("closed", ended, exact, now_s)

        # A set that the budget dropped at the last tick comes back as new, with too late a start.
        doubtful = cut | find_keys(self._cut_keys, snapshot.key)[1]
        sets = candidates.chosen(kept)
        self._live = self._inherit(parts, parents, is_whole, groups, snapshot.xyz, since_s, kept)
        self._live.exact[_any_member(sets, doubtful)] = False
        self._cut_keys, self._time_s = snapshot.key[cut], now_s
        self._track(sets, snapshot)
        self.best_seen.see(int(self._lengths().max(initial=0)))
        fresh, waiting = self._announce()
        if cut.any() or waiting.any():
            self.limits_hit[f"{self._kind}.max_sets"] += 1
        return events + self._events("active", fresh, self._live.exact, now_s)

    def finish(self) -> list[Event]:
        events = self._events("closed", self._live.announced, self._live.exact, self._time_s)
        self._clear()
        return events

    def _groups(self, clustered: ClusteredTick) -> tuple[Sets, Bools]:
        rules, snapshot = self._rules, clustered.tick.snapshot
        if isinstance(rules, FlockSettings):
            return disc_sets(snapshot, rules, self._eligibility.advance(clustered.tick))
        groups = cluster_sets(clustered, rules, self._clustering)
        return groups, np.zeros(len(snapshot), np.bool_)

    def _inherit(
        self,
        parts: Sets,
        parents: Ints,
        is_whole: Bools,
        groups: Sets,
        xyz: Floats,
        since_s: Ints,
        kept: Bools,
    ) -> _Live:
        """The columns of the kept candidates: parts of the live sets, then the groups."""
        old = self._live
        part_kept, group_kept = kept[: len(parents)], kept[len(parents) :]
        parents, is_whole = parents[part_kept], is_whole[part_kept]
        entries, rows = parts.chosen(part_kept).entries, groups.chosen(group_kept).entries

        def then(inherited: Array, fresh: object) -> Array:
            return np.concatenate((inherited, np.full(group_kept.sum(), fresh)))

        ticks = (self._time_s - old.since_s[parents]) // self._interval_s
        return _Live(
            since_s[kept],
            then(old.exact[parents], True),
            then(old.announced[parents] & is_whole, False),
            then(np.where(is_whole, old.unchecked_ticks[parents], ticks) + 1, 0),
            np.concatenate((old.origin.take(entries, 0), xyz.take(rows, 0))),
            np.concatenate((old.reach[entries], np.zeros(len(rows)))),
        )

    def _track(self, sets: Sets, snapshot: Snapshot) -> None:
        wanted_ticks = np.zeros(len(snapshot), np.int64)
        np.maximum.at(wanted_ticks, sets.entries, np.repeat(self._lengths(), sets.sizes))
        rows = np.flatnonzero(wanted_ticks)
        former, known = find_keys(self._objects.key, snapshot.key[rows])
        group = snapshot.attribute(self._rules.group_by or "")
        xyz = snapshot.xyz.take(rows, 0)
        self._objects = _Objects(snapshot.key[rows], snapshot.id[rows], group[rows], xyz, rows)
        self._sets = Sets((np.cumsum(wanted_ticks > 0) - 1)[sets.entries], sets.start)
        former = np.where(known, former, -1)
        self._trails = extend_trails(self._trails, former, xyz, wanted_ticks[rows])

    def _lengths(self) -> Ints:
        return (self._time_s - self._live.since_s) // self._interval_s + 1

    def _announce(self) -> tuple[Bools, Bools]:
        """Mark and return the sets to report as active, and return those that must wait."""
        live, unchecked_ticks = self._live, self._live.unchecked_ticks.copy()
        fresh = self._qualify()
        if not fresh.any():
            return fresh, fresh
        sets, waiting = self._sets.chosen(fresh), fresh.copy()
        order = np.lexsort((-sets.sizes, live.since_s[fresh]))
        max_members = self._max_members // ANNOUNCED_ONE_IN
        kept, cut = maximal(sets, order, len(self._objects.key), len(order), max_members)
        waiting[fresh] = ~kept
        fresh &= ~waiting
        live.announced[fresh] = True
        live.exact[_any_member(self._sets, cut)] = False
        # The travel filter must find their journey again, even if they are back at its start.
        live.unchecked_ticks[waiting] = unchecked_ticks[waiting]
        return fresh, waiting

    def _qualify(self) -> Bools:
        """The patterns that have not been announced."""
        live, sets = self._live, self._sets
        fresh = ~live.announced & (self._lengths() >= self._rules.min_ticks)
        if self._rules.min_travel_m:
            chord = chord_within(float(self._rules.min_travel_m))
            possible = may_have_travelled(sets, self._objects.xyz, live.origin, live.reach, chord)
            live.unchecked_ticks[~possible] = 0
            fresh &= possible
            for number in np.flatnonzero(fresh).tolist():
                origin = mean_direction(live.origin[sets.start[number] : sets.start[number + 1]])
                ticks, live.unchecked_ticks[number] = int(live.unchecked_ticks[number]), 0
                members = sets.members(number)
                fresh[number], is_certain = travelled(self._trails, members, origin, ticks, chord)
                if not is_certain:
                    live.exact[number] = False
                    self.limits_hit[f"{self._kind}.trail"] += 1
        return fresh

    def _events(self, state: str, chosen: Bools, exact: Bools, now_s: int) -> list[Event]:
        name, objects, events = f"{self._kind}.{state}", self._objects, []
        if self._selection.keeps(name):
            lengths = self._lengths()
            for number in np.flatnonzero(chosen).tolist():
                members = self._sets.members(number)
                data = comovement_data(
                    (int(self._live.since_s[number]), self._time_s),
                    int(lengths[number]),
                    objects.id[members],
                    objects.group[members[0]],
                    objects.xyz[members],
                    exact=bool(exact[number]),
                )
                events.append(Event(name, subject_of(self._kind, data), now_s, data))
        return events

    def provide(self) -> list[TravellingGroup]:
        """Disjoint, in row order. Those that have stopped, as at a terminus, are left out."""
        owner: dict[int, tuple[set[int], int]] = {}
        for number in np.flatnonzero(self._live.announced).tolist():
            members = self._sets.members(number)
            if self._is_moving(members):
                own = set(members.tolist()), int(self._live.since_s[number])
                linked = {id(owner[m]): owner[m] for m in own[0] if m in owner}.values()
                merged = own[0].union(*(group[0] for group in linked))
                owner |= dict.fromkeys(merged, (merged, min(group[1] for group in (own, *linked))))
        groups = {id(group): group for _, group in sorted(owner.items())}.values()
        return (Convoys if self._kind == "convoy" else Flocks)(
            TravellingGroup(self._kind, self._objects.row[sorted(members)], since_s)
            for members, since_s in groups
        )

    def _is_moving(self, members: Ints) -> bool:
        rules = self._rules
        if not rules.min_travel_m:
            return True
        here = mean_direction(self._objects.xyz[members])
        chord = chord_within(float(min(rules.min_travel_m, STANDING_M)))
        return travelled(self._trails, members, here, max(rules.min_ticks, 2), chord)[0]

    def save(self) -> State:
        state = {"time_s": np.array(self._time_s), "cut_keys": self._cut_keys}
        for name in ("objects", "sets", "live", "trails"):
            state |= nest(name, getattr(self, f"_{name}")._asdict())
        return state | nest("speeds", self._eligibility.save())

    def restore(self, state: State) -> None:
        """Under changed thresholds the live sets stay, and later ticks follow the new ones."""
        self._time_s, self._cut_keys = int(state["time_s"]), state["cut_keys"]
        self._objects = _Objects(**section(state, "objects"))
        self._sets = Sets(**section(state, "sets"))
        self._live = _Live(**section(state, "live"))
        self._trails = Trails(**section(state, "trails"))
        self._eligibility.restore(section(state, "speeds"))


def _any_member(sets: Sets, flagged: Bools) -> Bools:
    if not flagged.any():
        return np.zeros(len(sets.sizes), np.bool_)
    return np.asarray(np.logical_or.reduceat(flagged[sets.entries], sets.start[:-1]))
