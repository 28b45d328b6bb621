"""A decoder: one input partition, to blocks of columns with their fleet's progress.

Each commit gives every lane the blocks of its fleets that have news, and then one of the fleet "",
which says how far the partition has been read. Without `input.fleet`, that one has the pings.
"""

import asyncio
import logging
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import attrgetter
from typing import Any

import numpy as np
from aiokafka import TopicPartition

from stream_engine.core.arrays import Ints, Keys
from stream_engine.core.events import Event
from stream_engine.core.pings import FLEET, Pings
from stream_engine.core.rejects import Rejects
from stream_engine.core.times import NO_TIME, US_PER_S
from stream_engine.feeds.formats.registry import RegistryUnavailableError
from stream_engine.feeds.messages import MessageDecoder
from stream_engine.kafka.client.batches import Batch
from stream_engine.kafka.client.reader import Reader, open_reader
from stream_engine.kafka.messages import EventSink, reject_events
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.blocks import block_frame
from stream_engine.kafka.storage.checkpoints import CheckpointStore, FleetChanges
from stream_engine.kafka.storage.formats import DECODER_CHECKPOINT
from stream_engine.kafka.storage.frames import Frame, stamp_frame, upgrade_frame
from stream_engine.kafka.storage.logs import log_batches
from stream_engine.kafka.units.context import POLL_S, UnitContext
from stream_engine.kafka.units.input_identity import InputIdentity
from stream_engine.kafka.units.reject_watch import LateLog, RejectWatch
from stream_engine.kafka.watermarks.fleet_clocks import FleetClocks
from stream_engine.kafka.watermarks.input_age import InputAge
from stream_engine.kafka.watermarks.lateness import MAX_WAIT_S

log = logging.getLogger(__name__)

MAX_RECORDS = 20_000
MAX_BLOCK_PINGS = 50_000
MAX_BLOCK_AGE_S = 2
"""A live feed's block goes out at once if it may close a tick. Any other fills to these limits."""
GATHER_S_PER_FLEET = 0.01
MAX_GATHER_S = 10
"""Each fleet in a commit has a fixed cost, so the more there are, the longer their pings gather."""
GATHER_PER_COMMIT = 4
"""They also gather for this many times as long as the last commit took, which spares a worker that
is short of CPU."""
MAX_RETRY_WAIT_S = 10
BLOCKED_S = 2
"""Another producer's transaction that stays open for this long keeps a partition from idling."""
LONG_BLOCKED_S = 60

_LAST_TIMESTAMP_MS = 253_402_300_799_000  # The end of the year 9999.
_LATE_CAUSE = (
    "They came too far behind the other pings there. Unless input.lateness_s is set, steady delays "
    f"are waited for, up to {MAX_WAIT_S} s."
)


@dataclass
class _Gathered:
    """Decoded, and not yet shown to the clocks."""

    pings: list[Pings] = field(default_factory=list)
    unread: list[Rejects] = field(default_factory=list)
    senders: list[Keys] = field(default_factory=list)
    """Of `unread`."""
    offsets: list[Ints] = field(default_factory=list)
    stamps_ms: list[Ints] = field(default_factory=list)
    """Of each record."""
    started_s: float = field(default_factory=time.monotonic)


@dataclass
class _Uncommitted:
    rejects: list[Rejects] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    received: int = 0
    skipped: int = 0
    started_s: float = field(default_factory=time.monotonic)


class DecodeUnit:
    def __init__(self, context: UnitContext, store: CheckpointStore, sink: EventSink) -> None:
        self._context, self._store, self._sink = context, store, sink
        settings, cursor = context.settings, store.cursor
        self._input = TopicPartition(settings[KafkaSettings].input_topic, context.unit.number)
        self._decoder = MessageDecoder(settings.input, self._input.topic)
        self._age = InputAge(settings, *cursor.get("age", ()))
        self._clocks = FleetClocks(settings, self._age, context.layout.lanes)
        self._gathered, self._uncommitted = _Gathered(), _Uncommitted()
        self._identity = InputIdentity(context, self._input, cursor.get("mark"))
        self._decoder.id_check.restore(cursor.get("ids", False))
        self._unblocked_s, self._commit_took_s = time.monotonic(), 0.0
        self._name = f"{self._input.topic}[{self._input.partition}]"
        self._watch = RejectWatch(self._decoder, self._name, settings)
        self._late_log = LateLog(self._input.topic, _LATE_CAUSE)

    async def run(self) -> None:
        context, (topic, partition) = self._context, self._input
        await context.thread.run(self._restore)
        if (offset := await self._first_offset()) is None:
            return
        # The broker gathers a live feed's trickle, since each batch has a fixed cost.
        async with open_reader(
            context.settings[KafkaSettings],
            topic,
            partition,
            offset,
            min_bytes=256 << 10,
            max_wait_ms=200,
        ) as reader:
            self._unblocked_s = time.monotonic()
            self._clocks.listen(self._unblocked_s)
            while not context.stopping:
                context.problem = await self._problem(reader)
                position, records = reader.position, await self._identity.fetch(reader)
                while some := await context.thread.run(list, islice(records, MAX_RECORDS)):
                    if not await self._decode_patiently(some):
                        return
                if reader.position > position or not reader.is_behind_transaction:
                    self._unblocked_s = time.monotonic()
                context.show(context.metrics.lag, reader.lag)
                if self._has_gathered():
                    is_at_end = reader.lag == 0
                    await context.thread.run(self._judge, reader.position, is_at_end)
                    await self._commit_if_due(reader)

    def _restore(self) -> None:
        for fleet, cursor in self._store.fleet_cursors.items():
            checkpoint = self._store.take_checkpoint(fleet)
            state = checkpoint and upgrade_frame(DECODER_CHECKPOINT, checkpoint).arrays
            self._clocks.restore(fleet, cursor, state)

    async def _first_offset(self) -> int | None:
        """None if the unit is stopped while the topic lacks its partition."""
        while not self._context.stopping:
            saved = self._clocks.offset if self._store.cursor else None
            offset = await self._identity.resume_at(saved)
            if offset is None or saved not in (None, offset):
                self._clocks.move(offset or 0, idle=offset is None)
                if self._clocks.has_news:
                    await self._commit()
            if offset is not None:
                return offset
            self._context.problem = None
            await asyncio.sleep(2 * POLL_S)
        return None

    async def _problem(self, reader: Reader) -> str | None:
        context = self._context
        if time.monotonic() - self._unblocked_s > min(
            LONG_BLOCKED_S, context.settings.input.idle_s
        ):
            problem = (
                f"{self._name} has an open transaction at offset {reader.position}. No tick closes "
                "until its producer commits or aborts it."
            )
            if context.problem != problem:
                log.warning("%s", problem)
            return problem
        if not self._watch.diagnosis:
            return None
        lanes = range(context.layout.lanes)
        tick_log_ends = await context.cluster.end_offsets(context.layout.ticks, lanes)
        return self._watch.problem(sum(tick_log_ends.values()))

    async def _decode_patiently(self, records: Sequence[Any]) -> bool:
        """Waits out an outage of the schema registry. False if the unit is stopped first."""
        wait_s, retry_s = POLL_S, 0.0
        while not self._context.stopping or not retry_s:
            if time.monotonic() >= retry_s:
                try:
                    await self._context.thread.run(self._decode, records)
                    return True
                except RegistryUnavailableError as error:
                    if not retry_s:
                        log.warning(
                            "Unit %s is paused, and will retry: %s", self._context.unit, error
                        )
                    self._context.problem = str(error)
                    retry_s, wait_s = time.monotonic() + wait_s, min(2 * wait_s, MAX_RETRY_WAIT_S)
            await asyncio.sleep(POLL_S)
        return False

    def _decode(self, records: Sequence[Any]) -> None:
        decoded, gathered = self._decoder.decode(records, self._input.partition), self._gathered
        offsets = np.fromiter(map(attrgetter("offset"), records), np.int64, len(records))
        stamps_ms = np.fromiter(map(attrgetter("timestamp"), records), np.int64, len(records))
        stamps_ms = stamps_ms.clip(-1, _LAST_TIMESTAMP_MS)
        # A ping that could not be read is its record key's, or else an object of its own.
        unread = (records[row] for row in np.searchsorted(offsets, decoded.rejects.offset))
        senders = [zlib.crc32(each.key) if each.key else each.offset for each in unread]
        gathered.pings.append(decoded.pings)
        gathered.unread.append(decoded.rejects)
        gathered.senders.append(np.array(senders, np.uint64))
        gathered.offsets.append(offsets)
        gathered.stamps_ms.append(stamps_ms)
        self._uncommitted.received += len(decoded.pings) + len(decoded.rejects)
        self._uncommitted.skipped += decoded.skipped
        self._identity.note(records[-1], int(stamps_ms.max()))
        self._age.note(int(stamps_ms.max()) / 1000, time.time())

    def _has_gathered(self) -> bool:
        settings, fleets = self._context.settings, self._clocks.active_fleets
        usual_s = min(GATHER_S_PER_FLEET * fleets, MAX_GATHER_S, settings.snapshot.interval_s / 4)
        sparing_s = GATHER_PER_COMMIT * self._commit_took_s if fleets > 1 else 0
        gather_s = min(max(usual_s, sparing_s), settings.input.idle_s / 4)
        return (
            self._context.stopping
            or self._uncommitted.received >= MAX_BLOCK_PINGS
            or time.monotonic() - self._gathered.started_s >= gather_s
        )

    def _judge(self, offset: int, is_at_end: bool) -> None:
        gathered, self._gathered, now_s = self._gathered, _Gathered(), time.monotonic()
        if gathered.pings:
            pings, unread = Pings.concat(gathered.pings), Rejects.concat(gathered.unread)
            offsets, stamps_ms = map(np.concatenate, (gathered.offsets, gathered.stamps_ms))
            arrival_us = stamps_ms[np.searchsorted(offsets, pings.offset)] * 1000
            reason = self._clocks.judge(pings, arrival_us, now_s)
            if len(rejects := Rejects.concat([unread, pings.judged(reason)])):
                self._clocks.count(rejects)
                times_s = dict(zip(offsets.tolist(), (stamps_ms // 1000).tolist(), strict=True))
                self._uncommitted.rejects.append(rejects)
                self._uncommitted.events += reject_events(rejects, self._input.topic, times_s)
            verdicts = Rejects(reason, pings.source, pings.offset, pings.attributes.get(FLEET))
            senders = np.concatenate([pings.key, *gathered.senders])
            self._watch.observe(Rejects.concat([verdicts, unread]), senders)
        idle_s = self._context.settings.input.idle_s
        is_blocked = not gathered.pings and now_s - self._unblocked_s >= min(BLOCKED_S, idle_s / 2)
        self._clocks.reach(offset, now_s, is_at_end=is_at_end, is_blocked=is_blocked)

    async def _commit_if_due(self, reader: Reader) -> None:
        clocks, is_live = self._clocks, (reader.lag or 0) < MAX_RECORDS
        if clocks.has_news and (
            self._context.stopping
            or clocks.idleness_has_changed
            or (is_live and clocks.may_close_a_tick)
            or self._uncommitted.received >= MAX_BLOCK_PINGS
            or time.monotonic() - self._uncommitted.started_s >= MAX_BLOCK_AGE_S
        ):
            await self._commit()

    async def _commit(self) -> None:
        context, uncommitted, changes = self._context, self._uncommitted, FleetChanges()
        sequence, started_s = self._store.cursor.get("sequence", 0), time.monotonic()
        blocks = await context.thread.run(self._take_blocks, sequence, changes)
        await self._store.commit(
            chain(blocks, self._sink.batches(uncommitted.events)),
            {
                "sequence": sequence + 1,
                "mark": self._identity.save(),
                "ids": self._decoder.id_check.save(),
                "age": self._age.save(),
            },
            changes,
            # The partition may be gone.
            {self._input: self._clocks.offset} if self._clocks.offset else None,
        )
        self._commit_took_s = time.monotonic() - started_s
        self._uncommitted, rejects = _Uncommitted(), Rejects.concat(uncommitted.rejects)
        self._late_log.observe(rejects)
        context.metrics.received.inc(uncommitted.received)
        context.metrics.skipped.inc(uncommitted.skipped)
        context.metrics.count_rejects(rejects)
        context.metrics.count_events(uncommitted.events)
        if (watermark_us := self._clocks.newest_watermark_us) != NO_TIME:
            context.show(context.metrics.watermark, watermark_us / US_PER_S)

    def _take_blocks(self, sequence: int, changes: FleetChanges) -> Iterator[Batch]:
        layout = self._context.layout
        frames: dict[int, list[tuple[str, int, Frame]]] = defaultdict(list)
        for fleet in self._clocks.forget():
            changes.cursors[fleet] = changes.checkpoints[fleet] = None
        for fleet, block, rejected, cursor, state in self._clocks.take_news():
            frame = block_frame(block, rejected, self._age.newest_s)
            for lane in [layout.lane_of(fleet)] if fleet else range(layout.lanes):
                frames[lane].append((fleet, sequence, frame))
            changes.cursors[fleet] = cursor
            changes.checkpoints[fleet] = stamp_frame(DECODER_CHECKPOINT, Frame({}, state))
        return chain.from_iterable(
            log_batches(layout.blocks, layout.blocks_of(self._input.partition, lane), own)
            for lane, own in frames.items()
        )
