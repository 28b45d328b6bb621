"""Reads the events that a pipeline has committed so far, for a span of event time."""

import contextlib
import heapq
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Sequence

from stream_engine.core.errors import InputError
from stream_engine.core.events import Event, EventType
from stream_engine.core.settings import Settings
from stream_engine.exports.decoding import PartitionDecoder, of_wanted_fleets
from stream_engine.kafka.client.cluster import Cluster, open_cluster
from stream_engine.kafka.client.reader import open_reader
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.settings import KafkaSettings

BATCH_EVENTS = 4096
MAX_EARLY_S = 86_400
"""No event is published this long before its own time, so older records need not be read."""


class SpanReader:
    def __init__(
        self,
        settings: Settings,
        types: Sequence[EventType],
        since_s: float,
        until_s: float,
        *,
        is_table: bool = False,
    ) -> None:
        self._settings, self._kafka = settings, settings[KafkaSettings]
        self._names = {each.name for each in types}
        self._topics = list(dict.fromkeys(Layout(settings).topic(each.topic) for each in types))
        self._since_s, self._until_s, self._is_table = since_s, until_s, is_table
        self._offsets: dict[tuple[str, int], range] = {}
        self.counts = Counter[str]()
        self.unreadable = Counter[str]()
        """The records that were no events, by topic."""
        self.shortened: set[str] = set()
        """The topics that have deleted old records, which may have been in the span."""

    async def find(self) -> None:
        """Fixes what `read` gives, and fails before any file is touched."""
        async with open_cluster(self._kafka) as cluster:
            existing = await cluster.topic_names()
            if not (topics := [topic for topic in self._topics if topic in existing]):
                raise InputError(
                    f"Kafka has no topic {self._topics[0]}. Check that the settings `name` and "
                    "kafka.bootstrap are those of the workers."
                )
            for topic in topics:
                for partition in range(await cluster.partition_count(topic)):
                    if offsets := await self._offsets_of(cluster, topic, partition):
                        self._offsets[topic, partition] = offsets

    async def read(self, write: Callable[[list[Event]], None]) -> None:
        """Merges the partitions by time, and keeps the order within each."""
        async with contextlib.AsyncExitStack() as stack:
            streams = [
                await stack.enter_async_context(contextlib.aclosing(self._events(*place)))
                for place in self._offsets
            ]
            heads: list[tuple[int, int, Event]] = []

            async def advance(number: int) -> None:
                if event := await anext(streams[number], None):
                    heapq.heappush(heads, (event.time_s, number, event))

            for number in range(len(streams)):
                await advance(number)
            while heads:
                batch: list[Event] = []
                while heads and len(batch) < BATCH_EVENTS:
                    _, number, event = heapq.heappop(heads)
                    batch.append(event)
                    await advance(number)
                batch = of_wanted_fleets(batch, self._settings.input, is_table=self._is_table)
                self.counts.update(event.name for event in batch)
                write(batch)

    async def _offsets_of(self, cluster: Cluster, topic: str, partition: int) -> range:
        kept = await cluster.offset_range(topic, partition)
        start = kept.start
        if self._since_s > MAX_EARLY_S:
            written_ms = round(1000 * (self._since_s - MAX_EARLY_S))
            start = await cluster.offset_at(topic, partition, written_ms) or start
        if start == kept.start > 0:
            self.shortened.add(topic)
        return range(start, kept.stop)

    async def _events(self, topic: str, partition: int) -> AsyncGenerator[Event]:
        """It reads on past `until`, since a backfill publishes old events late."""
        offsets = self._offsets[topic, partition]
        decoder = PartitionDecoder(lambda _: self.unreadable.update([topic]))
        async with open_reader(
            self._kafka, topic, partition, offsets.start, max_wait_ms=50
        ) as reader:
            async for record in reader.read_until(offsets.stop):
                for event in decoder.events([record]):
                    if event.name in self._names and self._since_s <= event.time_s < self._until_s:
                        yield event
