"""Judges from a fleet's clocks whether its pings are arriving, and whether they are current.

- The feed is *silent* once no clock has moved for several of its usual pauses. Repeats of old pings
  move no clock, and a steady delay makes no pause.
- It is *behind* if its slowest clock was well behind the wall clock when it last moved. The pings'
  Kafka timestamps then tell whether they were old on arrival, or have waited in Kafka.
"""

import statistics
from collections import deque
from collections.abc import Sequence

from stream_engine.core.settings import Settings
from stream_engine.core.times import NO_TIME, US_PER_S
from stream_engine.kafka.watermarks.merger import Progress
from stream_engine.web.status import Pulse, Status

BEHIND_S, CURRENT_S = 300, 240
"""Between the two, the verdict stays as it is, so that it cannot flap."""
RECORDING_S = 3600
"""Pings that are this old on arrival are a recording."""

_MIN_SLACK_S, _MAX_SLACK_S = 5, 15
_PAUSES = 3
_PAUSE_MEMORY_S = 3600


class _Rhythm:
    """When a clock last moved, and how long it may pause."""

    def __init__(self, min_patience_s: float, max_patience_s: float) -> None:
        self.clock_s, self.moved_s = NO_TIME, 0.0
        self._min_s, self._max_s = min_patience_s, max_patience_s
        self._pauses = deque[tuple[float, float]](maxlen=16)

    @property
    def patience_s(self) -> float:
        """One long pause is an outage. Two are the feed's habit."""
        recent = (s for end_s, s in self._pauses if self.moved_s - end_s < _PAUSE_MEMORY_S)
        usual_s = sorted([0, 0, *recent])[-2]
        return max(self._min_s, min(_PAUSES * usual_s, self._max_s))

    def note(self, clock_s: int, at_s: float) -> bool:
        """Whether it has moved."""
        if clock_s <= self.clock_s:
            return False
        if self._min_s / _PAUSES < at_s - self.moved_s < self._max_s:
            self._pauses.append((at_s, at_s - self.moved_s))
        self.clock_s, self.moved_s = clock_s, at_s
        return True

    def has_stopped(self, now_s: float) -> bool:
        return now_s - self.moved_s > self.patience_s


class FeedPulse:
    def __init__(self, settings: Settings, started_s: float) -> None:
        """`started_s` is when this owner began to read the feed."""
        snapshot, idle_s = settings.snapshot, settings.input.idle_s
        self._interval_s, self._lookahead_s = snapshot.interval_s, snapshot.lookahead_s
        slack_s = min(max(self._interval_s / 4, _MIN_SLACK_S), _MAX_SLACK_S)
        self._started_s, self._patience_s = started_s, min(self._interval_s, idle_s) + slack_s
        longest_s = max(idle_s, snapshot.max_gap_s) + self._interval_s
        self._newest = _Rhythm(self._patience_s, longest_s)
        self._slowest = _Rhythm(self._patience_s + self._interval_s, longest_s)
        self._pace = Status.CATCHING_UP
        self._watermark_s = 0

    def note(self, partitions: Sequence[Progress], now_s: float) -> None:
        if not (started := [each for each in partitions if each.clock_us != NO_TIME]):
            return
        newest = max(started, key=lambda each: each.clock_us)
        active = [each for each in started if not each.idle] or [newest]
        heard_s = self._heard_s(started, newest.clock_us // US_PER_S, now_s)
        self._newest.note(newest.clock_us // US_PER_S, heard_s)
        self._watermark_s = min(each.watermark_us for each in active) // US_PER_S
        slowest_s = min(each.clock_us for each in active) // US_PER_S
        if self._slowest.note(slowest_s, heard_s):
            self._pace = self._pace_of(active, now_s - slowest_s)

    def take(self, now_s: float) -> Pulse:
        feed = self._pace
        if self._newest.clock_s == NO_TIME:  # The first view may come before the next pulse.
            return Pulse(feed, NO_TIME, now_s)
        if self._newest.has_stopped(now_s):
            # A partition that is ahead of the others is not read on, so its pause says nothing.
            is_ahead = self._newest.clock_s - self._slowest.clock_s > self._interval_s
            feed = Status.HELD_UP if is_ahead else Status.SILENT
        elif self._slowest.has_stopped(now_s):
            feed = Status.HELD_UP
        due_s = self._watermark_s - self._lookahead_s - self._slowest.patience_s
        return Pulse(feed, int(due_s), now_s)

    def _heard_s(self, partitions: Sequence[Progress], clock_s: int, now_s: float) -> float:
        """Now, unless a new owner has restored its clocks, or reads the last of the old pings."""
        votes = (zip(p.votes.times_s, p.votes.delays_s, strict=True) for p in partitions)
        arrival_s = max((sum(vote) for each in votes for vote in each), default=clock_s)
        if arrival_s >= self._started_s:
            return now_s
        if self._newest.clock_s == NO_TIME:  # The last to arrive may have been repeats.
            return clock_s
        is_new = now_s - self._started_s <= self._patience_s
        return arrival_s if is_new and all(each.at_end for each in partitions) else now_s

    def _pace_of(self, partitions: Sequence[Progress], lag_s: float) -> Status:
        if lag_s <= (BEHIND_S if self._pace is Status.LIVE else CURRENT_S):
            return Status.LIVE
        delay_s = statistics.median([s for p in partitions for s in p.votes.delays_s] or [0])
        if delay_s >= RECORDING_S:
            return Status.REPLAYING
        return Status.DELAYED if delay_s > lag_s / 2 else Status.CATCHING_UP
