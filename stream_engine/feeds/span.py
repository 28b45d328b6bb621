"""The pings of a span of time, as `--since` and `--until` give it."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np

from stream_engine.core.errors import InputError
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Reason
from stream_engine.core.settings.input import InputSettings
from stream_engine.core.times import US_PER_S, iso_time
from stream_engine.feeds.fields.mapping import quoted
from stream_engine.feeds.files import Feed, FileFeed

TimeLike = datetime | str | None
ALWAYS = (-math.inf, math.inf)


def span_us(since: TimeLike, until: TimeLike, reading: InputSettings) -> tuple[float, float]:
    """A time with no zone is in `input.timezone`, or else UTC. An open end is infinite."""
    since_us = -math.inf if since is None else _time_us(since, reading)
    until_us = math.inf if until is None else _time_us(until, reading)
    if since_us >= until_us:
        raise InputError("since should be earlier than until.")
    return since_us, until_us


class Span:
    """A feed's pings from one time until just before another."""

    def __init__(self, feed: Feed, span_us: tuple[float, float], total: int) -> None:
        self.feed, self.total, self.notes = feed, total, feed.notes
        if span_us != ALWAYS:
            self.notes = [*feed.notes, f"The span keeps {total:,} of {feed.total:,} pings."]

    def require_pings(self, ends_us: Callable[[], Sequence[int]]) -> None:
        """`ends_us` gives times among which are the feed's first and last."""
        if not self.total:
            times_us = ends_us()
            first, last = (iso_time(end(times_us) // US_PER_S) for end in (min, max))
            raise InputError(f"No ping is in that span. The input is from {first} to {last}.")

    def diagnose(self, taken: int, rejected: Counter[Reason]) -> str | None:
        """The feed's rejects are of all its times, so the pings outside the span count too."""
        return self.feed.diagnose(taken + self.feed.total - self.total, rejected)


class FeedSpan(Span):
    def __init__(self, feed: FileFeed, span_us: tuple[float, float]) -> None:
        self._feed, self._span_us = feed, span_us
        total = feed.total if span_us == ALWAYS else sum(map(len, self.batches()))
        super().__init__(feed, span_us, total)
        self.require_pings(lambda: [t for p in feed.batches() for t in p.time_us[[0, -1]].tolist()])

    def batches(self) -> Iterator[Pings]:
        for pings in self._feed.batches():
            start, stop = np.searchsorted(pings.time_us, self._span_us).tolist()
            if start < stop:
                yield pings[start:stop]
            if stop < len(pings):
                return


def _time_us(given: datetime | str, reading: InputSettings) -> int:
    try:
        time = datetime.fromisoformat(str(given))
    except ValueError:
        raise InputError(f"{quoted(str(given))} should be a time like 2024-05-20T18:00Z.") from None
    if time.tzinfo is None:
        time = time.replace(tzinfo=ZoneInfo(reading.timezone) if reading.timezone else UTC)
    return round(time.timestamp() * US_PER_S)
