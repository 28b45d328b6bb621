"""Sends pings to the input topic, in time order, one JSON message each and keyed by id."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager

import numpy as np
import polars as pl
from aiokafka import AIOKafkaProducer

from stream_engine.core.pings import FLEET, Pings
from stream_engine.core.settings import Settings
from stream_engine.core.times import US_PER_S
from stream_engine.feeds.messages import OWN_PING_HEADER
from stream_engine.kafka.client.batches import Destination
from stream_engine.kafka.client.cluster import open_cluster
from stream_engine.kafka.client.connection import client_options, close_clients, with_deadline
from stream_engine.kafka.layout import create_input_topic
from stream_engine.kafka.settings import KafkaSettings

MAX_PAUSE_S = 10
"""A paced feed skips ahead rather than send nothing for longer."""
_PACE_S = 0.05


def ping_messages(pings: Pings) -> Iterator[tuple[bytes, bytes]]:
    ids = pl.Series(pings.id)
    moments = pl.Series(pings.time_us).cast(pl.Datetime("us"))
    fields = {
        "id": ids.cast(pl.String),
        "time": moments.dt.strftime("%Y-%m-%dT%H:%M:%S%.fZ"),
        "lon": pl.Series(pings.lon),
        "lat": pl.Series(pings.lat),
    }
    if FLEET in pings.attributes:
        fields["fleet"] = pl.Series(pings.attributes[FLEET]).cast(pl.String)
    for name, texts in pings.attributes.items():
        if name != FLEET:
            fields.setdefault(name, pl.Series(texts).cast(pl.String))
    values = pl.DataFrame(fields).to_struct().struct.json_encode().cast(pl.Binary)
    return zip(ids.to_list(), values.to_list(), strict=True)


async def publish(
    batches: Iterable[Pings],
    settings: Settings,
    speed: float | None = None,
    on_sent: Callable[[int], object] = lambda _: None,
) -> None:
    """`speed` is in seconds of the pings' time per second. None is as fast as Kafka takes them."""
    async with open_producer(settings) as send:
        async for pings in _paced(batches, speed):
            await send(pings)
            on_sent(len(pings))


@asynccontextmanager
async def open_producer(settings: Settings) -> AsyncIterator[Callable[[Pings], Awaitable[None]]]:
    """Gives a function that returns once Kafka has the pings, or raises `BrokerTroubleError`."""
    kafka = settings[KafkaSettings]
    async with open_cluster(kafka) as cluster:
        partitions = range(await create_input_topic(cluster, settings))
    destination = Destination(
        kafka.input_topic, partitions, kafka.compression, [OWN_PING_HEADER], transactional=False
    )
    producer = AIOKafkaProducer(**client_options(kafka), enable_idempotence=True)

    async def send(pings: Pings) -> None:
        deliveries = []
        for topic, partition, records in destination.batches(ping_messages(pings)):
            async with with_deadline(f"write to {topic}"):
                deliveries.append(await producer.send_batch(records, topic, partition=partition))
        async with with_deadline(f"write to {kafka.input_topic}"):
            await asyncio.gather(*deliveries)

    try:
        async with with_deadline("start a producer"):
            await producer.start()
        yield send
    finally:
        await close_clients(producer.stop())


async def _paced(batches: Iterable[Pings], speed: float | None) -> AsyncIterator[Pings]:
    due_s, last_us = time.monotonic(), None
    for pings in filter(len, batches):
        if speed is None:
            yield pings
            continue
        gaps_us = np.diff(pings.time_us, prepend=pings.time_us[0] if last_us is None else last_us)
        sent_s = due_s + np.cumsum(np.minimum(gaps_us / US_PER_S / speed, MAX_PAUSE_S))
        start = 0
        while start < len(pings):
            await asyncio.sleep(max(sent_s[start] - time.monotonic(), _PACE_S))
            stop = max(int(np.searchsorted(sent_s, time.monotonic(), side="right")), start + 1)
            yield pings[start:stop]
            start = stop
        due_s, last_us = sent_s[-1], pings.time_us[-1]
