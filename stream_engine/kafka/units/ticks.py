"""The ticks unit: merges the decoders' blocks, and writes the tick log.

The order in which blocks meet is not repeatable, so nothing here is ever replayed: each commit
holds the unit's whole state, which is about the size of one tick.
"""

import asyncio
import contextlib
import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from stream_engine.actions.register import ActionRegister
from stream_engine.core.events import Event
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Rejects
from stream_engine.core.state import section
from stream_engine.core.tick import Tick
from stream_engine.core.times import NO_TIME, US_PER_S, iso_time
from stream_engine.kafka.messages import EventSink, reject_events
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.action_log import ActionLog
from stream_engine.kafka.storage.checkpoints import CheckpointStore
from stream_engine.kafka.storage.formats import BLOCK, TICKS_CHECKPOINT
from stream_engine.kafka.storage.frames import Frame, stamp_frame, unpack_frame, upgrade_frame
from stream_engine.kafka.storage.logs import Entry, LogPosition, LogReader, log_batches, open_log
from stream_engine.kafka.storage.tick_log import Phase, empty_tick, history_ticks, tick_frame
from stream_engine.kafka.units.context import COMMIT_WORK_S, POLL_S, UnitContext
from stream_engine.kafka.units.health_watch import HealthWatch
from stream_engine.kafka.units.pulses import Pulses
from stream_engine.kafka.units.reject_watch import LateLog
from stream_engine.kafka.units.stall_watch import StallWatch
from stream_engine.kafka.watermarks.merger import Block, Merger, Progress

log = logging.getLogger(__name__)

HOUSEKEEPING_S = 5
"""While no tick closes: how often to look for new partitions, and to publish rejects."""
_LATE_CAUSE = "Their ticks had closed. A device's clock may be wrong, or a supplier was silent."


@dataclass
class _Output:
    frames: list[tuple[int, Frame]] = field(default_factory=list)
    rejects: list[Rejects] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    tick_seconds: list[float] = field(default_factory=list)


class TicksUnit:
    def __init__(self, context: UnitContext, store: CheckpointStore, sink: EventSink) -> None:
        self._context, self._store, self._sink = context, store, sink
        cursor = store.cursor
        partitions = list(map(Progress.restore, cursor.get("partitions", ())))
        self._merger = Merger(context.settings, partitions)
        self._stall_watch = StallWatch(context, self._merger)
        self._late_log = LateLog(context.settings[KafkaSettings].input_topic, _LATE_CAUSE)
        self._health_watch = HealthWatch(context)
        self._action_log = ActionLog(context.layout, context.cluster)
        self._actions = ActionRegister()
        self._pulses = Pulses(context.layout)
        self._input_partitions = 0
        self._sequence: int = cursor.get("sequence", 0)
        self._last_tick_s: int | None = cursor.get("last_tick_s")
        self._is_live: bool = cursor.get("is_live", False)
        self._woke_s: float = cursor.get("woke_s", 0)
        self._rejected = Counter[str](cursor.get("rejected", {}))
        self._logs: list[LogReader] = []
        self._peeks: dict[int, asyncio.Task[Entry | None]] = {}
        self._output = _Output()
        self._counted = Counter[str]()
        self._counted_limits = Counter[str]()
        self._is_silent = False
        self._has_told_start = False
        self._exits = contextlib.AsyncExitStack()

    async def run(self, checkpoint: Frame | None) -> None:
        context, merger = self._context, self._merger
        self._actions = await self._action_log.read()
        if checkpoint:
            await context.thread.run(
                merger.restore, upgrade_frame(TICKS_CHECKPOINT, checkpoint).arrays
            )
            checkpoint.arrays.clear()  # The caller's reference lasts as long as the unit.
        elif self._is_live:  # State was lost, and only an empty tick may come before a gap.
            self._write_empty_tick(Phase.LIVE)
        if self._is_live and context.history:
            log.info("The history files are not used, because this pipeline has begun.")
        self._counted = self._outcomes()
        async with self._exits:
            self._exits.callback(lambda: [peek.cancel() for peek in self._peeks.values()])
            await self._open_new_partitions()
            self._report()
            await self._exits.enter_async_context(self._pulses.reporting())
            context.problem, tidied_s = None, time.monotonic()
            while not context.stopping:
                if merger.can_close or merger.is_silent != self._is_silent:
                    await self._close_ticks()
                elif time.monotonic() - tidied_s > HOUSEKEEPING_S:
                    await self._open_new_partitions()
                    self._collect_rejects()
                    if self._output.events:
                        await self._commit()
                    tidied_s = time.monotonic()
                else:
                    await self._receive(merger.wanted())
                self._report()

    async def _open_new_partitions(self) -> None:
        context = self._context
        self._input_partitions = await context.cluster.partition_count(
            context.settings[KafkaSettings].input_topic
        )
        # A topic that was made anew may have fewer. The decoders of the others then stay idle.
        count = len(self._logs) or await context.cluster.partition_count(context.layout.blocks)
        count = max(count, self._input_partitions)
        if count > len(self._logs):
            await context.layout.grow(context.cluster, count)
            self._merger.grow(count)
            places = dict(enumerate(self._store.cursor.get("places", ())))
            for number in range(len(self._logs), count):
                opening = open_log(
                    context, context.layout.blocks, number, LogPosition(*places.get(number, ()))
                )
                self._logs.append(await self._exits.enter_async_context(opening))

    async def _receive(self, partitions: list[int]) -> None:
        """Wait a little for blocks of those partitions, and take one from each that has any."""
        for number in partitions:
            if number not in self._peeks:
                self._peeks[number] = asyncio.create_task(self._logs[number].peek(POLL_S))
        peeks = [self._peeks[number] for number in partitions]
        await asyncio.wait(peeks, return_when=asyncio.FIRST_COMPLETED)
        for number, peek in zip(partitions, peeks, strict=True):
            if peek.done() and self._peeks.pop(number).result():
                was_silent = self._merger.is_silent
                await self._context.thread.run(self._add_block, number, self._logs[number].take())
                if was_silent and not self._merger.is_silent:
                    self._woke_s = time.time()
        self._judge_idleness()
        await self._stall_watch.check()

    def _judge_idleness(self) -> None:
        """A silent feed wakes one partition at a time. The others get `idle_s` to follow."""
        awake_s = time.time() - self._woke_s
        self._merger.trusts_idleness = abs(awake_s) >= self._context.settings.input.idle_s

    def _add_block(self, partition: int, entry: Entry) -> None:
        header, arrays = upgrade_frame(BLOCK, unpack_frame(entry.chunks))
        pings, progress = Pings.restore(section(arrays, "pings")), header["progress"]
        block = Block(pings, arrays["early"], arrays["arrival_us"], Progress.restore(progress))
        self._merger.add(partition, block)
        self._rejected.update(header["rejected"])

    async def _confirm_idleness(self) -> None:
        """A block that says "idle" may be old news. Catch up with what the input holds now, even
        behind an open transaction."""
        context, merger = self._context, self._merger
        idle = [n for n in range(self._input_partitions) if merger.partitions[n].idle]
        ends = await context.cluster.end_offsets(
            context.settings[KafkaSettings].input_topic, idle, committed=False
        )

        def is_behind(number: int) -> bool:
            return merger.partitions[number].idle and merger.reported[number].offset < ends[number]

        while not context.stopping and (behind := list(filter(is_behind, idle))):
            await self._receive(behind)

    async def _close_ticks(self) -> None:
        context, merger = self._context, self._merger
        await self._open_new_partitions()
        await self._confirm_idleness()
        if context.stopping:
            return
        self._judge_idleness()
        if merger.can_close:
            if not self._is_live:
                await self._write_history()
            written = self._sequence
            await self._write(merger.close(), Phase.LIVE)
            if self._sequence > written:
                self._stall_watch.note_progress()
        if merger.is_silent and not self._is_silent:
            await self._commit()  # A successor must know of the silence, to see the feed wake.
            log.info("The feed is silent: every partition of the input is read and quiet.")
        self._is_silent = merger.is_silent

    async def _write_history(self) -> None:
        """It waits until now so as to stop where the live feed starts."""
        context = self._context
        if context.history:
            start_us = self._merger.start_us()
            context.problem = "warming up from the history files"
            await self._write(
                history_ticks(context.history, context.settings, start_us), Phase.HISTORY
            )
            if context.stopping:
                return
            context.problem, start = None, iso_time(start_us // US_PER_S)
            level = logging.INFO if self._sequence else logging.WARNING
            log.log(level, "The history has %d ticks before the feed's %s.", self._sequence, start)
        self._write_empty_tick(Phase.HISTORY_END)
        self._is_live = True

    async def _write(self, ticks: Iterable[Tick], phase: Phase) -> None:
        unwritten, has_more = iter(ticks), True
        while has_more and not self._context.stopping:
            self._actions = await self._action_log.read()
            has_more = await self._context.thread.run(self._take_ticks, unwritten, phase)
            await self._commit()

    def _take_ticks(self, ticks: Iterator[Tick], phase: Phase) -> bool:
        """As many as make one transaction. True if there may be more."""
        started_s = last_s = time.monotonic()
        for tick in ticks:
            if self._last_tick_s is None or tick.time_s > self._last_tick_s:
                self._append(tick, phase)
            self._collect_rejects()
            self._output.tick_seconds.append(time.monotonic() - last_s)
            if (last_s := time.monotonic()) - started_s > COMMIT_WORK_S:
                return True
        return False

    def _write_empty_tick(self, phase: Phase) -> None:
        if self._last_tick_s is not None:
            time_s = self._last_tick_s + self._context.settings.snapshot.interval_s
            self._append(empty_tick(time_s), phase)

    def _append(self, tick: Tick, phase: Phase) -> None:
        if phase == Phase.LIVE and not self._has_told_start:
            log.info("Closing ticks, from %s.", iso_time(tick.time_s))
            self._has_told_start = True
        tick = replace(tick, drawn_zones=self._actions.drawn_zones(""))
        self._output.frames.append((self._sequence, tick_frame(tick, phase, self._rejected)))
        self._rejected = Counter()
        self._sequence += 1
        self._last_tick_s = tick.time_s
        self._context.show(self._context.metrics.objects, len(tick.snapshot))

    def _collect_rejects(self) -> None:
        if len(rejects := self._merger.take_rejects()):
            topic = self._context.settings[KafkaSettings].input_topic
            self._output.rejects.append(rejects)
            self._rejected.update(rejects.counts_by_label())
            self._output.events += reject_events(rejects, topic, self._last_tick_s or 0)

    async def _commit(self) -> None:
        self._collect_rejects()
        context, output = self._context, self._output
        cursor = {
            "partitions": [progress.save() for progress in self._merger.reported],
            "places": [list(reader.place) for reader in self._logs],
            "sequence": self._sequence,
            "last_tick_s": self._last_tick_s,
            "is_live": self._is_live,
            "woke_s": self._woke_s,
            "rejected": dict(self._rejected),
        }
        ticks = log_batches(context.layout.ticks, 0, output.frames)
        outputs = chain(ticks, self._sink.batches(output.events))
        state = await context.thread.run(self._merger.save)
        await self._store.commit(outputs, cursor, stamp_frame(TICKS_CHECKPOINT, Frame({}, state)))
        self._output = _Output()
        outcomes, limits = self._outcomes(), self._merger.limits_hit
        for outcome, count in (outcomes - self._counted).items():
            context.metrics.pings.labels(outcome).inc(count)
        context.count_limits(limits, self._counted_limits)
        self._counted, self._counted_limits = outcomes, limits
        rejects = Rejects.concat(output.rejects)
        self._late_log.observe(rejects)
        self._health_watch.observe(self._merger.builder.monitor.take_recent())
        context.metrics.count_rejects(rejects)
        context.metrics.count_events(output.events)
        for seconds in output.tick_seconds:
            context.metrics.tick_seconds.labels("ticks").observe(seconds)
        self._report()

    def _outcomes(self) -> Counter[str]:
        builder = self._merger.builder
        return Counter(accepted=builder.accepted, duplicate=builder.duplicates)

    def _report(self) -> None:
        context, merger, metrics = self._context, self._merger, self._context.metrics
        self._pulses.note("", merger.partitions)
        context.show(metrics.waiting, merger.waiting)
        context.show(metrics.lag, sum(reader.lag for reader in self._logs))
        context.show(metrics.last_tick, self._last_tick_s)
        context.show(metrics.silent, self._is_silent)
        if merger.watermark_us != NO_TIME:
            context.show(metrics.watermark, merger.watermark_us / US_PER_S)
