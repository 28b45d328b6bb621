"""Cuts pings into ticks, in event time.

A tick takes the pings up to `lookahead_s` past it, all at once. Its content therefore depends on
which pings came, and never on their order or their batches.
"""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from stream_engine.core.cleaning import Cleaned, Cleaner
from stream_engine.core.health.monitor import FeedMonitor
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.tick import Tick
from stream_engine.core.times import US_PER_S
from stream_engine.engine.alignment import Aligner

_BEFORE_ALL_TICKS_S = -(2**40)


class TickBuilder:
    """Every ping added ends up accepted, a duplicate or a reject, and is pending until then."""

    def __init__(self, settings: Settings) -> None:
        self._interval_s = settings.snapshot.interval_s
        self._lookahead_us = round(settings.snapshot.lookahead_s * US_PER_S)
        self._cleaner = Cleaner(settings)
        self._aligner = Aligner(settings.snapshot.max_gap_s)
        self.monitor = FeedMonitor(settings)
        self._waiting: list[Pings] = []
        """Batches, each in time order and not empty."""
        self._rejects: list[Rejects] = []
        self._closed_s = _BEFORE_ALL_TICKS_S
        self._latest_us = _BEFORE_ALL_TICKS_S * US_PER_S
        self.accepted = 0
        self.duplicates = 0
        self.last_pings = Pings.concat([])
        """After `finish`, those accepted after the last tick, by key and time."""

    @property
    def pending(self) -> int:
        return sum(map(len, self._waiting))

    @property
    def limits_hit(self) -> Counter[str]:
        return self._cleaner.limits_hit

    @property
    def closed_us(self) -> int:
        """Pings up to this time are late."""
        return self._closed_s * US_PER_S

    def begin_at(self, time_us: int) -> None:
        """Leave out the ticks before this time. The pings that wait for them are late."""
        last_s = (time_us - 1) // (self._interval_s * US_PER_S) * self._interval_s
        self._closed_s = max(self._closed_s, last_s)
        waiting, self._waiting = self._waiting, []
        for pings in waiting:
            self.add(pings)

    def add(self, pings: Pings) -> None:
        """Take valid pings in any order. Those at or before a closed tick are late."""
        pings = pings.in_time_order()
        late = int(np.searchsorted(pings.time_us, self.closed_us, side="right"))
        if late:
            self._rejects.append(pings[:late].rejected(Reason.LATE))
        if late < len(pings):
            self._waiting.append(pings[late:])
            self._latest_us = max(self._latest_us, int(pings.time_us[-1]))

    def close(self, watermark_us: int) -> Iterator[Tick]:
        """Close the ticks that no ping at or after the watermark can change."""
        return self.close_through(watermark_us - self._lookahead_us - 1)

    def close_through(self, time_us: int) -> Iterator[Tick]:
        """Close the ticks up to this time with the pings that are here. It can be saved between
        any two of them."""
        while (tick_s := self._next_tick_s()) is not None and tick_s * US_PER_S <= time_us:
            cleaned = self._clean_through(tick_s * US_PER_S + self._lookahead_us, tick_s)
            self._closed_s = tick_s
            snapshot = self._aligner.snapshot(tick_s, cleaned.pings, cleaned.xyz)
            doubts = self.monitor.advance(tick_s, cleaned, snapshot)
            yield Tick(tick_s, snapshot, cleaned.pings, doubts=doubts)

    def finish(self) -> Iterator[Tick]:
        """The input has ended: ticks stop at its last ping."""
        yield from self.close_through(self._latest_us)
        self.last_pings = self._clean_through(self._latest_us, self._closed_s).pings

    def ticks_of(self, batches: Iterable[Pings]) -> Iterator[Tick]:
        """All ticks of an input in which no batch reaches back before the one ahead of it."""
        for pings in batches:
            self.add(pings)
            yield from self.close(self._latest_us)
        yield from self.finish()

    def take_rejects(self) -> Rejects:
        rejects, self._rejects = self._rejects, []
        return Rejects.concat(rejects)

    def _next_tick_s(self) -> int | None:
        following_s = self._closed_s + self._interval_s
        if not self._aligner.is_empty:
            return following_s
        if not self._waiting:
            return None
        first_us = min(int(batch.time_us[0]) for batch in self._waiting)
        intervals = -((self._lookahead_us - first_us) // (self._interval_s * US_PER_S))
        return max(following_s, intervals * self._interval_s)

    def _clean_through(self, time_us: int, tick_s: int) -> Cleaned:
        due, waiting = [], []
        for batch in self._waiting:
            count = int(np.searchsorted(batch.time_us, time_us, side="right"))
            if count:
                due.append(batch[:count])
            if count < len(batch):
                waiting.append(batch[count:] if count else batch)
        self._waiting = waiting
        cleaned = self._cleaner.clean(Pings.concat(due).in_time_order(), tick_s)
        self.accepted += len(cleaned.pings)
        self.duplicates += cleaned.duplicates
        if len(cleaned.rejects):
            self._rejects.append(cleaned.rejects)
        return cleaned

    def save(self) -> State:
        """Take the rejects first: they are output, not state."""
        scalars = (self._interval_s, self._closed_s, self._latest_us)
        return {
            "times": np.array(scalars),
            "counts": np.array((self.accepted, self.duplicates)),
            **nest("waiting", Pings.concat(self._waiting).save()),
            **nest("cleaner", self._cleaner.save()),
            **nest("aligner", self._aligner.save()),
            **nest("monitor", self.monitor.save()),
        }

    def restore(self, state: State) -> None:
        _, self._closed_s, self._latest_us = state["times"].tolist()
        self.accepted, self.duplicates = state["counts"].tolist()
        waiting = Pings.restore(section(state, "waiting")).in_time_order()
        self._waiting = [waiting] if len(waiting) else []
        self._cleaner.restore(section(state, "cleaner"))
        self._aligner.restore(section(state, "aligner"))
        if followed := section(state, "monitor"):  # The first release had none.
            self.monitor.restore(followed)
