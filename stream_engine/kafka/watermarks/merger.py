"""Merges the partitions of a stream into ticks.

A tick closes at the least watermark of the partitions that are not idle. When all are idle, the
feed is silent, and the ticks close up to the latest clock. Partitions that run ahead are not
wanted until the others catch up, which bounds the memory of a backfill.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_engine.core.arrays import Bools, Ints
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.tick import Tick
from stream_engine.core.times import NO_TIME, US_PER_S, microseconds
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.kafka.watermarks.clock import WINDOW_PINGS, Votes
from stream_engine.kafka.watermarks.lateness import MAX_WAIT_S, MIN_WAIT_S
from stream_engine.kafka.watermarks.strays import FleetVote, Opening

MAX_EARLY_PINGS_PER_PARTITION = 16 * WINDOW_PINGS
"""Past this, those furthest ahead are rejected. A clock that merely waits holds one window."""


class Progress(NamedTuple):
    """How far a partition has been read."""

    offset: int = 0
    first_clock_us: int = NO_TIME
    clock_us: int = NO_TIME
    watermark_us: int = NO_TIME
    idle: bool = False
    at_end: bool = False
    votes: Votes = Votes()

    def save(self) -> list[Any]:
        return [*self[:-1], *self.votes]

    @staticmethod
    def restore(values: Sequence[Any]) -> "Progress":
        *own, voters, times_s, delays_s = values
        return Progress(*own)._replace(votes=Votes(voters, tuple(times_s), tuple(delays_s)))


class Block(NamedTuple):
    """A run of one partition's accepted pings, in record order, and its progress after them."""

    pings: Pings
    early: Bools
    arrival_us: Ints
    progress: Progress


class Merger:
    def __init__(self, settings: Settings, partitions: list[Progress]) -> None:
        self.builder = TickBuilder(settings)
        self.reported = partitions
        """What each partition says of itself."""
        self.trusts_idleness = True
        """When false, idle partitions hold ticks back as others do, unless all are idle."""
        lateness_s = settings.input.lateness_s
        self._wait_us = microseconds(MIN_WAIT_S if lateness_s is None else lateness_s)
        self._max_wait_us = max(self._wait_us, MAX_WAIT_S * US_PER_S)
        self._interval_us = settings.snapshot.interval_s * US_PER_S
        self._lookahead_us = round(settings.snapshot.lookahead_s * US_PER_S)
        self._closed_us = NO_TIME
        self._early = Pings.concat([])
        self._opening: Opening | None = Opening()
        self._overflow: list[Rejects] = []
        self._limits_hit: Counter[str] = Counter()
        self._partitions: list[Progress] | None = None

    @property
    def partitions(self) -> list[Progress]:
        """Each partition's progress without its stray votes."""
        if self._partitions is None:
            active = [progress.votes for progress in self.reported if not progress.idle]
            fleet = FleetVote(active, self.builder.closed_us, self._max_wait_us)
            self._partitions = [self._with_only(p, fleet.counted_s(p.votes)) for p in self.reported]
        return self._partitions

    @property
    def is_silent(self) -> bool:
        return all(progress.idle for progress in self.partitions)

    @property
    def watermark_us(self) -> int:
        if self.is_silent:
            return max(progress.watermark_us for progress in self.partitions)
        return min(p.watermark_us for p in self.partitions if self._can_hold(p))

    @property
    def can_close(self) -> bool:
        return self._due_us() > self._closed_us

    @property
    def waiting(self) -> int:
        return self.builder.pending + len(self._early)

    @property
    def limits_hit(self) -> Counter[str]:
        return self.builder.limits_hit + self._limits_hit

    def wanted(self) -> list[int]:
        """The partitions to read on."""
        limit_us = self.watermark_us + self._interval_us
        return [n for n, p in enumerate(self.partitions) if p.idle or p.watermark_us <= limit_us]

    def holding(self) -> list[int]:
        """The partitions that keep the next tick from closing, the furthest behind first."""
        if self.is_silent:
            return []
        next_us = max(self._due_us(), self._closed_us) + self._interval_us + self._lookahead_us
        # Those that are not wanted have not been read on, so their progress is old news.
        wanted = ((self.partitions[number], number) for number in self.wanted())
        held = ((p.watermark_us, number) for p, number in wanted if self._can_hold(p))
        return [number for watermark_us, number in sorted(held) if watermark_us <= next_us]

    def grow(self, partitions: int, *, idle: bool = False) -> None:
        self.reported += [Progress(idle=idle)] * (partitions - len(self.reported))
        self._partitions = None

    def add(self, partition: int, block: Block) -> None:
        pings, early, arrival_us, self.reported[partition] = block
        self._partitions = None
        if self._opening:
            self._opening.add(partition, pings, arrival_us)
        if early.any():
            self._hold(pings[early])
            pings = pings[~early]
        self.builder.add(pings)

    def start_us(self) -> int:
        """Where the feed's time begins. Some clock must have started."""
        self._skip_wrong_clocks()
        clocks_us = (progress.first_clock_us for progress in self.reported)
        closed_us = self.builder.closed_us
        return min((each for each in clocks_us if each > closed_us), default=closed_us)

    def close(self) -> Iterator[Tick]:
        """The ticks that are due. It can be left, and saved, between any two."""
        self._skip_wrong_clocks()
        due_us = self._due_us()
        self._release(max(due_us + self._lookahead_us, self.builder.closed_us))
        for tick in self.builder.close_through(due_us):
            self._opening = self._partitions = None
            yield tick
        self._closed_us = max(self._closed_us, due_us)

    def take_rejects(self) -> Rejects:
        overflow, self._overflow = self._overflow, []
        return Rejects.concat([self.builder.take_rejects(), *overflow])

    def save(self) -> State:
        """All but `reported`. Take the rejects first."""
        opening = nest("opening", self._opening.save()) if self._opening else {}
        return nest("builder", self.builder.save()) | nest("early", self._early.save()) | opening

    def restore(self, state: State) -> None:
        self.builder.restore(section(state, "builder"))
        self._early = Pings.restore(section(state, "early"))
        opening = section(state, "opening")
        self._opening, self._partitions = Opening(opening) if opening else None, None

    def _with_only(self, progress: Progress, votes_s: list[int]) -> Progress:
        if len(votes_s) == len(progress.votes.times_s):
            return progress
        if not votes_s:  # Until it is read to its end, it may only be behind.
            return progress._replace(idle=progress.idle or progress.at_end)
        if not NO_TIME < progress.clock_us < (clock_us := votes_s[0] * US_PER_S):
            return progress
        return progress._replace(clock_us=clock_us, watermark_us=clock_us - self._wait_us)

    def _can_hold(self, progress: Progress) -> bool:
        return not (progress.idle and self.trusts_idleness)

    def _skip_wrong_clocks(self) -> None:
        if self._opening and (start_us := self._opening.start_us(self._max_wait_us)) != NO_TIME:
            self.builder.begin_at(start_us)
            self._partitions = None

    def _due_us(self) -> int:
        if self.is_silent:
            through_us = max(progress.clock_us for progress in self.partitions)
        else:
            through_us = self.watermark_us - self._lookahead_us - 1
        return through_us // self._interval_us * self._interval_us

    def _hold(self, pings: Pings) -> None:
        self._early = Pings.concat([self._early, pings])
        limit = MAX_EARLY_PINGS_PER_PARTITION * len(self.partitions)
        if len(self._early) > limit:
            # A sparse feed is always far ahead of its clock. Those that it has reached are safe.
            clocks_us = np.array([progress.clock_us for progress in self.partitions])
            self._release(clocks_us[self._early.source])
        if len(self._early) > limit:
            order = np.argsort(self._early.time_us, kind="stable")
            self._overflow.append(self._early[order[limit:]].rejected(Reason.FUTURE))
            self._limits_hit["early_pings"] += len(order) - limit
            self._early = self._early[order[:limit]]

    def _release(self, through_us: int | Ints) -> None:
        reached = self._early.time_us <= through_us
        if reached.any():
            self.builder.add(self._early[reached])
            self._early = self._early[~reached]
