"""Reads and writes the topic of actions."""

import asyncio
import time
from collections.abc import Sequence

from aiokafka import AIOKafkaProducer

from stream_engine.actions.record import Action, Key
from stream_engine.actions.register import ActionRegister
from stream_engine.kafka.client.cluster import Cluster
from stream_engine.kafka.client.connection import (
    BrokerTroubleError,
    client_options,
    close_clients,
    with_deadline,
)
from stream_engine.kafka.client.reader import open_reader
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.settings import KafkaSettings

MAX_PAUSE_S = 3600
"""After so long it reads from the start, since compaction may have taken the record of an undo."""


class ActionLog:
    """It reads only when it is asked. Its calls raise `BrokerTroubleError`."""

    def __init__(self, layout: Layout, cluster: Cluster | None = None) -> None:
        self.cluster = cluster
        """Set once the topic exists."""
        self._kafka, self._topic = layout.settings[KafkaSettings], layout.actions
        self._register, self._end = ActionRegister(), 0
        self._read_s = -float("inf")
        self._turn = asyncio.Lock()

    async def read(self, max_age_s: float = 0) -> ActionRegister:
        """With all that Kafka had taken that long before the call."""
        oldest_s = time.monotonic() - max_age_s
        async with self._turn:
            if self._read_s < oldest_s:
                await self._catch_up()
            return self._register

    async def _catch_up(self) -> None:
        started_s = time.monotonic()
        kept = await self._connected().offset_range(self._topic, 0, reached=self._end)
        if started_s - self._read_s > MAX_PAUSE_S or not kept.start <= self._end <= kept.stop:
            register, start = ActionRegister(), kept.start
        else:
            register, start = self._register, self._end
        if start < kept.stop:
            async with open_reader(self._kafka, self._topic, 0, start, max_wait_ms=20) as reader:
                records = [record async for record in reader.read_until(kept.stop)]
            for record in records:
                register.take(record.key, record.value, record.offset)
        self._register, self._end, self._read_s = register, kept.stop, started_s

    async def write(self, changes: Sequence[tuple[Key, Action | None]]) -> None:
        """None undoes. It returns once every replica in sync has them."""
        self._connected()
        producer = AIOKafkaProducer(**client_options(self._kafka), acks="all")
        try:
            async with with_deadline(f"write to {self._topic}"):
                await producer.start()
                deliveries = [
                    await producer.send(self._topic, action and action.encode(), key.encode(), 0)
                    for key, action in changes
                ]
                await asyncio.gather(*deliveries)
        finally:
            await close_clients(producer.stop())

    def _connected(self) -> Cluster:
        if self.cluster is None:
            raise BrokerTroubleError("The worker is connecting to Kafka.")
        return self.cluster
