"""A decoder: one input partition, to blocks of columns with the partition's progress."""

import asyncio
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from operator import attrgetter
from typing import Any

import numpy as np
from aiokafka import TopicPartition

from stream_engine.broker.reader import Reader, open_reader
from stream_engine.feeds.formats.registry import RegistryUnavailableError
from stream_engine.feeds.messages import MessageDecoder
from stream_engine.model.events import Event
from stream_engine.model.pings import Pings
from stream_engine.model.rejects import Rejects
from stream_engine.model.state import nest
from stream_engine.model.times import US_PER_S
from stream_engine.service.frames import Frame
from stream_engine.service.ledger import Ledger
from stream_engine.service.logs import log_batches
from stream_engine.service.messages import Outlet, count_by_label, reject_events
from stream_engine.service.post import POLL_S, Post
from stream_engine.service.reject_watch import RejectWatch
from stream_engine.snapshots.clock import NO_TIME, Judged, PartitionClock
from stream_engine.snapshots.merger import Progress

log = logging.getLogger(__name__)

MAX_RECORDS = 20_000
MAX_BLOCK_PINGS = 50_000
MAX_BLOCK_AGE_S = 2
"""A live feed's block goes out at once if it may close a tick. Any other fills to these limits."""
MAX_RETRY_WAIT_S = 10

_LAST_TIMESTAMP_MS = 253_402_300_799_000  # The end of the year 9999.


@dataclass
class _Block:
    parts: list[Judged] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    received: int = 0
    skipped: int = 0
    started_s: float = field(default_factory=time.monotonic)


class DecodeUnit:
    def __init__(self, post: Post, ledger: Ledger, outlet: Outlet) -> None:
        self._post, self._ledger, self._outlet = post, ledger, outlet
        self._input = TopicPartition(post.settings.kafka.input_topic, post.unit.number)
        self._decoder = MessageDecoder(post.settings.input)
        self._clock = PartitionClock(post.settings)
        self._block = _Block()
        self._committed = Progress(*ledger.cursor.get("progress", ()))
        self._idle = self._committed.idle
        self._watch = RejectWatch(self._decoder, f"{self._input.topic}[{self._input.partition}]")

    async def run(self, checkpoint: Frame | None) -> None:
        post, kafka, (topic, partition) = self._post, self._post.settings.kafka, self._input
        if checkpoint:
            self._clock.restore(checkpoint.arrays)
        offset = await self._first_offset()
        # The broker gathers a live feed's trickle, since each batch has a fixed cost.
        async with open_reader(
            kafka, topic, partition, offset, min_bytes=256 << 10, max_wait_ms=200
        ) as reader:
            heard_s = time.monotonic()
            while not post.stopping:
                post.problem = self._watch.diagnosis
                records = await reader.fetch(min(POLL_S, post.settings.input.idle_s))
                fresh_pings = self._clock.fresh_pings
                while some := await post.thread.run(list, islice(records, MAX_RECORDS)):
                    if not await self._decode_patiently(some):
                        return
                if self._clock.fresh_pings > fresh_pings:
                    self._idle, heard_s = False, time.monotonic()
                is_quiet = time.monotonic() - heard_s >= post.settings.input.idle_s
                if is_quiet and reader.lag == 0 and not self._idle:
                    self._idle = True
                    await post.thread.run(self._clock.settle)
                await self._commit_if_due(reader)

    async def _first_offset(self) -> int:
        kept = await self._post.cluster.offset_range(*self._input)
        offset = self._committed.offset
        if self._ledger.cursor:
            if kept.start <= offset <= kept.stop:
                return offset
            cause = "retention has removed it" if offset < kept.start else "the topic was recreated"
            self._post.accept_loss(
                f"Its saved offset {offset} is no longer in partition {self._input.partition} of "
                f"{self._input.topic}, which holds {kept.start} to {kept.stop}: {cause}",
                "go on from the oldest record that is left",
            )
        return kept.start

    async def _decode_patiently(self, records: Sequence[Any]) -> bool:
        """Waits out an outage of the schema registry. False if the unit is stopped first."""
        wait_s, retry_s = POLL_S, 0.0
        while not self._post.stopping or not retry_s:
            if time.monotonic() >= retry_s:
                try:
                    await self._post.thread.run(self._decode, records)
                    return True
                except RegistryUnavailableError as error:
                    if not retry_s:
                        log.warning("Unit %s is paused, and will retry: %s", self._post.unit, error)
                    self._post.problem = str(error)
                    retry_s, wait_s = time.monotonic() + wait_s, min(2 * wait_s, MAX_RETRY_WAIT_S)
            await asyncio.sleep(POLL_S)
        return False

    def _decode(self, records: Sequence[Any]) -> None:
        decoded = self._decoder.decode(records, self._input.partition)
        offsets = np.fromiter(map(attrgetter("offset"), records), np.int64, len(records))
        stamps_ms = np.fromiter(map(attrgetter("timestamp"), records), np.int64, len(records))
        stamps_ms = stamps_ms.clip(-1, _LAST_TIMESTAMP_MS)
        arrival_us = stamps_ms[np.searchsorted(offsets, decoded.pings.offset)] * 1000
        judged = self._clock.judge(decoded.pings, arrival_us)
        rejects = Rejects.concat([decoded.rejects, judged.rejects])
        self._block.parts.append(judged._replace(rejects=rejects))
        self._block.received += len(judged.pings) + len(rejects)
        self._block.skipped += decoded.skipped
        if len(rejects):
            times_s = dict(zip(offsets.tolist(), (stamps_ms // 1000).tolist(), strict=True))
            self._block.events += reject_events(rejects, self._input.topic, times_s)
        self._watch.observe(len(judged.pings), rejects)

    async def _commit_if_due(self, reader: Reader) -> None:
        clock, post, committed = self._clock, self._post, self._committed
        progress = Progress(
            reader.position, clock.first_time_us, clock.time_us, clock.watermark_us, self._idle
        )
        post.show(post.metrics.lag, reader.lag)
        is_live = (reader.lag or 0) < MAX_RECORDS
        if progress != committed and (
            post.stopping
            or progress.idle != committed.idle
            or (is_live and self._ticks_passed(progress) > self._ticks_passed(committed))
            or self._block.received >= MAX_BLOCK_PINGS
            or time.monotonic() - self._block.started_s >= MAX_BLOCK_AGE_S
        ):
            await self._commit(progress)

    def _ticks_passed(self, progress: Progress) -> float:
        snapshot = self._post.settings.snapshot
        return (
            (progress.watermark_us - 1) / US_PER_S - snapshot.lookahead_s
        ) // snapshot.interval_s

    async def _commit(self, progress: Progress) -> None:
        post, block = self._post, self._block
        sequence = self._ledger.cursor.get("sequence", 0)
        pings = Pings.concat([part.pings for part in block.parts])
        early = np.concatenate([np.empty(0, np.bool_), *(part.early for part in block.parts)])
        rejects = Rejects.concat([part.rejects for part in block.parts])
        header = {"progress": list(progress), "rejected": count_by_label(rejects)}
        frame = Frame(header, nest("pings", pings.save()) | {"early": early})
        await self._ledger.commit(
            chain(
                log_batches(post.layout.blocks, self._input.partition, [(sequence, frame)]),
                self._outlet.batches(block.events),
            ),
            {"progress": list(progress), "sequence": sequence + 1},
            Frame({}, self._clock.save()),
            {self._input: progress.offset},
        )
        self._block, self._committed = _Block(), progress
        post.metrics.received.inc(block.received)
        post.metrics.skipped.inc(block.skipped)
        post.metrics.count_rejects(rejects)
        post.metrics.count_events(block.events)
        if progress.clock_us != NO_TIME:
            post.show(post.metrics.watermark, progress.watermark_us / US_PER_S)
