"""Runs arrivals in the stream: references and visits in, announcements out.

Every shard logs the entries of all objects, since any can be a reference, and calibrates on the
predictor's panel. It announces only for its share.
"""

import numpy as np
import orjson

from stream_engine.analyzers.arrivals import events
from stream_engine.analyzers.arrivals.announcements import HORIZON_S, Announced, revise
from stream_engine.analyzers.arrivals.calibration import Calibration, has_lapsed
from stream_engine.analyzers.arrivals.entries import EntryLog
from stream_engine.analyzers.arrivals.estimates import (
    MAX_WAIT_S,
    Estimates,
    Objects,
    Presence,
    estimate,
)
from stream_engine.analyzers.arrivals.values import ExpectedArrivals
from stream_engine.analyzers.arrivals.zones import NO_ZONE, ArrivalZones, missing_for_arrivals
from stream_engine.analyzers.places.values import FleetVisits
from stream_engine.analyzers.prediction.values import Moments, References
from stream_engine.core.analyzer import Analyzer, Selection
from stream_engine.core.arrays import Bools, Ints
from stream_engine.core.errors import InputError
from stream_engine.core.events import Events, JoinedEvents
from stream_engine.core.identity import keys_of, strings
from stream_engine.core.object_table import find_keys
from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.tick import Tick
from stream_engine.core.times import US_PER_S

_MOMENTS = "moments"


class ArrivalPrediction(Analyzer):
    def __init__(self, settings: Settings, selection: Selection) -> None:
        super().__init__(settings, selection)
        if need := missing_for_arrivals(settings):
            raise InputError(f"A zone of incidents.zones asks for arrivals, which need {need}.")
        self._selection, self._snapshot = selection, settings.snapshot
        self._zones = ArrivalZones(settings)
        self._name_zones(self._zones.names)
        self._log = EntryLog(len(self._zones.names), self.limits_hit)
        self._calibration = Calibration()
        self._time_s = self._present = 0
        self._announced = Announced.blank(0)
        self._bound = _no_objects()
        """The last references of the objects that they lead to a zone, in key order."""

    def _name_zones(self, names: list[str]) -> None:
        """After a restore, they go on with the zones that have arrivals and are gone."""
        self._names = np.array([name.encode() for name in names], np.bytes_)
        self._zone_keys, self._zone_json = keys_of(self._names), list(map(orjson.dumps, names))

    def advance(self, tick: Tick, references: References, visits: FleetVisits) -> Events:
        self._time_s, known_s = tick.time_s, tick.time_s + int(self._snapshot.lookahead_s)
        presence = self._log_entries(tick, references, visits)
        self._calibration.settle(self._log, known_s)
        if has_lapsed(self._present, len(tick.snapshot)):
            self._calibration.drop_lessons()
        self._present = len(tick.snapshot)

        table, is_waiting = self._with_the_waiting(tick, references)
        objects = Objects(table["key"], table["ping_s"], is_waiting)
        moments = Moments(**section(table, _MOMENTS))
        estimates, is_bound = estimate(
            objects, moments, self._log, presence, known_s, self.limits_hit
        )
        is_fit = table["in_panel"].take(estimates.row) & (estimates.lead_s <= HORIZON_S)
        self._calibration.expect(objects, estimates, is_fit, known_s)

        share = self._selection.share.rows(objects.key)
        start, stop = np.searchsorted(estimates.row, np.array((share.start, share.stop), np.int32))
        own = Estimates._make(column[start:stop] for column in estimates)
        calibrated, keys = self._calibration.apply(own, is_waiting), objects.key.take(own.row)
        new, told, cancelled = revise(
            self._announced, keys, own, calibrated, presence, len(self._names), known_s
        )
        found = [self._cancel(cancelled, self._reasons(cancelled, tick))]
        self._announced, self._bound = new, _rows(table, is_bound)
        if self._selection.keeps(events.EXPECTED):
            names = self._bound["key"], self._bound["id"], self._zone_json
            found.append(events.ExpectedEvents(tick.time_s, new.take(told), *names))
        return JoinedEvents(found)

    def _log_entries(self, tick: Tick, references: References, visits: FleetVisits) -> Presence:
        zone = self._zones.numbers_of(visits.zone_key)
        rows = np.flatnonzero(zone != NO_ZONE)
        new = rows[visits.is_new[rows]]
        from_s = tick.time_s - self._snapshot.interval_s
        self._log.add(visits.key[new], visits.start_us[new] // US_PER_S, zone[new], from_s)
        # A reference's ping comes before its tick, and it may be moved back by a tick or two.
        self._log.forget_before(references.oldest_s - 4 * self._snapshot.interval_s)
        return Presence(visits.key[rows], zone[rows], visits.is_new[rows], visits.is_open[rows])

    def _with_the_waiting(self, tick: Tick, references: References) -> tuple[State, Bools]:
        """The predictor passes over a bus at its terminus, which therefore keeps its references."""
        old = self._bound
        waits = find_keys(tick.snapshot.key, old["key"])[1]
        waits &= ~find_keys(references.under_way, old["key"])[1]
        waiting = _rows(old, waits & (old["ping_s"] >= tick.time_s - MAX_WAIT_S))
        moving = {name: getattr(references, name) for name in ("key", "id", "ping_s", "in_panel")}
        moving |= nest(_MOMENTS, references.moments._asdict())
        order = np.argsort(np.concatenate((moving["key"], waiting["key"])), kind="stable")
        table = {n: np.concatenate((moving[n], waiting[n])).take(order, axis=0) for n in moving}
        return table, order >= len(moving["key"])

    def _reasons(self, cancelled: Ints, tick: Tick) -> Ints:
        is_present = find_keys(tick.snapshot.key, self._announced.key[cancelled])[1]
        reasons = np.where(is_present, events.UNLIKELY, events.SILENCE)
        reasons[self._announced.zone[cancelled] >= len(self._zones.names)] = events.ZONE_REMOVED
        return reasons

    def _cancel(self, rows: Ints, reasons: Ints) -> Events:
        if not self._selection.keeps(events.CANCELLED):
            return []
        names = self._bound["key"], self._bound["id"], self._zone_json
        return events.CancelledEvents(self._time_s, self._announced.take(rows), *names, reasons)

    def provide(self) -> ExpectedArrivals:
        key, zone, times_s, percent, _ = self._announced
        return ExpectedArrivals(key, self._zone_keys.take(zone), times_s, percent)

    def take_last_pings(self, pings: Pings) -> Events:
        """Their visits fulfil arrivals too, which `finish` must then not cancel."""
        held, old = self._zones.index.holding(pings.lon, pings.lat), self._announced
        keys = np.repeat(pings.key, np.diff(held.first))
        reached = set(zip(keys.tolist(), self._zones.of_file[held.zone].tolist(), strict=True))
        pairs = zip(old.key.tolist(), old.zone.tolist(), strict=True)
        is_far = np.array([pair not in reached for pair in pairs], np.bool_)
        self._announced = old.take(np.flatnonzero(is_far | old.is_inside))
        return []

    def finish(self) -> Events:
        rows = np.arange(len(self._announced.key))
        cancelled = self._cancel(rows, np.full(len(rows), events.END_OF_INPUT))
        self._announced, self._bound = Announced.blank(0), _no_objects()
        self._calibration.drop_lessons()
        return cancelled

    def save(self) -> State:
        return {
            "last_tick": np.array([self._time_s, self._present]),
            "zone_name": self._names,
            "zone_digest": self._zones.digests,
            **nest("log", self._log.save()),
            **nest("calibration", self._calibration.save()),
            **nest("announced", self._announced._asdict()),
            **nest("bound", self._bound),
        }

    def restore(self, state: State) -> list[str]:
        """A zone keeps its arrivals with its name, and its entries with its shape."""
        self._time_s, self._present = state["last_tick"].tolist()
        self._bound = section(state, "bound")
        announced = Announced(**{n: each.copy() for n, each in section(state, "announced").items()})
        saved, digests = strings(state["zone_name"]), state["zone_digest"]
        number_of = {name: number for number, name in enumerate(self._zones.names)}
        numbers = np.array([number_of.get(name, NO_ZONE) for name in saved[: len(digests)]], int)
        is_redrawn = (numbers != NO_ZONE) & (self._zones.digests[numbers] != digests)
        numbers[is_redrawn] = NO_ZONE
        self._log.restore(section(state, "log"), numbers)
        self._calibration.restore(section(state, "calibration"), numbers)

        zones, rows = np.unique_inverse(announced.zone)
        renumbered = [number_of.setdefault(saved[zone], len(number_of)) for zone in zones]
        self._announced = announced._replace(zone=np.array(renumbered, np.int32)[rows])
        self._name_zones(list(number_of))
        if not is_redrawn.any():
            return []
        return [
            f"Zones of incidents.zones have a new shape ({is_redrawn.sum():,} of them), so "
            "`arrivals` loses its record of who entered those."
        ]


def _no_objects() -> State:
    kinds = {"key": np.uint64, "id": np.bytes_, "ping_s": np.int64, "in_panel": np.bool_}
    columns: State = {name: np.empty(0, kind) for name, kind in kinds.items()}
    return columns | nest(_MOMENTS, Moments.blank(0)._asdict())


def _rows(table: State, is_kept: Bools) -> State:
    rows = np.flatnonzero(is_kept)
    return {name: column.take(rows, axis=0) for name, column in table.items()}
