"""A unit's transactions, and what they leave in its partition of the checkpoint topic.

One transaction holds, in this order:
1. the unit's outputs;
2. the checkpoints of some fleets, under the keys `chunk/0/FLEET`, `chunk/1/FLEET`, ...;
3. the cursors of the fleets that have moved on, under `fleet/FLEET`;
4. the unit's cursor, under `cursor`: its input positions, and where the fleets' records begin;
5. for a decoder, the group's offset, which is there for lag monitors and is never read.

The last record of each key is the whole truth. After any failure the unit drops its memory and
loads them again. The keys of the fleet "" end before `/FLEET`.
"""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aiokafka import TopicPartition

from stream_engine.core.errors import EngineError, IncompatibleStateError
from stream_engine.core.settings import Settings
from stream_engine.core.versions import StoredFormat
from stream_engine.kafka.client.batches import Batch
from stream_engine.kafka.client.cluster import Cluster
from stream_engine.kafka.client.connection import with_deadline
from stream_engine.kafka.client.reader import open_reader
from stream_engine.kafka.layout import Layout, UnitId
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.formats import CURSOR, FLEET_CURSOR
from stream_engine.kafka.storage.frames import (
    DamagedFrameError,
    Frame,
    pack_frame,
    stamp_frame,
    unpack_frame,
    upgrade_frame,
)
from stream_engine.kafka.storage.transactions import TransactionalStore
from stream_engine.kafka.units.context import UnitContext

CURSOR_KEY = b"cursor"

Cursor = dict[str, Any]
_Message = tuple[bytes, bytes | None]


@dataclass
class FleetChanges:
    """By fleet. None deletes."""

    cursors: dict[str, Cursor | None] = field(default_factory=dict)
    checkpoints: dict[str, Frame | None] = field(default_factory=dict)


class _Location(NamedTuple):
    """Of one fleet's checkpoint, or of them all."""

    offset: int = 0
    """No chunk lies before it."""
    chunks: int = 0
    size_bytes: int = 0
    time_s: float = 0


class CheckpointStore:
    def __init__(self, context: UnitContext, store: TransactionalStore) -> None:
        self.cursor: Cursor = {}
        """What the unit last committed. Empty if it is new."""
        self.fleet_cursors: dict[str, Cursor] = {}
        """As they were loaded."""
        self._context, self._store = context, store
        self._locations: dict[str, _Location] = {}
        self._cursor_offsets: dict[str, int] = {}
        self._loaded: dict[str, list[bytes]] = {}
        self._unwritten: dict[str, Cursor | None] = {}
        self._end = 0
        """The next record lies here or later."""

    def has_checkpoint(self, fleet: str) -> bool:
        return fleet in self._locations

    async def load(self) -> None:
        context = self._context
        async with self._store.reading(context.cluster) as (reader, kept):
            self._end = kept.stop
            if (last := await reader.find_last(CURSOR_KEY, kept)) is None:
                return
            header = _read_cursor(last.value, context.unit, context.settings)
            whole, (oldest, cursors) = _Location(*header["checkpoint"]), header["fleets"]
            starts = [whole.offset] * bool(whole.chunks) + [oldest] * bool(cursors)
            reader.seek(max(min(starts, default=last.offset), kept.start))
            latest = {record.key: record async for record in reader.read_until(last.offset)}
        self.cursor, self.fleet_cursors = header["unit"], dict(header.get("unwritten", {}))
        self._unwritten = dict(self.fleet_cursors)
        await context.thread.run(self._adopt, latest.values(), whole, cursors)
        self._report(whole)

    def take_checkpoint(self, fleet: str) -> Frame | None:
        """The one that was loaded, once. None if there is none, or its loss is accepted."""
        if fleet not in self._loaded:
            return None
        try:
            return unpack_frame(self._loaded.pop(fleet))
        except DamagedFrameError as error:
            cause = f"Its checkpoint{f' of the fleet {fleet}' * bool(fleet)} is damaged: {error}"
            self._context.accept_loss(cause, "start it with empty state")
            return None

    async def commit(
        self,
        outputs: Iterable[Batch],
        cursor: Cursor,
        changes: FleetChanges | None = None,
        offsets: Mapping[TopicPartition, int] | None = None,
    ) -> None:
        changes = changes or FleetChanges()
        await self._store.begin()
        await self._send(outputs)
        if changes.checkpoints:
            await self._send_checkpoints(changes.checkpoints)
        cursors, self._unwritten = self._unwritten | changes.cursors, {}
        for fleet, each in cursors.items():
            self._cursor_offsets[fleet] = self._end
            if each is None:
                del self._cursor_offsets[fleet]
        whole = _joined(self._locations.values())
        header = {
            "unit": cursor,
            "checkpoint": list(whole),
            "fleets": [min(self._cursor_offsets.values(), default=0), len(self._cursor_offsets)],
            "fixed": _fixed(self._context.settings),
        }
        *_, last = await self._send(self._store.destination.batches(_records(cursors, header)))
        await self._store.commit(offsets, self._context.settings.name)
        self.cursor, self._end = cursor, max(self._end, last.result().offset)
        self._report(whole)

    async def _send(self, batches: Iterable[Batch]) -> list["asyncio.Future[Any]"]:
        deliveries, unsent = [], iter(batches)
        while batch := await self._context.thread.run(lambda: next(unsent, None)):
            deliveries.append(await self._store.send(batch))
        return deliveries

    async def _send_checkpoints(self, checkpoints: Mapping[str, Frame | None]) -> None:
        sizes: dict[str, list[int]] = defaultdict(list)

        def messages() -> Iterator[_Message]:
            for fleet, checkpoint in checkpoints.items():
                for chunk in pack_frame(checkpoint) if checkpoint else ():
                    yield _key(f"chunk/{len(sizes[fleet])}", fleet), chunk
                    sizes[fleet].append(len(chunk))
                earlier = self._locations.pop(fleet, _Location())
                for number in range(len(sizes[fleet]), earlier.chunks):
                    yield _key(f"chunk/{number}", fleet), None

        deliveries = await self._send(self._store.destination.batches(messages()))
        async with with_deadline("write a checkpoint"):
            written = await asyncio.gather(*deliveries)
        start = max(self._end, written[0].offset) if written else self._end
        for fleet, each in sizes.items():
            if each:
                self._locations[fleet] = _Location(start, len(each), sum(each), time.time())

    def _adopt(self, records: Iterable[Any], whole: _Location, cursors: int) -> None:
        chunks: dict[str, list[Any]] = defaultdict(list)
        for record in sorted((each for each in records if each.value), key=lambda r: r.offset):
            kind, _, rest = record.key.decode().partition("/")
            if kind == "chunk" and whole.chunks and record.offset >= whole.offset:
                chunks[rest.partition("/")[2]].append(record)
            elif kind == "fleet":
                self.fleet_cursors[rest] = _header(FLEET_CURSOR, record.value, self._context.unit)
                self._cursor_offsets[rest] = record.offset
        if len(self._cursor_offsets) != cursors:
            raise _cursor_damage(self._context.unit, "the records of some fleets are missing")
        for fleet, own in chunks.items():
            self._loaded[fleet] = [record.value for record in own]
            size_bytes = sum(map(len, self._loaded[fleet]))
            self._locations[fleet] = _Location(own[0].offset, len(own), size_bytes, whole.time_s)
        if sum(map(len, chunks.values())) < whole.chunks:
            for fleet in self.fleet_cursors.keys() - chunks.keys():
                self._loaded[fleet], self._locations[fleet] = [], _Location(whole.offset)

    def _report(self, whole: _Location) -> None:
        if whole.chunks:
            self._context.show(self._context.metrics.checkpoint_bytes, whole.size_bytes)
            self._context.show(self._context.metrics.checkpoint_time, whole.time_s)


@contextlib.asynccontextmanager
async def open_store(context: UnitContext) -> AsyncIterator[CheckpointStore]:
    settings, unit = context.settings, context.unit
    place = context.layout.checkpoints, unit.checkpoint_partition
    store = TransactionalStore(settings[KafkaSettings], f"{settings.name}.{unit}", *place)
    async with contextlib.aclosing(store):
        await store.open()
        yield CheckpointStore(context, store)


async def check_cursor(layout: Layout, cluster: Cluster, partition: int) -> bool:
    """False if that unit has no cursor. Raises if this worker could not go on from it. It fences
    nobody."""
    if not (kept := await cluster.offset_range(layout.checkpoints, partition)):
        return False
    async with open_reader(
        layout.settings[KafkaSettings], layout.checkpoints, partition, kept.stop, max_wait_ms=20
    ) as reader:
        last = await reader.find_last(CURSOR_KEY, kept)
    return bool(last and _read_cursor(last.value, layout.unit(partition), layout.settings))


def _key(kind: str, fleet: str) -> bytes:
    return (f"{kind}/{fleet}" if fleet else kind).encode()


def _joined(locations: Iterable[_Location]) -> _Location:
    offsets, chunks, sizes, times_s = zip(*(list(locations) or [_Location()]), strict=True)
    return _Location(min(offsets), sum(chunks), sum(sizes), max(times_s))


def _records(cursors: Mapping[str, Cursor | None], header: Cursor) -> Iterator[_Message]:
    for fleet, cursor in cursors.items():
        yield _key("fleet", fleet), None if cursor is None else _record(FLEET_CURSOR, cursor)
    yield CURSOR_KEY, _record(CURSOR, header)


def _record(stored: StoredFormat[Frame], header: Cursor) -> bytes:
    (chunk,) = pack_frame(stamp_frame(stored, Frame(header, {})))
    return chunk


def _header(stored: StoredFormat[Frame], chunk: bytes, unit: UnitId) -> Cursor:
    try:
        return upgrade_frame(stored, unpack_frame([chunk])).header
    except DamagedFrameError as error:
        raise _cursor_damage(unit, str(error)) from None


def _cursor_damage(unit: UnitId, evidence: str) -> EngineError:
    return EngineError(
        f"Unit {unit}: its checkpoint's cursor is damaged ({evidence}), so what it has published "
        "is unknown. Start afresh under another `name`."
    )


def _read_cursor(chunk: bytes, unit: UnitId, settings: Settings) -> Cursor:
    header = _header(CURSOR, chunk, unit)
    for name, value in _fixed(settings).items():
        if header["fixed"][name] != value:
            raise IncompatibleStateError(
                f"This pipeline has {name} = {header['fixed'][name]}, not {value}. Set it back, "
                "or start afresh under another `name`."
            )
    return header


def _fixed(settings: Settings) -> dict[str, object]:
    """The settings that give the positions and the ticks their meaning."""
    return {
        "kafka.input_topic": settings[KafkaSettings].input_topic,
        "snapshot.interval_s": settings.snapshot.interval_s,
        "input.fleet": "a field" if settings.input.fleet else "unset",
        "kafka.lanes": settings[KafkaSettings].lanes,
    }
