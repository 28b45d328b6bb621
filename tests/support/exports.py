"""Events published as the workers do it, the exporter, and the rows that it should leave."""

import asyncio
import subprocess
from collections import Counter
from datetime import datetime
from functools import cache

import orjson
import psycopg
import pytest
from confluent_kafka import Producer
from psycopg.rows import dict_row

from scripts.kafka_broker import free_port
from scripts.postgis_server import PostgisServer, programs
from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.engine.declarations import event_types
from stream_engine.engine.pipeline import Engine
from stream_engine.exports.database import connection_options, open_database
from stream_engine.exports.rows import targets_of
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.messages import event_parts
from stream_engine.simulation.city import City
from stream_engine.tables import Table
from tests.deploy.tools import missing
from tests.support.command import COMMAND
from tests.support.kafka import PATIENCE_S, client_options, create_topic
from tests.support.pipeline import ProcessWorker
from tests.support.places import circle, zone_file


@pytest.fixture(scope="session")
def postgis():
    if not programs():
        missing("PostGIS")
    with PostgisServer() as server:
        yield server


@cache
def city_events():
    """An hour of the simulated city, with incidents, patterns, stops, visits and some paths."""
    zones = zone_file(circle("Centre", 1000, (11, 48)))
    settings = validate_settings({"incidents": {"zones": zones}, "stop": {"min_s": 180}})
    steps = Engine(settings, Selection()).run(City(100, duration_s=3600).batches())
    events = (event for step in steps for event in step.events)
    return [e for number, e in enumerate(events) if e.name != "prediction" or number % 10 == 0]


class Publisher:
    def __init__(self, pipeline):
        self._name, self._types = pipeline.name, event_types(pipeline.settings)
        for output, partitions in Layout(pipeline.settings).outputs().items():
            create_topic(pipeline.bootstrap, f"{pipeline.name}.{output}", partitions)
        options = {"transactional.id": pipeline.name, "queue.buffering.max.messages": 0}
        self._producer = Producer(client_options(pipeline.bootstrap) | options)
        self._producer.init_transactions(PATIENCE_S)

    def publish(self, events, *, commit=True):
        """Bytes go to the topic of incidents as they are."""
        self._producer.begin_transaction()
        for event in events:
            if isinstance(event, bytes):
                self._producer.produce(f"{self._name}.incidents", event)
                continue
            topic = f"{self._name}.{self._types[event.name].topic}"
            for message in event_parts(event, self._name):
                self._producer.produce(topic, message, event.subject)
        assert self._producer.flush(PATIENCE_S) == 0
        end = self._producer.commit_transaction if commit else self._producer.abort_transaction
        end(PATIENCE_S)


class ExportProcess(ProcessWorker):
    """`stream-engine export --follow`, as a user starts it. It ends with its pipeline."""

    def __init__(self, pipeline, folder, changes=None):
        self.port, self._ended = free_port(), False
        self._log = folder / f"export-{self.port}.log"
        options = pipeline.options({"export.port": self.port} | (changes or {}))
        command = [*COMMAND, "export", "--follow", *options]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log)
        pipeline.workers.append(self)

    def discard(self):
        self.kill()


def query(url, sql, *parameters):
    with psycopg.connect(url, row_factory=dict_row) as connection:
        cursor = connection.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description is not None else None


def stored_rows(url, table):
    """As a file has them, without the database's own two columns."""
    rows = query(url, f"SELECT *, ST_AsBinary(geometry) AS geometry FROM stream_engine.{table}")
    return [{k: v for k, v in row.items() if k not in ("key", "pipeline")} for row in rows]


def replayed_rows(settings, events):
    """By the database's table: what `replay --only NAME` or `--view incidents` would write."""
    tables = {name.replace(".", "_"): Table(settings, [name]) for name in event_types(settings)}
    tables["incidents"] = Table(settings, view="incidents")
    return {name: table.frame(events).to_dicts() for name, table in tables.items()}


def differences(url, expected):
    """The numbers of rows lost, and of rows repeated or changed."""
    lost = extra = 0
    for table, rows in expected.items():
        wanted, found = (Counter(map(_text, each)) for each in (rows, stored_rows(url, table)))
        lost, extra = lost + (wanted - found).total(), extra + (found - wanted).total()
    return lost, extra


def _text(row):
    def plain(value):
        return value.timestamp() if isinstance(value, datetime) else value.hex()

    return orjson.dumps(row, plain, orjson.OPT_SORT_KEYS | orjson.OPT_PASSTHROUGH_DATETIME)


def huge_gathering():
    """It goes to Kafka in three parts."""
    gathering = next(event for event in city_events() if event.name == "gathering.closed")
    ids = [f"{number:060}" for number in range(20_000)]
    return gathering._replace(
        time_s=city_events()[-1].time_s, data={**gathering.data, "participators": ids}
    )


def write_directly(url, settings, *batches):
    """As the exporter would, without Kafka. Gives the numbers of rows written and refused."""

    async def write():
        targets = targets_of(settings, list(event_types(settings).values()))
        async with open_database(connection_options(url), settings.name, targets) as database:
            counts = [await database.write(targets, events, 0, 1) for events in batches]
        return tuple(sum(each[place].total() for each in counts) for place in (0, 1))

    return asyncio.run(write())
