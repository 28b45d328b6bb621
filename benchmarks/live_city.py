"""A simulated city on Kafka, fed a tick at a time to workers with the default settings.

It has zones that ask for arrivals, since visits and arrivals run only where there are zones.
"""

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from confluent_kafka import Consumer, TopicPartition

from benchmarks.arrivals import random_circles, zones_json
from scripts.kafka_broker import Broker
from stream_engine.kafka.layout import Layout
from stream_engine.simulation.city import DEFAULT_START_S, City
from tests.support.pipeline import Pipeline

_DEFAULTS = {"input.idle_s": 150, "kafka.session_timeout_s": 10}
_OBJECTS_PER_ZONE = 1000
_CLOSING_S = 60
"""How long after a tick the watermark lets it close: the lookahead and the lateness."""
_OVERSHOOT_S = 20
"""Pings run this much further, since the clock trails the latest ones."""


class LiveCity:
    def __init__(self, pipeline: Pipeline, progress: Consumer, objects: int) -> None:
        self.pipeline, self._progress = pipeline, progress
        self._city = City(objects, duration_s=float("inf"), ping_interval_s=60)
        self._sent_s = self._tick_s = DEFAULT_START_S

    def write_zones(self, path: Path) -> None:
        pings = self._city.between(self._sent_s, self._sent_s + 60)
        path.write_bytes(zones_json(random_circles(pings, len(pings) // _OBJECTS_PER_ZONE, 0)))

    def prepare(self, ticks: int = 1) -> None:
        """Send all of a later tick's pings but those that close it."""
        for _ in range(ticks):
            self._tick_s += 60
            self._send_until(self._tick_s + _CLOSING_S - 1)

    def close(self) -> None:
        self._send_until(self._tick_s + _CLOSING_S + _OVERSHOOT_S)

    def wait_for_events(self) -> None:
        """The detector commits its progress with its events, after the shards have theirs."""
        while True:
            message = self._progress.poll(1)
            if message is None:
                for worker in self.pipeline.workers:
                    worker.check()
            elif json.loads(message.value())["time_s"] >= self._tick_s:
                return

    def wait_for_rest(self) -> None:
        """Stands for the rest of the minute, in which the workers write their checkpoints."""
        before_s = -1.0
        while (used_s := self.cpu_seconds()) > before_s + 0.06:
            before_s = used_s
            time.sleep(0.3)

    def cpu_seconds(self) -> float:
        return self.pipeline.metrics()["process_cpu_seconds_total"]

    def _send_until(self, time_s: int) -> None:
        self.pipeline.publish([self._city.between(self._sent_s, time_s)])
        self._sent_s = time_s


@contextmanager
def live_city(objects: int, workers: int = 1) -> Iterator[LiveCity]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder)) as broker,
        Pipeline(broker.bootstrap, _DEFAULTS) as pipeline,
        closing(Consumer({"bootstrap.servers": broker.bootstrap, "group.id": "clock"})) as progress,
    ):
        city, zones = LiveCity(pipeline, progress, objects), Path(folder, "zones.geojson")
        city.write_zones(zones)
        pipeline.values["incidents.zones"] = zones
        for _ in range(workers):
            pipeline.start_process()
        pipeline.wait_until_shared()
        progress.assign([TopicPartition(Layout(pipeline.settings).progress, 0, 0)])
        yield city
