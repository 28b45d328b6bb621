"""The life of one connection to the database. After any trouble a new session goes on from the
progress that the database holds, so it matters not whether the last commit took effect."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from stream_engine.core.settings.input import InputSettings
from stream_engine.exports.database import Database
from stream_engine.exports.decoding import PartitionDecoder, of_wanted_fleets
from stream_engine.exports.metrics import ExportMetrics
from stream_engine.exports.rows import Target
from stream_engine.kafka.client.cluster import Cluster
from stream_engine.kafka.subscriber.intake import Intake

log = logging.getLogger(__name__)

BATCH_RECORDS = 2048
WRITE_TIMEOUT_S = 60
MAX_WARNINGS = 10
"""About skipped records, in one session. The metric counts them all."""


class ExportSession:
    def __init__(
        self,
        database: Database,
        targets: Mapping[str, Sequence[Target]],
        intake: Intake,
        metrics: ExportMetrics,
        reading: InputSettings,
    ) -> None:
        """The targets are given by topic."""
        self._database, self._targets, self._reading = database, targets, reading
        self._intake, self._metrics = intake, metrics
        self._offsets: dict[str, dict[int, int]] = defaultdict(dict)
        self._decoders: dict[tuple[str, int], PartitionDecoder] = {}
        self._writing: asyncio.Task[None] | None = None
        self._failure: asyncio.Future[None] = asyncio.Future()
        self._has_caught_up, self._warnings = False, 0

    @property
    def problem(self) -> str | None:
        self._has_caught_up |= self._intake.is_at_end(self._targets)
        return self._intake.problem or (None if self._has_caught_up else "catching up")

    async def run(self, cluster: Cluster) -> None:
        """Until it is cancelled, or raises what a write met."""
        await self._find_offsets(cluster)
        reading = asyncio.create_task(self._intake.run(self._offsets))
        try:
            awaited = [reading, self._failure]
            for each in (await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED))[0]:
                each.result()
        finally:
            self._failure.cancel()
            reading.cancel()
            # Once cancelled, psycopg still waits for the server, which may never answer.
            while self._writing and self._writing.cancel():
                await asyncio.wait([self._writing], timeout=0.2)
            await asyncio.wait([reading])

    async def take(self, topic: str, partition: int, records: list[Any]) -> None:
        for start in range(0, len(records), BATCH_RECORDS):
            if self._failure.done():  # Later records must not move the progress past a gap.
                return
            batch = records[start : start + BATCH_RECORDS]
            self._writing = writing = asyncio.create_task(self._write(topic, partition, batch))
            await asyncio.wait([writing], timeout=WRITE_TIMEOUT_S)
            if writing.cancelled():
                return
            error = writing.exception() if writing.done() else TimeoutError()
            if error and not self._failure.done():
                self._failure.set_exception(error)

    async def _find_offsets(self, cluster: Cluster) -> None:
        """Each partition is read from where the table that is furthest behind left off."""
        progress = await self._database.progress()
        for topic, targets in self._targets.items():
            for partition in range(await cluster.partition_count(topic)):
                written_ms = min(progress.get((each.name, partition), 0) for each in targets)
                offset = await cluster.offset_at(topic, partition, max(written_ms, 0))
                self._offsets[topic][partition] = offset or 0

    async def _write(self, topic: str, partition: int, records: list[Any]) -> None:
        if (topic, partition) not in self._decoders:
            on_unreadable = partial(self._skip_record, topic, partition)
            self._decoders[topic, partition] = PartitionDecoder(on_unreadable)
        decoder, targets = self._decoders[topic, partition], self._targets[topic]
        if events := decoder.events(records):
            events = of_wanted_fleets(events, self._reading, is_table=True)
            written, refused = await self._database.write(
                targets, events, partition, decoder.written_ms
            )
            for table, count in written.items():
                self._metrics.rows.labels(table).inc(count)
            for table, count in refused.items():
                self._skip(count, f"{count} event(s) that the table {table} cannot hold")
        self._offsets[topic][partition] = records[-1].offset + 1

    def _skip_record(self, topic: str, partition: int, offset: int) -> None:
        self._skip(1, f"{topic}/{partition}/{offset}, which is no event")

    def _skip(self, count: int, what: str) -> None:
        self._metrics.skipped.inc(count)
        self._warnings += 1
        if self._warnings <= MAX_WARNINGS:
            log.warning("Skipped %s.", what)
