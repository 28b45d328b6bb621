"""Searches of a long incidents topic, beside `export`, and how long they stall a worker.

The topic is a backfill, in which Kafka's timestamps are of no help. One incident lasts throughout.
"""

import argparse
import asyncio
import resource
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from scripts.kafka_broker import Broker
from stream_engine.core.errors import EngineError
from stream_engine.core.events import Event
from stream_engine.core.settings import Settings
from stream_engine.core.times import iso_time
from stream_engine.engine.declarations import event_types
from stream_engine.exports.span import SpanReader
from stream_engine.kafka.client.cluster import open_cluster
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.incident_archive import IncidentArchive
from stream_engine.web.history import Search
from tests.support.kafka import create_topic, produce
from tests.support.maps import rally
from tests.support.pipeline import Pipeline
from tests.support.scenes import events_of

START_S, DAY_S, DAYS = 1_700_000_000, 86_400, 90


def messages(settings: Settings, count: int) -> Iterator[bytes]:
    (data,) = (each.data for each in events_of([rally()], settings, "incident.started"))
    ending = {"reason": "dispersed", "merged_into": None, "was_unusual": False}
    for number in range(count // 5):
        start_s = START_S + number * 5 * DAYS * DAY_S // count
        own = {**data, "start": iso_time(start_s)}
        for event in (
            Event("incident.started", f"i{number}", start_s, own),
            Event("incident.updated", f"i{number}", start_s + 300, own),
            Event("incident.updated", f"i{number}", start_s + 600, own),
            Event("incident.updated", "depot", start_s, own | {"start": iso_time(START_S)}),
            Event(
                "incident.ended", f"i{number}", start_s + 900, own | ending | {"end": own["start"]}
            ),
        ):
            yield event.to_json(settings.name)


async def measure(settings: Settings) -> None:
    stall_s = 0.0

    async def watch() -> None:
        nonlocal stall_s
        while True:
            before_s = time.monotonic()
            await asyncio.sleep(0.01)
            stall_s = max(stall_s, time.monotonic() - before_s - 0.01)

    archive, middle_s = IncidentArchive(Layout(settings)), START_S + DAYS // 2 * DAY_S
    searches = {
        "The first search": Search("", middle_s, middle_s + 3600),
        "Another hour": Search("", middle_s + 9 * DAY_S, middle_s + 9 * DAY_S + 3600),
        "A link": Search("", START_S + 9 * DAY_S, START_S + 9 * DAY_S + 1, incident="i10000"),
        "All time": Search(""),
    }
    watching, before_kb = asyncio.create_task(watch()), peak_kb()
    async with open_cluster(settings[KafkaSettings]) as cluster:
        for name, search in searches.items():
            started_s, found = time.process_time(), None
            while not found:
                try:
                    found = await archive.find(cluster, search, None)
                except EngineError as error:
                    print(f"  {error}")
            print(f"{name}: {found.total:,} found, {time.process_time() - started_s:.2f} s of CPU")
    watching.cancel()
    print(f"Longest stall {stall_s:.2f} s. Peak memory grew by {(peak_kb() - before_kb) >> 10} MB.")
    types = [each for each in event_types(settings).values() if each.topic == "incidents"]
    reader, started_s = SpanReader(settings, types, middle_s, middle_s + 3600), time.process_time()
    await reader.find()
    await reader.read(lambda _: None)
    print(f"`export` of one hour: {time.process_time() - started_s:.2f} s of CPU")


def peak_kb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=500_000)
    count = parser.parse_args().events
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        settings = Pipeline(broker.bootstrap).settings
        create_topic(broker.bootstrap, topic := Layout(settings).topic("incidents"))
        options = {"compression.type": "lz4", "queue.buffering.max.kbytes": 1 << 21}
        produce(broker.bootstrap, topic, messages(settings, count), **options)
        asyncio.run(measure(settings))


if __name__ == "__main__":
    main()
