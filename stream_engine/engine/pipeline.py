"""All stages in one process, for input that comes in time order."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from stream_engine.analyzers.gatherings.detector import GatheringDetector
from stream_engine.core.analyzer import Selection, Values
from stream_engine.core.clusters import ClusteredTick
from stream_engine.core.events import Events, JoinedEvents
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Rejects
from stream_engine.core.settings import Settings
from stream_engine.core.tick import Tick
from stream_engine.engine.diagnosis import Problem, diagnose
from stream_engine.engine.stages import Detector, Shard
from stream_engine.engine.tick_builder import TickBuilder

_Begun = tuple[Tick, Future[ClusteredTick | None], Rejects]


class Step(NamedTuple):
    tick: Tick | None
    """None in the last step, which closes what was still open."""
    per_object: Events
    detected: Events
    values: Values
    rejects: Rejects
    last_pings: Pings | None = None
    """In the last step, those accepted after the last tick."""

    @property
    def events(self) -> Events:
        return JoinedEvents([self.per_object, self.detected])


class Engine:
    def __init__(self, settings: Settings, selection: Selection) -> None:
        self._settings = settings
        self.builder = TickBuilder(settings)
        self.shard = Shard(settings, selection)
        self.detector = Detector(settings, selection)

    @property
    def limits_hit(self) -> Counter[str]:
        return self.builder.limits_hit + self.shard.limits_hit + self.detector.limits_hit

    def health(self) -> list[Problem]:
        """What has been wrong with the feed so far."""
        gatherings = self.detector.find(GatheringDetector)
        found_none = gatherings is not None and not gatherings.best_seen.has_gathering
        return diagnose(self.builder.monitor.worst, self._settings, found_no_gathering=found_none)

    def run(self, batches: Iterable[Pings]) -> Iterator[Step]:
        """No batch may hold a ping earlier than one in a batch before it."""
        for tick, clustering, rejects in self._clustered_ahead(batches):
            per_object = self.shard.advance(tick)
            detected = self.detector.advance(tick, self.shard.values, clustering.result())
            yield Step(tick, per_object, detected, self.detector.values, rejects)
        last_pings, rejects = self.builder.last_pings, self.builder.take_rejects()
        per_object, detected = self.shard.finish(last_pings), self.detector.finish(last_pings)
        yield Step(None, per_object, detected, self.detector.values, rejects, last_pings)

    def _clustered_ahead(self, batches: Iterable[Pings]) -> Iterator[_Begun]:
        """A second core clusters the next tick while the caller analyses this one."""
        begun: deque[_Begun] = deque()
        with ThreadPoolExecutor(1) as second_core:
            for tick in self.builder.ticks_of(batches):
                rejects = self.builder.take_rejects()
                tick = replace(tick, rejected=rejects.counts_by_label())
                begun.append((tick, second_core.submit(self.detector.cluster, tick), rejects))
                if len(begun) > 1:
                    yield begun.popleft()
        yield from begun
