"""Merges the partitions of a stream into ticks.

A tick closes at the least watermark of the partitions that are not idle. When all are idle, the
feed is silent, and the ticks close up to the latest clock. Partitions that run ahead are not
wanted until the others catch up, which bounds the memory of a backfill.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_engine.model.arrays import Bools, Ints
from stream_engine.model.pings import Pings
from stream_engine.model.rejects import Reason, Rejects
from stream_engine.model.settings import Settings
from stream_engine.model.state import State, nest, section
from stream_engine.model.tick import Tick
from stream_engine.model.times import US_PER_S
from stream_engine.snapshots.builder import TickBuilder
from stream_engine.snapshots.clock import NO_TIME, WINDOW_PINGS

MAX_EARLY_PINGS_PER_PARTITION = 16 * WINDOW_PINGS
"""Past this, those furthest ahead are rejected. A clock that merely waits holds one window."""


class Progress(NamedTuple):
    """How far a partition has been read."""

    offset: int = 0
    first_clock_us: int = NO_TIME
    clock_us: int = NO_TIME
    watermark_us: int = NO_TIME
    idle: bool = False


class Merger:
    def __init__(self, settings: Settings, partitions: list[Progress]) -> None:
        self.builder = TickBuilder(settings)
        self.partitions = partitions
        self.trusts_idleness = True
        """When false, idle partitions hold ticks back as others do, unless all are idle."""
        self._interval_us = settings.snapshot.interval_s * US_PER_S
        self._lookahead_us = round(settings.snapshot.lookahead_s * US_PER_S)
        self._closed_us = NO_TIME
        self._early = Pings.concat([])
        self._overflow: list[Rejects] = []
        self._limits_hit: Counter[str] = Counter()

    @property
    def is_silent(self) -> bool:
        return all(progress.idle for progress in self.partitions)

    @property
    def watermark_us(self) -> int:
        counted = [p for p in self.partitions if not (p.idle and self.trusts_idleness)]
        if self.is_silent:
            return max(progress.watermark_us for progress in self.partitions)
        return min(progress.watermark_us for progress in counted)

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

    def awaited(self) -> list[int]:
        """The partitions that keep pings waiting because they are quiet or have no clock yet."""
        if self.is_silent or not self.waiting:
            return []
        return [
            number
            for number, progress in enumerate(self.partitions)
            if (not self.trusts_idleness if progress.idle else progress.clock_us == NO_TIME)
        ]

    def add(self, partition: int, pings: Pings, early: Bools, progress: Progress) -> None:
        self.partitions[partition] = progress
        if early.any():
            self._hold(pings[early])
            pings = pings[~early]
        self.builder.add(pings)

    def close(self) -> Iterator[Tick]:
        """The ticks that are due. It can be left, and saved, between any two."""
        due_us = self._due_us()
        self._release(due_us + self._lookahead_us)
        yield from self.builder.close_through(due_us)
        self._closed_us = max(self._closed_us, due_us)

    def take_rejects(self) -> Rejects:
        overflow, self._overflow = self._overflow, []
        return Rejects.concat([self.builder.take_rejects(), *overflow])

    def save(self) -> State:
        """All but `partitions`. Take the rejects first."""
        return nest("builder", self.builder.save()) | nest("early", self._early.save())

    def restore(self, state: State) -> None:
        self.builder.restore(section(state, "builder"))
        self._early = Pings.restore(section(state, "early"))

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
