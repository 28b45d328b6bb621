"""One rule: if a fleet's pings arrive and no tick closes for long, say which partition holds it
back and why.

A wait is long once it passes what the settings allow for: twice `input.idle_s` and the interval,
any lateness beyond the usual, and the time between a slow object's pings.
"""

import logging
import time
from collections.abc import Sequence
from typing import NamedTuple

from stream_engine.core.times import NO_TIME, US_PER_S, iso_time
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.units.context import UnitContext
from stream_engine.kafka.units.fleet_ticks import FleetTicks
from stream_engine.kafka.units.reject_watch import REMINDER_S
from stream_engine.kafka.watermarks.lateness import MIN_WAIT_S
from stream_engine.kafka.watermarks.merger import Merger
from stream_engine.kafka.watermarks.strays import MIN_MAJORITY_VOTERS

log = logging.getLogger(__name__)

CHECK_S = 5
_MAX_NAMED_PARTITIONS = 8
_MAX_LOGGED_FLEETS = 8
"""Within `REMINDER_S`. A partition's trouble can stall them all."""


class _Stall(NamedTuple):
    moved_s: float
    problem: str


class StallWatch:
    def __init__(self, context: UnitContext) -> None:
        self._context, self._checked_s = context, time.monotonic()
        self._topic = context.settings[KafkaSettings].input_topic
        self._stalls: dict[str, _Stall] = {}
        self._logged_s: dict[str, float] = {}
        self._has_told_wait = False
        self._ends: dict[int, int] = {}
        self._earlier_ends: dict[int, int] = {}
        self._committed_ends: dict[int, int] = {}

    def problem_of(self, fleet: FleetTicks) -> str | None:
        stall = self._stalls.get(fleet.name)
        return stall.problem if stall and stall.moved_s == fleet.moved_s else None

    async def check(self, fleets: Sequence[FleetTicks], offsets: Sequence[int]) -> None:
        """`offsets` says how far each partition's blocks have come."""
        settings, now_s = self._context.settings, time.monotonic()
        if now_s - self._checked_s < CHECK_S:
            return
        self._checked_s = now_s
        await self._find_ends()
        recent_s, stalls = settings.input.idle_s + settings.snapshot.interval_s, {}
        for fleet in fleets:
            if not fleet.name:
                self._tell_wait(fleet.merger)
            elif now_s - fleet.moved_s < recent_s:  # Many fleets are not worth a look each time.
                continue
            if not (causes := self._causes(fleet.merger, offsets)):
                fleet.moved_s = now_s
            elif now_s - fleet.moved_s > self._patience_s(fleet.merger):
                stalls[fleet.name] = _Stall(fleet.moved_s, self._problem(fleet, causes))
        self._stalls = stalls
        self._tell_stalls()

    def _problem(self, fleet: FleetTicks, causes: dict[int, str]) -> str:
        named = [f"{self._topic}[{n}] {cause}." for n, cause in causes.items()]
        if unnamed := len(named[_MAX_NAMED_PARTITIONS:]):
            named[_MAX_NAMED_PARTITIONS:] = [f"{unnamed} more partitions hold it back too."]
        waited_s = self._checked_s - fleet.moved_s
        return f"No tick{_of(fleet.name)} has closed for {waited_s:.0f} s. {' '.join(named)}"

    def _tell_stalls(self) -> None:
        for name, logged_s in list(self._logged_s.items()):
            if name not in self._stalls:
                log.info("No partition holds the ticks%s back any longer.", _of(name))
            if name not in self._stalls or self._checked_s - logged_s > REMINDER_S:
                del self._logged_s[name]
        for name, stall in self._stalls.items():
            if name not in self._logged_s and len(self._logged_s) < _MAX_LOGGED_FLEETS:
                self._logged_s[name] = self._checked_s
                log.error("%s", stall.problem)

    def _patience_s(self, merger: Merger) -> float:
        settings = self._context.settings
        wait_us = max((p.clock_us - p.watermark_us for p in merger.partitions), default=0)
        unusual_s = max(wait_us / US_PER_S + settings.snapshot.lookahead_s - 2 * MIN_WAIT_S, 0)
        # The clock of a few objects trails their pings by the time between two of them.
        holders = (merger.partitions[number] for number in merger.holding())
        trails_s = (s - p.clock_us / US_PER_S for p in holders for s in p.votes.times_s[-1:])
        trail_s = min(max([0, *trails_s]), 2 * settings.snapshot.max_gap_s)
        return 2 * (settings.input.idle_s + settings.snapshot.interval_s) + unusual_s + trail_s

    def _tell_wait(self, merger: Merger) -> None:
        """The wait for a quiet partition is no fault, but it puzzles a new user."""
        quiet = [
            number
            for number in merger.holding()
            if merger.partitions[number].idle or merger.partitions[number].clock_us == NO_TIME
        ]
        if quiet and merger.waiting and not self._has_told_wait:
            log.info(
                "Ticks wait for more pings on input partitions %s, for up to %g s (input.idle_s).",
                quiet,
                self._context.settings.input.idle_s,
            )
        self._has_told_wait = bool(quiet and merger.waiting)

    async def _find_ends(self) -> None:
        cluster = self._context.cluster
        numbers = range(await cluster.partition_count(self._topic))
        self._committed_ends = await cluster.end_offsets(self._topic, numbers)
        self._earlier_ends = self._ends  # Records that came since the last look are not overdue.
        self._ends = await cluster.end_offsets(self._topic, numbers, committed=False)

    def _causes(self, merger: Merger, offsets: Sequence[int]) -> dict[int, str]:
        """By partition. Empty if the feed is simply silent."""
        holding, causes = merger.holding(), {}
        for number in dict.fromkeys([*holding, *range(min(len(self._ends), len(offsets)))]):
            unread = self._earlier_ends.get(number, 0) - offsets[number]
            if unread > 0 and (number in holding or merger.partitions[number].idle):
                causes[number] = (
                    f"has an open transaction at offset {offsets[number]}. Its producer must "
                    "commit or abort it"
                    if offsets[number] >= self._committed_ends.get(number, 0)
                    else f"has {unread:,} records that unit decode-{number} has not passed on"
                )
            elif number in holding or _is_refused(merger, number):
                causes[number] = _clock_cause(merger, number)
        return causes


def _is_refused(merger: Merger, number: int) -> bool:
    """Whether the feed is silent only because a whole fleet's votes are strays."""
    active = [progress for progress in merger.reported if not progress.idle]
    is_fleet = sum(progress.votes.voters for progress in active) >= MIN_MAJORITY_VOTERS
    return merger.is_silent and is_fleet and not merger.reported[number].idle


def _clock_cause(merger: Merger, number: int) -> str:
    progress = merger.reported[number]
    if progress.idle:
        return "is quiet, and gets input.idle_s to follow a feed that has woken"
    if progress.clock_us == NO_TIME:
        return "has had too few pings to start its clock"
    clock = f"the clock of its {progress.votes.voters} objects"
    if progress.clock_us < merger.builder.closed_us:
        return (
            f"sends old pings: {clock} is at {_iso(progress.clock_us)}, before the last tick "
            f"at {_iso(merger.builder.closed_us)}"
        )
    return f"gets pings, but {clock} has only reached {_iso(progress.clock_us)}"


def _of(fleet: str) -> str:
    return f" of the fleet {fleet}" if fleet else ""


def _iso(time_us: int) -> str:
    return iso_time(time_us // US_PER_S)
