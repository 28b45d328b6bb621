"""Reports the pulses of a lane's fleets to the map's topic, for as long as its ticks unit runs.

They are no part of any transaction: one that is lost or repeated is replaced in a few seconds.
"""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Sequence

from aiokafka import AIOKafkaProducer

from stream_engine.core.errors import EngineError
from stream_engine.kafka.client.connection import client_options, close_clients, with_deadline
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.map_log import pulse_batches
from stream_engine.kafka.watermarks.merger import Progress
from stream_engine.kafka.watermarks.pulse import FeedPulse
from stream_engine.web.status import PULSE_S

log = logging.getLogger(__name__)


class Pulses:
    def __init__(self, layout: Layout, lane: int) -> None:
        self._layout, self._lane, self._started_s = layout, lane, time.time()
        self._fleets: dict[str, FeedPulse] = {}

    def note(self, fleet: str, partitions: Sequence[Progress]) -> None:
        """For a fleet that was restored, and whenever its progress may have changed."""
        if fleet not in self._fleets:
            self._fleets[fleet] = FeedPulse(self._layout.settings, self._started_s)
        self._fleets[fleet].note(partitions, time.time())

    def forget(self, fleet: str) -> None:
        self._fleets.pop(fleet, None)

    @contextlib.asynccontextmanager
    async def reporting(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._keep_reporting())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _keep_reporting(self) -> None:
        while True:
            try:
                await self._report()
            except EngineError as error:  # The unit meets the same trouble, and tells of it.
                log.debug("No pulse for the map: %s", error)
                await asyncio.sleep(PULSE_S)

    async def _report(self) -> None:
        producer = AIOKafkaProducer(**client_options(self._layout.settings[KafkaSettings]))
        try:
            async with with_deadline("start a producer"):
                await producer.start()
            while True:
                now_s = time.time()
                pulses = {fleet: each.take(now_s) for fleet, each in self._fleets.items()}
                for topic, partition, records in pulse_batches(self._layout, pulses, self._lane):
                    async with with_deadline(f"write to {topic}"):
                        await (await producer.send_batch(records, topic, partition=partition))
                await asyncio.sleep(PULSE_S)
        finally:
            await close_clients(producer.stop())
