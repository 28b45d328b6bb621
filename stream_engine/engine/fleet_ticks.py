"""Cuts the pings of many fleets into each one's ticks, for input that comes in time order.

A fleet gets the ticks that it would get alone, which stop at its last ping. So the input is first
surveyed for each fleet's last ping. Ticks come by time and then by the fleet's name. A fleet's end
counts as coming straight after its tick at or before its last ping.
"""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from stream_engine.core.fleets import FLEET, MAX_FLEETS, rows_by_fleet, settings_for, split_by_fleet
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings import Settings
from stream_engine.core.tick import Tick
from stream_engine.core.times import US_PER_S
from stream_engine.engine.tick_builder import TickBuilder

_NEVER_US = 2**62


class Survey(NamedTuple):
    last_us: Mapping[str, int]
    """The time of each fleet's last ping."""
    rejects: Rejects
    """The pings of the fleets that came after the first `MAX_FLEETS`."""


def survey_fleets(batches: Iterable[Pings], settings: Settings) -> Survey:
    """The batches are not read if they are of one fleet."""
    if not settings.input.fleet or settings.input.only_fleet:
        return Survey({settings.input.only_fleet or "": _NEVER_US}, Rejects.concat([]))
    last_us: dict[str, int] = {}
    rejects = []
    for pings in batches:
        reasons = np.zeros(len(pings), np.uint8)
        fleets = rows_by_fleet(pings.attribute(FLEET))
        for fleet, rows in sorted(fleets, key=lambda each: each[1][0]):
            if fleet in last_us or len(last_us) < MAX_FLEETS:
                last_us[fleet] = int(pings.time_us[rows[-1]])
            else:
                reasons[rows] = Reason.TOO_MANY_FLEETS
        rejects.append(pings.judged(reasons))
    return Survey(last_us, Rejects.concat(rejects))


class FleetTick(NamedTuple):
    time_s: int
    fleet: str
    tick: Tick | None
    """None at the fleet's end."""
    rejects: Rejects
    ended: TickBuilder | None = None
    """At the end, with its counts and last pings."""

    @staticmethod
    def of(tick: Tick, builder: TickBuilder, fleet: str = "") -> "FleetTick":
        """The builder's latest tick, with the rejects that it has gathered."""
        rejects = builder.take_rejects().of_fleet(fleet)
        if len(rejects):
            tick = replace(tick, rejected=rejects.counts_by_label())
        return FleetTick(tick.time_s, fleet, tick, rejects)


class FleetTicker:
    def __init__(self, settings: Settings, last_us: Mapping[str, int]) -> None:
        """It leaves out the pings of the fleets that `last_us` lacks."""
        self._settings, self._last_us = settings, last_us
        self._interval_s = interval_s = settings.snapshot.interval_s
        # After a whole tick, it is also known which fleets end at this one.
        self._wait_us = round(max(settings.snapshot.lookahead_s, interval_s) * US_PER_S)
        self.builders: dict[str, TickBuilder] = {}
        """Of the fleets that have begun and not ended."""
        self.accepted = self.duplicates = 0

    def ticks_of(self, batches: Iterable[Pings]) -> Iterator[FleetTick]:
        for pings in batches:
            yield from self.add(pings)
        yield from self.finish()

    def add(self, pings: Pings) -> Iterator[FleetTick]:
        """No ping may be earlier than one added before. Use up the result before going on."""
        if not len(pings):
            return iter(())
        for fleet, own in split_by_fleet(pings):
            if fleet in self._last_us:
                if fleet not in self.builders:
                    self.builders[fleet] = TickBuilder(settings_for(self._settings, fleet))
                self.builders[fleet].add(own)
        return self._merged(int(pings.time_us.max()) - self._wait_us - 1)

    def finish(self) -> Iterator[FleetTick]:
        return self._merged(_NEVER_US)

    def _merged(self, through_us: int) -> Iterator[FleetTick]:
        each = [self._through(fleet, through_us) for fleet in self.builders]
        return heapq.merge(*each, key=attrgetter("time_s", "fleet"))

    def _through(self, fleet: str, through_us: int) -> Iterator[FleetTick]:
        builder = self.builders[fleet]
        end_s = self._last_us[fleet] // (self._interval_s * US_PER_S) * self._interval_s
        is_ending = end_s * US_PER_S <= through_us
        ticks = builder.finish() if is_ending else builder.close_through(through_us)
        while True:
            accepted, duplicates = builder.accepted, builder.duplicates
            tick = next(ticks, None)
            self.accepted += builder.accepted - accepted
            self.duplicates += builder.duplicates - duplicates
            if tick is None:
                break
            yield FleetTick.of(tick, builder, fleet)
        if is_ending:
            del self.builders[fleet]
            yield FleetTick(end_s, fleet, None, builder.take_rejects().of_fleet(fleet), builder)
