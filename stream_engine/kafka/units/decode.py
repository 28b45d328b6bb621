"""A decoder: one input partition, to blocks of columns with the partition's progress."""

import asyncio
import logging
import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import attrgetter
from typing import Any

import numpy as np
from aiokafka import TopicPartition

from stream_engine.core.arrays import Bools, Ints
from stream_engine.core.events import Event
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Rejects
from stream_engine.core.state import nest
from stream_engine.core.times import NO_TIME, US_PER_S
from stream_engine.feeds.formats.registry import RegistryUnavailableError
from stream_engine.feeds.messages import MessageDecoder
from stream_engine.kafka.client.reader import Reader, open_reader
from stream_engine.kafka.messages import EventSink, reject_events
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.checkpoints import CheckpointStore
from stream_engine.kafka.storage.formats import BLOCK, DECODER_CHECKPOINT
from stream_engine.kafka.storage.frames import Frame, stamp_frame, upgrade_frame
from stream_engine.kafka.storage.logs import log_batches
from stream_engine.kafka.units.context import POLL_S, UnitContext
from stream_engine.kafka.units.input_identity import InputIdentity
from stream_engine.kafka.units.reject_watch import LateLog, RejectWatch
from stream_engine.kafka.watermarks.clock import PartitionClock
from stream_engine.kafka.watermarks.lateness import MAX_WAIT_S
from stream_engine.kafka.watermarks.merger import Progress

log = logging.getLogger(__name__)

MAX_RECORDS = 20_000
MAX_BLOCK_PINGS = 50_000
MAX_BLOCK_AGE_S = 2
"""A live feed's block goes out at once if it may close a tick. Any other fills to these limits."""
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
class _Block:
    pings: list[Pings] = field(default_factory=list)
    early: list[Bools] = field(default_factory=lambda: [np.empty(0, np.bool_)])
    arrival_us: list[Ints] = field(default_factory=lambda: [np.empty(0, np.int64)])
    rejects: list[Rejects] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    received: int = 0
    skipped: int = 0
    started_s: float = field(default_factory=time.monotonic)


class DecodeUnit:
    def __init__(self, context: UnitContext, store: CheckpointStore, sink: EventSink) -> None:
        self._context, self._store, self._sink = context, store, sink
        self._input = TopicPartition(
            context.settings[KafkaSettings].input_topic, context.unit.number
        )
        self._decoder = MessageDecoder(context.settings.input, self._input.topic)
        self._clock = PartitionClock(context.settings)
        self._block = _Block()
        cursor = store.cursor
        self._committed = Progress.restore(cursor["progress"]) if cursor else Progress()
        self._identity = InputIdentity(context, self._input, cursor.get("mark"))
        self._decoder.id_check.restore(cursor.get("ids", False))
        self._idle = self._committed.idle
        self._heard_s = self._unblocked_s = time.monotonic()
        self._name = f"{self._input.topic}[{self._input.partition}]"
        self._watch = RejectWatch(self._decoder, self._name, context.settings.snapshot.interval_s)
        self._late_log = LateLog(self._input.topic, _LATE_CAUSE)

    async def run(self, checkpoint: Frame | None) -> None:
        context, (topic, partition) = self._context, self._input
        if checkpoint:
            self._clock.restore(upgrade_frame(DECODER_CHECKPOINT, checkpoint).arrays)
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
            self._heard_s = self._unblocked_s = time.monotonic()
            while not context.stopping:
                context.problem = await self._problem(reader)
                position, fresh_pings = reader.position, self._clock.fresh_pings
                records = await self._identity.fetch(reader)
                while some := await context.thread.run(list, islice(records, MAX_RECORDS)):
                    if not await self._decode_patiently(some):
                        return
                if reader.position > position or not reader.is_behind_transaction:
                    self._unblocked_s = time.monotonic()
                await self._judge_idleness(reader, self._clock.fresh_pings > fresh_pings)
                await self._commit_if_due(reader)

    async def _first_offset(self) -> int | None:
        """None if the unit is stopped while the topic lacks its partition."""
        while not self._context.stopping:
            saved = self._committed.offset if self._store.cursor else None
            offset = await self._identity.resume_at(saved)
            if offset is not None:
                if saved is not None and offset != saved:
                    await self._commit(self._committed._replace(offset=offset, idle=False))
                    self._idle = False
                return offset
            if self._committed != (gone := self._committed._replace(offset=0, idle=True)):
                await self._commit(gone)
            self._context.problem, self._idle = None, True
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
        tick_log_ends = await context.cluster.end_offsets(context.layout.ticks, [0])
        return self._watch.problem(tick_log_ends[0])

    async def _judge_idleness(self, reader: Reader, has_fresh_pings: bool) -> None:
        now_s, idle_s = time.monotonic(), self._context.settings.input.idle_s
        if has_fresh_pings:
            self._idle, self._heard_s = False, now_s
        if now_s - self._unblocked_s >= min(BLOCKED_S, idle_s / 2):
            self._idle = False
        elif now_s - self._heard_s >= idle_s and reader.lag == 0 and not self._idle:
            self._idle = True
            await self._context.thread.run(self._clock.settle)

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
        decoded = self._decoder.decode(records, self._input.partition)
        offsets = np.fromiter(map(attrgetter("offset"), records), np.int64, len(records))
        stamps_ms = np.fromiter(map(attrgetter("timestamp"), records), np.int64, len(records))
        stamps_ms = stamps_ms.clip(-1, _LAST_TIMESTAMP_MS)
        arrival_us = stamps_ms[np.searchsorted(offsets, decoded.pings.offset)] * 1000
        pings, block = decoded.pings, self._block
        reason, early = self._clock.judge(pings, arrival_us)
        verdicts, is_good = Rejects(reason, pings.source, pings.offset), reason == 0
        rejects = Rejects.concat([decoded.rejects, verdicts[~is_good]])
        block.pings.append(pings if is_good.all() else pings[is_good])
        block.early.append(early[is_good])
        block.arrival_us.append(arrival_us[is_good])
        block.rejects.append(rejects)
        block.received += len(pings) + len(decoded.rejects)
        block.skipped += decoded.skipped
        if len(rejects):
            times_s = dict(zip(offsets.tolist(), (stamps_ms // 1000).tolist(), strict=True))
            block.events += reject_events(rejects, self._input.topic, times_s)
        self._identity.note(records[-1], int(stamps_ms.max()))
        # A ping that could not be read is its record key's, or else an object of its own.
        unread = (records[row] for row in np.searchsorted(offsets, decoded.rejects.offset))
        senders = np.array(
            [zlib.crc32(each.key) if each.key else each.offset for each in unread], np.uint64
        )
        self._watch.observe(
            Rejects.concat([verdicts, decoded.rejects]), np.append(pings.key, senders)
        )

    async def _commit_if_due(self, reader: Reader) -> None:
        clock, context, committed = self._clock, self._context, self._committed
        progress = Progress(
            reader.position,
            clock.first_time_us,
            clock.time_us,
            clock.lateness.watermark_us,
            idle=self._idle,
            at_end=reader.position > 0 and reader.lag == 0,
            votes=clock.votes(),
        )
        context.show(context.metrics.lag, reader.lag)
        is_live = (reader.lag or 0) < MAX_RECORDS
        if progress != committed and (
            context.stopping
            or progress.idle != committed.idle
            or (is_live and self._ticks_passed(progress) > self._ticks_passed(committed))
            or self._block.received >= MAX_BLOCK_PINGS
            or time.monotonic() - self._block.started_s >= MAX_BLOCK_AGE_S
        ):
            await self._commit(progress)

    def _ticks_passed(self, progress: Progress) -> float:
        snapshot = self._context.settings.snapshot
        return (
            (progress.watermark_us - 1) / US_PER_S - snapshot.lookahead_s
        ) // snapshot.interval_s

    async def _commit(self, progress: Progress) -> None:
        context, block = self._context, self._block
        sequence = self._store.cursor.get("sequence", 0)
        rejects = Rejects.concat(block.rejects)
        header = {"progress": progress.save(), "rejected": rejects.counts_by_label()}
        arrays = nest("pings", Pings.concat(block.pings).save())
        arrays["early"] = np.concatenate(block.early)
        arrays["arrival_us"] = np.concatenate(block.arrival_us)
        frame = stamp_frame(BLOCK, Frame(header, arrays))
        await self._store.commit(
            chain(
                log_batches(context.layout.blocks, self._input.partition, [(sequence, frame)]),
                self._sink.batches(block.events),
            ),
            {
                "progress": progress.save(),
                "sequence": sequence + 1,
                "mark": self._identity.save(),
                "ids": self._decoder.id_check.save(),
            },
            stamp_frame(DECODER_CHECKPOINT, Frame({}, self._clock.save())),
            # The partition may be gone.
            {self._input: progress.offset} if progress.offset else None,
        )
        self._block, self._committed = _Block(), progress
        self._late_log.observe(rejects)
        context.metrics.received.inc(block.received)
        context.metrics.skipped.inc(block.skipped)
        context.metrics.count_rejects(rejects)
        context.metrics.count_events(block.events)
        if progress.clock_us != NO_TIME:
            context.show(context.metrics.watermark, progress.watermark_us / US_PER_S)
