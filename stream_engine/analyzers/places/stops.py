"""Stops: the stay points of Li et al. (2008), found as the pings arrive.

A run begins at a ping, and holds the following ones up to the first that is not within `radius_m`
of it, or that comes after more than `max_gap_s` of silence. It is a stop once it has lasted
`min_s`. An object's open run is all its state, so shards need not agree on anything.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.places import events
from stream_engine.analyzers.places.events import END_OF_INPUT, LEFT, REASONS, SILENCE
from stream_engine.analyzers.places.ping_analyzer import LazyEvents, PingAnalyzer
from stream_engine.analyzers.places.settings import StopSettings
from stream_engine.analyzers.zones import zone_index
from stream_engine.core.analyzer import Selection
from stream_engine.core.arrays import Bools, Floats, Ints, Keys, Texts
from stream_engine.core.doubts import Doubt, Doubts
from stream_engine.core.events import Event, Events, JoinedEvents
from stream_engine.core.geo.outline import DECIMALS
from stream_engine.core.geo.sphere import chord_within, lon_lat, unit_vector
from stream_engine.core.identity import BUCKETS, buckets_of, strings
from stream_engine.core.kernel import kernel
from stream_engine.core.object_table import ObjectRegister
from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.times import NO_TIME, US_PER_S, iso_time, microseconds
from stream_engine.core.zones.index import ZoneIndex

MAX_RUNS_PER_BUCKET = 65_536
"""Past it, the runs of the objects that have been silent longest end. It counts as `stop.runs`."""

_NAMES = (events.STOP_STARTED, events.STOP_ENDED)
_STARTED = -1
"""In place of a reason."""
_OBJECT, _REASON, _START_US, _END_US, _DOUBT = range(5)


class _Runs(NamedTuple):
    """One for each object. It is over if `last_us` is `NO_TIME`."""

    start_us: Ints
    last_us: Ints
    is_stop: Bools
    first_xyz: Floats
    summed_xyz: Floats


class _Rules(NamedTuple):
    squared_chord: float
    min_us: int
    max_gap_us: int


class StopDetector(PingAnalyzer):
    def __init__(self, settings: Settings, selection: Selection) -> None:
        super().__init__(settings, selection)
        own = settings[StopSettings]
        self._selection, self._zones = selection, zone_index(settings)
        self._rules = _Rules(
            chord_within(float(own.radius_m)) ** 2,
            microseconds(own.min_s),
            microseconds(own.max_gap_s),
        )
        no_time, nowhere = np.array(NO_TIME), np.zeros(3)
        blank = _Runs(no_time, no_time, np.array(False), nowhere, nowhere)
        self._objects = ObjectRegister({"id": np.array(b""), **blank._asdict()})
        self._earliest_us = NO_TIME
        """No open run's last ping is before this, so most ticks need not look for silence."""

    def _follow(self, pings: Pings, doubts: Doubts, time_s: int, now_us: int) -> Events:
        share, table = self._selection.share, self._objects
        own = share.rows(pings.key) if share.count > 1 else slice(0, len(pings))
        found: list[Events] = []
        if own.stop > own.start:
            rows = table.admit(pings.key[own])
            runs = _Runs._make(map(table.__getitem__, _Runs._fields))
            time_us, lon, lat = pings.time_us[own], pings.lon[own], pings.lat[own]
            news, xyz = _extend(runs, self._rules, rows, time_us, lon, lat)
            if len(news):
                ids = pings.id[own].take(news[:, _OBJECT])
                table.put_texts("id", rows[news[:, _OBJECT]], ids)
                if len(doubts.key):
                    news[:, _DOUBT] = doubts.of(pings.key[own][news[:, _OBJECT]])
                found.append(self._events(time_s, ids, news, xyz))
        if self._earliest_us < now_us - self._rules.max_gap_us or len(table) > MAX_RUNS_PER_BUCKET:
            found.append(self._end(time_s, self._silent(now_us), SILENCE))
            last_us = table["last_us"]
            # A ping may be older than the latest one of the tick before, but not than that tick.
            self._earliest_us = int(last_us.min(where=last_us > NO_TIME, initial=time_s * US_PER_S))
        return JoinedEvents(found) if found else []

    def _silent(self, now_us: int) -> Ints:
        keys, last_us = self._objects["key"], self._objects["last_us"]
        is_open = last_us > NO_TIME
        is_over = is_open & (last_us < now_us - self._rules.max_gap_us)
        if len(keys) > MAX_RUNS_PER_BUCKET:
            surplus = _surplus(keys, last_us, is_open & ~is_over)
            self.limits_hit.update({"stop.runs": len(surplus)} if len(surplus) else {})
            is_over[surplus] = True
        return np.flatnonzero(is_over)

    def finish(self) -> Events:
        rows = np.flatnonzero(self._objects["last_us"] > NO_TIME)
        return self._end(self._time_s or 0, rows, END_OF_INPUT)

    def _end(self, time_s: int, rows: Ints, reason: int) -> Events:
        if not len(rows):
            return []
        table = self._objects
        stops = rows[table["is_stop"][rows]]
        stops = stops[np.argsort(table["key"][stops])]
        times_us = table["start_us"][stops], table["last_us"][stops]
        news = np.column_stack(
            (stops, np.full(len(stops), reason), *times_us, np.zeros_like(stops))
        )
        ended = self._events(time_s, table["id"][stops], news, table["summed_xyz"][stops])
        table["last_us"][rows] = NO_TIME
        table.tidy(table["last_us"] > NO_TIME)
        return ended

    def _events(self, time_s: int, ids: Texts, news: Ints, xyz: Floats) -> Events:
        keeps_starts, keeps_ends = map(self._selection.keeps, _NAMES)
        if not (keeps_starts and keeps_ends):
            kept = np.where(news[:, _REASON] == _STARTED, keeps_starts, keeps_ends)
            ids, news, xyz = ids[kept], news[kept], xyz[kept]
        return LazyEvents(len(ids), partial(_stop_events, time_s, ids, news, xyz, self._zones))

    def save(self) -> State:
        is_open = self._objects["last_us"] > NO_TIME
        runs = {name: column[is_open] for name, column in self._objects.save().items()}
        return {"time_s": np.array(self._time_s or 0), **nest("runs", runs)}

    def restore(self, state: State) -> None:
        self._time_s = int(state["time_s"])
        runs = section(state, "runs")
        is_own = np.isin(buckets_of(runs["key"]), self._selection.share.buckets)
        self._objects.restore({name: column[is_own] for name, column in runs.items()})


def _stop_events(
    time_s: int, ids: Texts, news: Ints, summed_xyz: Floats, index: ZoneIndex | None
) -> Iterator[Event]:
    centers = lon_lat(summed_xyz).round(DECIMALS)
    zones = index.smallest_holding(*centers.T) if index else [None] * len(ids)
    rows = zip(strings(ids), news.tolist(), centers.tolist(), zones, strict=True)
    for subject, (_, reason, start_us, end_us, doubt), center, zone in rows:
        data = {"start": iso_time(start_us / US_PER_S), "center": center, "zone": zone}
        if reason != _STARTED:
            data["end"] = iso_time(end_us / US_PER_S)
            data["dwell_s"], data["reason"] = (end_us - start_us) / US_PER_S, REASONS[reason]
        elif doubt:
            data["doubt"] = Doubt(doubt).name.lower()
        yield Event(_NAMES[reason != _STARTED], subject, time_s, data)


def _surplus(keys: Keys, last_us: Ints, is_open: Bools) -> Ints:
    """The limit holds for each bucket of keys, so that the number of shards changes nothing."""
    buckets = np.where(is_open, buckets_of(keys), BUCKETS)
    surplus = [np.empty(0, np.int64)]
    for bucket in np.flatnonzero(np.bincount(buckets)[:BUCKETS] > MAX_RUNS_PER_BUCKET):
        rows = np.flatnonzero(buckets == bucket)
        surplus.append(rows[np.lexsort((keys[rows], last_us[rows]))[:-MAX_RUNS_PER_BUCKET]])
    return np.concatenate(surplus)


@kernel
def _extend(
    runs: _Runs, rules: _Rules, rows: Ints, time_us: Ints, lon: Floats, lat: Floats
) -> tuple[Ints, Floats]:
    """Gives the starts and ends of stops, each with the ping that shows it, and their sums."""
    start_us, last_us, is_stop, first_xyz, summed_xyz = runs
    news, sums = np.empty((2 * len(rows), 5), np.int64), np.empty((2 * len(rows), 3))
    count = 0
    for ping, row in enumerate(rows):
        x, y, z = unit_vector(lon[ping], lat[ping])
        dx, dy, dz = x - first_xyz[row, 0], y - first_xyz[row, 1], z - first_xyz[row, 2]
        was_silent = time_us[ping] - last_us[row] > rules.max_gap_us
        if was_silent or dx * dx + dy * dy + dz * dz > rules.squared_chord:
            if is_stop[row] and last_us[row] > NO_TIME:
                reason = SILENCE if was_silent else LEFT
                _note(news[count], sums[count], runs, row, ping, reason)
                count += 1
            start_us[row], is_stop[row] = time_us[ping], False
            first_xyz[row, 0], first_xyz[row, 1], first_xyz[row, 2] = x, y, z
        else:
            x, y, z = x + summed_xyz[row, 0], y + summed_xyz[row, 1], z + summed_xyz[row, 2]
        summed_xyz[row, 0], summed_xyz[row, 1], summed_xyz[row, 2] = x, y, z
        last_us[row] = time_us[ping]
        if not is_stop[row] and last_us[row] - start_us[row] >= rules.min_us:
            is_stop[row] = True
            _note(news[count], sums[count], runs, row, ping, _STARTED)
            count += 1
    return news[:count], sums[:count]


@kernel
def _note(news: Ints, xyz: Floats, runs: _Runs, row: int, ping: int, what: int) -> None:
    """Number by number, as assigning a whole row takes seconds to compile."""
    for column, value in enumerate((ping, what, runs.start_us[row], runs.last_us[row], 0)):
        news[column] = value
    for axis in range(3):
        xyz[axis] = runs.summed_xyz[row, axis]
