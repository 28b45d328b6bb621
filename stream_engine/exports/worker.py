"""The exporter's Faust application. Its agent writes the committed events to PostGIS."""

import asyncio
import hashlib
import logging
from collections import defaultdict
from collections.abc import Sequence

import psycopg

from stream_engine.core.errors import EngineError
from stream_engine.core.events import EventType
from stream_engine.core.settings import Settings
from stream_engine.exports.database import connection_options, describe, open_database
from stream_engine.exports.metrics import ExportMetrics
from stream_engine.exports.rows import Target, targets_of
from stream_engine.exports.session import ExportSession
from stream_engine.exports.settings import ExportSettings
from stream_engine.kafka.client.cluster import Cluster, Topic
from stream_engine.kafka.client.connection import BrokerTroubleError
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.subscriber.intake import Intake
from stream_engine.kafka.subscriber.worker import SubscriberWorker

log = logging.getLogger(__name__)

RETRY_S = 1


class ExportWorker(SubscriberWorker[ExportSession]):
    role = "export"

    def __init__(self, settings: Settings, types: Sequence[EventType]) -> None:
        export, layout = settings[ExportSettings], Layout(settings)
        self._options, self._targets = connection_options(export.url), targets_of(settings, types)
        self._by_topic: dict[str, list[Target]] = defaultdict(list)
        for target in self._targets:
            self._by_topic[layout.topic(target.topic)].append(target)
        self._metrics = ExportMetrics(target.name for target in self._targets)
        self._metrics.ready.set_function(lambda: not self.problems())
        outputs, partitions = ["incidents", *(each.topic for each in types)], layout.outputs()
        topics = [Topic(layout.topic(each), partitions[each]) for each in dict.fromkeys(outputs)]
        # Each fleet's exporter leads by itself, and keeps its own progress.
        fleet = settings.input.only_fleet
        share = f".{hashlib.sha256(fleet.encode()).hexdigest()[:16]}" if fleet else ""
        self._reader_name = settings.name + share
        super().__init__(settings, topics, self._metrics.registry, export.port, share)

    async def _check_start(self) -> None:
        """A database that is down is waited for. One that is up and refuses us is an error."""
        is_up = await asyncio.to_thread(psycopg.pq.PGconn.ping, self._options.encode())
        try:
            async with open_database(self._options, self._reader_name, self._targets):
                return
        except psycopg.Error as error:
            is_still_up = await asyncio.to_thread(psycopg.pq.PGconn.ping, self._options.encode())
            if is_up == is_still_up == psycopg.pq.Ping.OK:
                raise EngineError(
                    f"The database refused: {describe(error)}. Check export.database_url, and "
                    "docs/guides/export.md#prepare-a-database."
                ) from None

    async def _lead(self, cluster: Cluster, intake: Intake) -> None:
        self._problem, logged = "connecting to the database", None
        while True:
            try:
                async with open_database(self._options, self._reader_name, self._targets) as base:
                    self._session = ExportSession(
                        base, self._by_topic, intake, self._metrics, self._settings.input
                    )
                    log.info("In charge, and writing %d tables.", len(self._targets))
                    await self._session.run(cluster)
            except psycopg.Error as error:
                self._problem = f"The database failed: {describe(error)}."
            except TimeoutError:
                self._problem = "The database failed: no answer."
            except BrokerTroubleError as error:
                self._problem = str(error)
            if self._session or self._problem != logged:
                log.warning("%s Retrying.", logged := self._problem)
            self._session = None
            await asyncio.sleep(RETRY_S)
