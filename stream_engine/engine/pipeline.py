"""All stages in one process, for input that comes in time order."""

from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, pairwise
from typing import NamedTuple

from stream_engine.engine.detector import Detector
from stream_engine.engine.shard import Shard
from stream_engine.model.events import Events, JoinedEvents, Selection
from stream_engine.model.identity import Share
from stream_engine.model.pings import Pings
from stream_engine.model.rejects import Rejects
from stream_engine.model.settings import Settings
from stream_engine.model.state import State
from stream_engine.model.tick import Tick
from stream_engine.snapshots.builder import TickBuilder


class Step(NamedTuple):
    tick: Tick | None
    """None in the last step, which closes what was still open."""
    per_object: Events
    detected: Events
    summary: State
    rejects: Rejects

    @property
    def events(self) -> Events:
        return JoinedEvents([self.per_object, self.detected])


class Engine:
    def __init__(self, settings: Settings, selection: Selection) -> None:
        self.builder = TickBuilder(settings)
        self.shard = Shard(settings, Share(), selection)
        self.detector = Detector(settings, selection)

    @property
    def limits_hit(self) -> Counter[str]:
        return self.builder.limits_hit + self.shard.limits_hit + self.detector.limits_hit

    def run(self, batches: Iterable[Pings]) -> Iterator[Step]:
        """No batch may hold a ping earlier than one in a batch before it."""
        summary: State = {}
        with ThreadPoolExecutor(1) as second_core:
            begun = (
                (tick, second_core.submit(self.detector.cluster, tick), self.builder.take_rejects())
                for tick in self.builder.ticks_of(batches)
            )
            # The next tick is being clustered while this one is analysed.
            for (tick, clustering, rejects), _ in pairwise(chain(begun, [None])):
                per_object = self.shard.advance(tick)
                summary = self.shard.summary()
                detected = self.detector.advance(tick, summary, clustering.result())
                yield Step(tick, per_object, detected, summary, rejects)
        per_object, detected = self.shard.finish(), self.detector.finish()
        yield Step(None, per_object, detected, summary, self.builder.take_rejects())
