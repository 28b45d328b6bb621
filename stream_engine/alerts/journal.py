"""Keeps the alerts' state in Kafka. Each save is one transaction, with the input offsets in it."""

import asyncio
import logging
from collections.abc import Mapping

from stream_engine.alerts.settings import AlertSettings
from stream_engine.core.settings import Settings
from stream_engine.kafka.client.cluster import Cluster, Topic
from stream_engine.kafka.client.connection import BrokerTroubleError
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.transactions import TransactionalStore

log = logging.getLogger(__name__)

RETRY_S = 1

_COMPACTED = {"cleanup.policy": "compact", "segment.ms": "3600000"}


class KafkaNames:
    def __init__(self, settings: Settings) -> None:
        pipeline, self._layout = settings.name, Layout(settings)
        self.group = f"{pipeline}.alerts"
        self.incidents = f"{pipeline}.incidents"
        self.inputs = {self._layout.topic(each): each for each in settings[AlertSettings].topics}
        """The topics of events, each with the part of its name that follows the pipeline's."""
        self.actions = self._layout.actions
        self.members = self._layout.members if settings[AlertSettings].wants_members else None
        self.awaited = {*self.inputs, self.actions, *filter(None, [self.members])}
        """Nothing that was held pages until these are read to their end."""
        self.progress = f"{pipeline}.internal.progress"
        self.journal = f"{pipeline}.internal.alerts"

    def topics(self) -> list[Topic]:
        compacted = [Topic(name, 1, _COMPACTED) for name in (self.progress, self.journal)]
        compacted.append(self._layout.actions_topic())
        if self.members:
            compacted.append(self._layout.members_topic())
        partitions = self._layout.outputs()
        return [*(Topic(name, partitions[each]) for name, each in self.inputs.items()), *compacted]


class Journal:
    """Its calls wait for as long as Kafka is in trouble."""

    def __init__(self, settings: Settings, cluster: Cluster, client_id: str) -> None:
        self.problem: str | None = None
        self._kafka, self._names = settings[KafkaSettings], KafkaNames(settings)
        self._cluster, self._client_id = cluster, client_id
        self._store: TransactionalStore | None = None
        self._unsaved: dict[str, bytes | None] = {}
        self._turn = asyncio.Lock()

    async def load(self) -> dict[str, bytes]:
        while True:
            try:
                stored = await self._read()
            except BrokerTroubleError as error:
                await self._back_off(error)
            else:
                self.problem = None
                return stored

    async def save(self, changes: Mapping[str, bytes | None]) -> None:
        self._unsaved |= changes
        async with self._turn:
            while self._unsaved:
                writing = dict(self._unsaved)
                try:
                    await self._write(writing)
                except BrokerTroubleError as error:
                    await self._back_off(error)
                    continue
                except asyncio.CancelledError:
                    await self.aclose()  # Its transaction may be open.
                    raise
                self._unsaved = dict(self._unsaved.items() - writing.items())
                self.problem = None
                return

    async def aclose(self) -> None:
        store, self._store = self._store, None
        if store:
            await store.aclose()

    async def _open_store(self) -> TransactionalStore:
        # A worker that was paused must not fence the one that has replaced it. The group gives it
        # a place again only after it has dropped this journal.
        while not await self._cluster.is_member(self._names.group, self._client_id):
            self.problem = "waiting for the group"
            await asyncio.sleep(RETRY_S / 4)
        self._store = TransactionalStore(self._kafka, self._names.group, self._names.journal, 0)
        await self._store.open()
        return self._store

    async def _read(self) -> dict[str, bytes]:
        store = await self._open_store()
        async with store.reading(self._cluster) as (reader, kept):
            reader.seek(kept.start)
            latest = {record.key: record.value async for record in reader.read_until(kept.stop)}
        return {key.decode(): value for key, value in latest.items() if value is not None}

    async def _write(self, changes: Mapping[str, bytes | None]) -> None:
        store = self._store or await self._open_store()
        await store.begin()
        for batch in store.destination.batches((k.encode(), v) for k, v in changes.items()):
            await store.send(batch)
        await store.commit()

    async def _back_off(self, error: BrokerTroubleError) -> None:
        if str(error) != self.problem:
            log.warning("%s Retrying.", error)
        self.problem = str(error)
        await self.aclose()
        await asyncio.sleep(RETRY_S)
