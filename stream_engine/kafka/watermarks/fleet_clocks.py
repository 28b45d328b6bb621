"""The fleets on one partition: each has its own clock, and is idle when its own pings stop.

The fleet "" is always there, and its progress has the partition's offset.
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from stream_engine.core.arrays import Bools, Bytes, Ints
from stream_engine.core.fleets import MAX_FLEETS, rows_by_fleet, split_with_rows
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings import Settings
from stream_engine.core.state import State
from stream_engine.core.times import US_PER_S
from stream_engine.kafka.watermarks.clock import PartitionClock
from stream_engine.kafka.watermarks.input_age import InputAge
from stream_engine.kafka.watermarks.merger import Block, Progress

_SPARE = 2
"""A lane decides which fleets it takes. With room to spare here, it gets all of their pings."""


class News(NamedTuple):
    fleet: str
    block: Block
    rejected: dict[str, int]
    cursor: dict[str, Any]
    state: State


class _Fleet:
    def __init__(self, settings: Settings, heard_s: float, age_s: float) -> None:
        self.clock = PartitionClock(settings)
        self.progress = self.told = Progress()
        self.heard_s = heard_s
        """Its last new ping, by the monotonic clock."""
        self.age_s = age_s
        """The input's age at its last ping of any kind."""
        self.accepted: list[tuple[Pings, Bools, Ints]] = []
        self.rejected = Counter[str]()

    def take_block(self) -> Block:
        pings, early, arrival_us = zip(*(self.accepted or [_nothing()]), strict=True)
        self.accepted, self.told = [], self.progress
        return Block(
            Pings.concat(pings), np.concatenate(early), np.concatenate(arrival_us), self.progress
        )


class FleetClocks:
    def __init__(self, settings: Settings, age: InputAge, lanes: int) -> None:
        self.active_fleets = 0
        """How many are not idle, the fleet "" aside."""
        self._settings, self._age = settings, age
        self._max_fleets = _SPARE * MAX_FLEETS * lanes
        self._fleets = {"": _Fleet(settings, 0, 0)}
        self._judged: set[str] = set()
        self._untold: dict[str, _Fleet] = {}

    @property
    def offset(self) -> int:
        return self._fleets[""].progress.offset

    @property
    def has_news(self) -> bool:
        return bool(self._untold)

    @property
    def idleness_has_changed(self) -> bool:
        return any(each.progress.idle != each.told.idle for each in self._untold.values())

    @property
    def may_close_a_tick(self) -> bool:
        ticks = self._ticks_passed
        return any(ticks(each.progress) > ticks(each.told) for each in self._untold.values())

    @property
    def newest_watermark_us(self) -> int:
        return max(each.told.watermark_us for each in self._fleets.values())

    def restore(self, fleet: str, cursor: dict[str, Any], state: State | None) -> None:
        own = self._fleets[fleet] = _Fleet(self._settings, 0, cursor["age_s"])
        own.progress = own.told = Progress.restore(cursor["progress"])
        if state:
            own.clock.restore(state)

    def listen(self, now_s: float) -> None:
        """Reading begins, and with it each fleet's `idle_s`."""
        for own in self._fleets.values():
            own.heard_s = now_s

    def judge(self, pings: Pings, arrival_us: Ints, now_s: float) -> Bytes:
        """Takes pings in record order, and gives why each is rejected, or 0."""
        reason = np.full(len(pings), Reason.TOO_MANY_FLEETS, np.uint8)
        for fleet, rows, own_pings in split_with_rows(pings):
            if fleet not in self._fleets and len(self._fleets) <= self._max_fleets:
                self._fleets[fleet] = _Fleet(self._settings, now_s, self._age.seconds)
            if own := self._fleets.get(fleet):
                reason[rows] = self._judge(own, own_pings, arrival_us[rows], now_s)
                self._judged.add(fleet)
        return reason

    def count(self, rejects: Rejects) -> None:
        """Each for its fleet, if that is known here."""
        for fleet, rows in rows_by_fleet(rejects.fleets):
            if own := self._fleets.get(fleet):
                own.rejected.update(rejects[rows].counts_by_label())

    def reach(self, offset: int, now_s: float, *, is_at_end: bool, is_blocked: bool) -> None:
        """All records before the offset have been judged. A partition that `is_blocked` has more,
        behind an open transaction. That wakes no named fleet, since it is likely another's, and a
        lane waits for it in any case."""
        judged, self._judged = self._judged, set()
        quiet_s, at_end = now_s - self._settings.input.idle_s, is_at_end and offset > 0
        self.active_fleets = 0
        for fleet, own in self._fleets.items():
            last = own.progress
            idle = last.idle and own.heard_s < now_s and not (is_blocked and not fleet)
            if not (idle or is_blocked) and is_at_end and own.heard_s <= quiet_s:
                own.clock.settle()
                idle = True
            self.active_fleets += bool(fleet) and not idle
            if fleet in judged or idle != last.idle or at_end > last.at_end or not fleet:
                clock = own.clock
                times_us = clock.first_time_us, clock.time_us, clock.lateness.watermark_us
                self._set(fleet, Progress(offset, *times_us, idle, at_end, clock.votes()))

    def move(self, offset: int, *, idle: bool) -> None:
        """The partition is gone, or is read from elsewhere."""
        for fleet, own in self._fleets.items():
            self._set(fleet, own.progress._replace(offset=offset, idle=idle))

    def forget(self) -> list[str]:
        """Drops the fleets that have long been gone, and gives their names."""
        gone = [
            fleet
            for fleet, own in self._fleets.items()
            if fleet and own.told.idle and self._age.is_long_after(own.age_s)
            if fleet not in self._untold
        ]
        for fleet in gone:
            del self._fleets[fleet]
        return gone

    def take_news(self) -> Iterator[News]:
        """The fleet "" comes last, so that its offset covers the blocks before it."""
        untold, self._untold = self._untold, {}
        for fleet in [*sorted(untold.keys() - {""}), ""]:
            own = self._fleets[fleet]
            rejected, own.rejected = dict(own.rejected), Counter()
            cursor = {"progress": own.progress.save(), "age_s": own.age_s}
            yield News(fleet, own.take_block(), rejected, cursor, own.clock.save())

    def _judge(self, own: _Fleet, pings: Pings, arrival_us: Ints, now_s: float) -> Bytes:
        fresh_pings = own.clock.fresh_pings
        reason, early = own.clock.judge(pings, arrival_us)
        if reason.any():
            is_good = reason == 0
            pings, early, arrival_us = pings[is_good], early[is_good], arrival_us[is_good]
        own.accepted.append((pings, early, arrival_us))
        own.age_s = self._age.seconds
        if own.clock.fresh_pings > fresh_pings:
            own.heard_s = now_s
        return reason

    def _set(self, fleet: str, progress: Progress) -> None:
        own = self._fleets[fleet]
        own.progress = progress
        if progress != own.told:
            self._untold[fleet] = own

    def _ticks_passed(self, progress: Progress) -> float:
        snapshot = self._settings.snapshot
        return (
            (progress.watermark_us - 1) / US_PER_S - snapshot.lookahead_s
        ) // snapshot.interval_s


def _nothing() -> tuple[Pings, Bools, Ints]:
    return Pings.concat([]), np.empty(0, np.bool_), np.empty(0, np.int64)
