"""Finds a fleet's last view and pulse in the map's topic. It reads only while someone is looking.

Of the views that it passes, it remembers where they are. It keeps only those that are asked for.
"""

import asyncio
import contextlib
import math
import time
from collections import ChainMap
from collections.abc import AsyncIterator, Mapping

from stream_engine.core.errors import EngineError
from stream_engine.kafka.client.cluster import Cluster
from stream_engine.kafka.client.connection import BrokerTroubleError
from stream_engine.kafka.client.reader import Reader, open_reader
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.frames import DamagedFrameError, read_label
from stream_engine.kafka.storage.incident_archive import IncidentArchive
from stream_engine.kafka.storage.map_log import (
    PULSES_KEY,
    pulses_key,
    read_pulses,
    read_view,
    view_key,
)
from stream_engine.web.history import Found, Search
from stream_engine.web.live import View
from stream_engine.web.status import Pulse

FRESH_S = 0.5
ANSWER_S = 5
"""A broker that takes longer to tell its offsets is unreachable."""
MAX_KEPT_BYTES = 64 << 20
"""Of views. Past it, those that were asked for longest ago are read again when needed."""
_MAX_SKIP = 256
"""After more new offsets than this, searching backwards is quicker than reading them all."""


class _Lane:
    """What is known of one partition, from a run of offsets that ends at its end."""

    def __init__(self, number: int) -> None:
        self.number, self.checked_s = number, -math.inf
        self.kept = self.seen = range(0)
        self.offsets: dict[bytes, int] = {}
        self.gone: set[bytes] = set()
        self._pulses: dict[bytes, dict[str, Pulse]] = {}
        self._pulse_keys = [pulses_key(0)]

    @property
    def pulses(self) -> Mapping[str, Pulse]:
        return ChainMap(*(self._pulses.get(key, {}) for key in self._pulse_keys))

    def lacks(self, keys: list[bytes]) -> bool:
        """Whether a further search may find one of those keys, or of the pulses."""
        has_all = all(key in self.offsets for key in (*keys, *self._pulse_keys))
        return not has_all and self.seen.start > self.kept.start

    async def find(self, reader: Reader, keys: list[bytes]) -> None:
        if not max(self.kept.start, self.kept.stop - _MAX_SKIP) <= self.seen.stop <= self.kept.stop:
            self.seen, self.offsets, self.gone = range(self.kept.stop, self.kept.stop), {}, set()
        await self._read(reader, self.seen.stop, self.kept.stop)
        self.seen, step = range(self.seen.start, self.kept.stop), 4
        while self.lacks(keys):
            start = max(self.seen.start - step, self.kept.start)
            await self._read(reader, start, self.seen.start)
            self.seen, step = range(start, self.seen.stop), step * 2

    async def _read(self, reader: Reader, start: int, stop: int) -> None:
        reader.seek(start)
        pulses: dict[bytes, bytes] = {}
        async for record in reader.read_until(stop):
            if record.key and record.offset > self.offsets.get(record.key, -1):
                self.offsets[record.key] = record.offset
                (self.gone.discard if record.value else self.gone.add)(record.key)
                if record.key.startswith(PULSES_KEY):
                    pulses[record.key] = record.value
        for key, record in pulses.items():
            self._pulses[key], parts = read_pulses(record)
            if key == pulses_key(0):
                self._pulse_keys = list(map(pulses_key, range(parts)))


class MapReader:
    def __init__(self, layout: Layout) -> None:
        self.cluster: Cluster | None = None
        """Set once the topics exist."""
        self._layout, self._lock = layout, asyncio.Lock()
        self._archive = IncidentArchive(layout)
        self._lanes: list[_Lane] = []
        self._views: dict[str, tuple[int, View]] = {}
        """With their offsets. The last was asked for last."""
        self._trouble, self._trouble_s = "", -math.inf

    async def fleets(self) -> list[str]:
        async with self._turn() as cluster:
            for lane in self._lanes:
                await self._update(cluster, lane, [])
            return sorted(fleet for lane in self._lanes for fleet in lane.pulses)

    async def latest(self, fleet: str) -> tuple[View | None, Pulse | None]:
        if not self._lane_of(fleet):
            await self.fleets()
        async with self._turn() as cluster:
            if not (lane := self._lane_of(fleet) or (None if fleet else self._lanes[0])):
                return None, None
            await self._update(cluster, lane, [view_key(fleet)])
            return await self._view(lane, fleet), lane.pulses.get(fleet)

    async def find(self, search: Search) -> Found:
        view, _ = await self.latest(search.fleet)
        assert self.cluster
        return await self._archive.find(self.cluster, search, view)

    def _lane_of(self, fleet: str) -> _Lane | None:
        return next((lane for lane in self._lanes if fleet in lane.pulses), None)

    @contextlib.asynccontextmanager
    async def _turn(self) -> AsyncIterator[Cluster]:
        """The requests that wait behind a failure share it."""
        async with self._lock:
            if self.cluster is None:
                raise BrokerTroubleError("This worker has not reached Kafka yet.")
            if time.monotonic() - self._trouble_s < FRESH_S:
                raise BrokerTroubleError(self._trouble)
            try:
                if not self._lanes:
                    count = await self.cluster.partition_count(self._layout.map)
                    self._lanes = [_Lane(number) for number in range(count)]
                yield self.cluster
            except (BrokerTroubleError, TimeoutError) as error:
                self._trouble = str(error) or "Kafka does not answer."
                self._trouble_s = time.monotonic()
                raise BrokerTroubleError(self._trouble) from None

    async def _update(self, cluster: Cluster, lane: _Lane, keys: list[bytes]) -> None:
        if time.monotonic() - lane.checked_s > FRESH_S:
            async with asyncio.timeout(ANSWER_S):
                lane.kept = await cluster.offset_range(self._layout.map, lane.number)
            lane.checked_s = time.monotonic()
        if lane.kept.stop != lane.seen.stop or lane.lacks(keys):
            async with self._reading(lane) as reader:
                await lane.find(reader, keys)

    async def _view(self, lane: _Lane, fleet: str) -> View | None:
        key, kept = view_key(fleet), self._views.pop(fleet, None)
        if (offset := lane.offsets.get(key, -1)) < lane.kept.start or key in lane.gone:
            return None
        view = kept[1] if kept and kept[0] == offset else await self._read_view(lane, fleet, offset)
        excess = sum(each.size for _, each in self._views.values()) + view.size - MAX_KEPT_BYTES
        while excess > 0 and self._views:
            excess -= self._views.pop(next(iter(self._views)))[1].size
        self._views[fleet] = offset, view
        return view

    async def _read_view(self, lane: _Lane, fleet: str, offset: int) -> View:
        chunks: list[bytes] = []
        try:
            async with self._reading(lane) as reader:
                reader.seek(offset)
                async for record in reader.read_until(lane.seen.stop):
                    if record.key == view_key(fleet, len(chunks)):
                        chunks.append(record.value)
                        if len(chunks) == read_label(chunks[0]).chunks:
                            break
            return read_view(chunks)
        except DamagedFrameError as error:
            raise EngineError(f"The last view in {self._layout.map} is damaged: {error}.") from None

    def _reading(self, lane: _Lane) -> contextlib.AbstractAsyncContextManager[Reader]:
        kafka, topic = self._layout.settings[KafkaSettings], self._layout.map
        return open_reader(kafka, topic, lane.number, lane.kept.stop, max_wait_ms=20)
