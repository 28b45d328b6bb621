"""The histories of the incidents and of the feed, the objects last seen, and the roads."""

import math
from collections import Counter
from collections.abc import Mapping

import msgspec
import numpy as np

from stream_engine.analyzers.incidents.analyzer import IncidentNews
from stream_engine.analyzers.map_history.incident_log import IncidentLog
from stream_engine.analyzers.map_history.last_seen import LastSeen
from stream_engine.analyzers.map_history.members import MemberLog
from stream_engine.analyzers.map_history.outages import Outages
from stream_engine.analyzers.map_history.roads import RoadSketch
from stream_engine.analyzers.map_history.series import Series
from stream_engine.core.analyzer import Analyzer
from stream_engine.core.events import Events
from stream_engine.core.settings import Settings
from stream_engine.core.state import State, nest, section
from stream_engine.core.tick import Tick

MEMORY_TICKS = 180
MAX_FEED_ROWS = 200


class Memory(msgspec.Struct):
    incidents: IncidentLog
    feed: Series
    """Pings per tick."""
    rejected: dict[str, int] = {}
    outages: Outages = msgspec.field(default_factory=Outages)
    members: MemberLog = msgspec.field(default_factory=MemberLog)


class MapHistory(Analyzer):
    def __init__(self, settings: Settings, memory_ticks: float = MEMORY_TICKS) -> None:
        self.limits_hit = Counter()
        self._interval_s = settings.snapshot.interval_s
        self._outage_s = max(settings.snapshot.max_gap_s, 2 * self._interval_s)
        self.memory_s = memory_ticks * self._interval_s
        """How long it keeps what is over."""
        self.roads = RoadSketch()
        self.finish()

    def advance(self, tick: Tick, news: IncidentNews | None) -> Events:
        incidents, feed = self.memory.incidents, self.memory.feed
        still_open, events = (news.open_incidents(), news.events) if news else ([], [])
        incidents.observe(tick.time_s, still_open, events)
        self.memory.members.observe(tick.time_s, still_open, incidents)
        self.last_seen.observe(tick)
        feed.add(tick.time_s, len(tick.pings))
        self.memory.outages.add(tick.pings, self._outage_s)
        self.count_rejects(tick.rejected)
        self.roads.add(tick.pings)
        if self.memory_s < math.inf:
            for each in (incidents, feed, self.memory.outages):
                each.forget_before(tick.time_s - self.memory_s)
        return []

    def count_rejects(self, rejected: Mapping[str, int]) -> None:
        for reason, count in rejected.items():
            self.memory.rejected[reason] = self.memory.rejected.get(reason, 0) + count

    def provide(self) -> "MapHistory":
        return self

    def finish(self) -> Events:
        """Of a warm start, only the roads stay."""
        self.memory = Memory(IncidentLog(self._interval_s), Series(self._interval_s, MAX_FEED_ROWS))
        self.last_seen = LastSeen()
        return []

    def save(self) -> State:
        memory = np.frombuffer(msgspec.msgpack.encode(self.memory), np.uint8)
        tables = nest("roads", self.roads.save()) | nest("last_seen", self.last_seen.save())
        return {"memory": memory, **tables}

    def restore(self, state: State) -> None:
        self.memory = msgspec.msgpack.decode(state["memory"].tobytes(), type=Memory)
        self.roads.restore(section(state, "roads"))
        self.last_seen.restore(section(state, "last_seen"))
