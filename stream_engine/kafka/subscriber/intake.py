"""Reads the committed records of some topics, from the offsets in a subscriber's own state.

Faust's topics cannot serve here. They give records of aborted transactions too, and start from the
group's offsets, which are committed apart from the state.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any

from stream_engine.kafka.client.cluster import Cluster
from stream_engine.kafka.client.connection import BrokerTroubleError
from stream_engine.kafka.client.reader import open_reader
from stream_engine.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)

FETCH_WAIT_S = 0.5
NEW_PARTITIONS_S = 30
RETRY_S = 1

Forward = Callable[[str, int, list[Any]], Awaitable[None]]
"""Takes a topic, a partition and records, and returns once they are in the state."""
Wait = Callable[[str, list[Any]], Awaitable[None]]
"""Holds a topic's records back, while the other topics are read on."""


class Intake:
    def __init__(self, kafka: KafkaSettings, cluster: Cluster, forward: Forward) -> None:
        self._kafka, self._cluster, self._forward = kafka, cluster, forward
        self._is_at_end: dict[tuple[str, int], bool] = {}
        self.problem: str | None = None

    def is_at_end(self, topics: Collection[str]) -> bool:
        """Whether every record of those topics is in the state."""
        ends = [end for (topic, _), end in self._is_at_end.items() if topic in topics]
        return bool(ends) and all(ends)

    async def run(self, offsets: Mapping[str, Mapping[int, int]], wait: Wait | None = None) -> None:
        """Until it is cancelled. After trouble it starts again at each topic's offsets, which are
        the state's own and advance with it, so that no event is taken twice."""
        self._offsets, self._wait = offsets, wait
        while True:
            try:
                await self._read_all()
            except BrokerTroubleError as error:
                if str(error) != self.problem:
                    log.warning("%s Retrying.", error)
                self.problem = str(error)
                await asyncio.sleep(RETRY_S)

    async def _read_all(self) -> None:
        readers: list[asyncio.Task[None]] = []
        try:
            while True:
                for place in await self._places() - self._is_at_end.keys():
                    self._is_at_end[place] = False
                    readers.append(asyncio.create_task(self._read(*place)))
                failed, _ = await asyncio.wait(
                    readers, timeout=NEW_PARTITIONS_S, return_when=asyncio.FIRST_EXCEPTION
                )
                for reader in failed:
                    reader.result()
        finally:
            self._is_at_end = {}
            for reader in readers:
                reader.cancel()
            await asyncio.gather(*readers, return_exceptions=True)

    async def _places(self) -> set[tuple[str, int]]:
        places = set()
        for topic in self._offsets:
            places |= {(topic, each) for each in range(await self._cluster.partition_count(topic))}
        return places

    async def _read(self, topic: str, partition: int) -> None:
        place, start = (topic, partition), self._offsets[topic].get(partition, 0)
        kept = await self._cluster.offset_range(*place, reached=start)
        if not kept.start <= start <= kept.stop:  # Retention has passed it, or the topic is new.
            start = kept.start
        wait_ms = int(1000 * FETCH_WAIT_S)
        async with open_reader(self._kafka, *place, start, max_wait_ms=wait_ms) as reader:
            while True:
                if records := await reader.read(FETCH_WAIT_S):
                    self._is_at_end[place] = False
                    if self._wait:
                        await self._wait(topic, records)
                    await self._forward(topic, partition, records)
                self._is_at_end[place] = reader.lag == 0
                if reader.lag is not None:
                    self.problem = None
