"""A lane's ticks unit: merges the decoders' blocks fleet by fleet, and writes the tick log.

Fleets take turns, so that one's backlog holds up no other. With `input.fleet`, the fleet "" has no
pings: it takes the blocks that say how far each partition has been read, and those of the fleets
for which the lane has no room.
"""

import contextlib
import logging
import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from stream_engine.actions.register import ActionRegister
from stream_engine.core.events import Event
from stream_engine.core.fleets import MAX_FLEETS
from stream_engine.kafka.messages import EventSink, reject_events
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.action_log import ActionLog
from stream_engine.kafka.storage.checkpoints import CheckpointStore, FleetChanges
from stream_engine.kafka.storage.frames import Frame
from stream_engine.kafka.storage.logs import Entry, Inputs, LogPosition, Span, log_batches
from stream_engine.kafka.storage.tick_log import tick_frame
from stream_engine.kafka.units.context import COMMIT_WORK_S, UnitContext
from stream_engine.kafka.units.fleet_ticks import FleetTicks, Lane, Output
from stream_engine.kafka.units.lane_watch import LaneWatch
from stream_engine.kafka.units.pulses import Pulses
from stream_engine.kafka.units.turns import Turns
from stream_engine.kafka.watermarks.input_age import InputAge
from stream_engine.kafka.watermarks.input_ends import InputEnds

log = logging.getLogger(__name__)

HOUSEKEEPING_S = 5
"""While no tick closes: how often to look for new partitions, and to publish rejects."""
MAX_UNSAVED_S = 300
"""It bounds the blocks that a successor has to read again."""
TURN_S = 0.02
BACKLOG_RECORDS = 20_000
MAX_HELD_ROWS = 1_000_000
"""Every commit saves the whole state. So while each partition has a backlog, ticks are held until
they have this many rows, or until the next housekeeping."""


class TicksUnit:
    def __init__(self, context: UnitContext, store: CheckpointStore, sink: EventSink) -> None:
        self._context, self._store, self._sink = context, store, sink
        self._inputs, settings = Inputs(context, self._route), context.settings
        ends = InputEnds(lambda number: self._fleets[""].merger.reported[number].offset)
        age = InputAge(settings, *store.cursor.get("age", ()))
        self._lane = Lane(settings, self._inputs.logs, ends, age, context.history)
        self._fleets: dict[str, FleetTicks] = {}
        self._has_fleets = bool(settings.input.fleet)
        self._turns = Turns()
        self._watch = LaneWatch(context, self._fleets, self._inputs.logs)
        self._pulses = Pulses(context.layout, context.unit.lane)
        self._action_log = ActionLog(context.layout, context.cluster)
        self._actions = ActionRegister()
        self._tidied_s = self._marked_s = time.monotonic()

    async def run(self) -> None:
        context = self._context
        await context.thread.run(self._restore)
        if self._fleets[""].is_live and context.history:
            log.info("The history files are not used, because this pipeline has begun.")
        async with contextlib.aclosing(self._inputs):
            await self._look_at_input()
            self._turns.add(self._named_among(self._fleets))
            self._report(self._fleets)
            async with self._pulses.reporting():
                context.problem = None
                while not context.stopping:
                    await self._go_round()
            await self._commit(f for f in self._fleets.values() if f.unsaved or f.must_save)

    def _restore(self) -> None:
        for name in {"", *self._store.fleet_cursors}:
            cursor = self._store.fleet_cursors.get(name, {})
            self._fleets[name] = fleet = FleetTicks(name, self._lane, cursor)
            fleet.restore(self._store.take_checkpoint(name))
            self._watch.adopt(fleet)

    async def _go_round(self) -> None:
        fleets, looked_s = self._fleets, self._lane.ends.looked_s
        is_asked = any((each.asked_s or looked_s) > looked_s for each in fleets.values())
        self._turns.add(
            self._named_among(await self._inputs.read(waits=not (self._turns or is_asked)))
        )
        is_tidying = time.monotonic() - self._tidied_s > HOUSEKEEPING_S
        if is_asked or is_tidying:
            await self._look_at_input()
        served = await self._context.thread.run(self._work, is_tidying)
        gone = [each for each in fleets.values() if each.has_gone] if is_tidying else []
        if is_tidying or not self._may_hold_ticks():
            await self._commit((each for each in fleets.values() if each.must_save), gone)
        self._report(served & fleets.keys())
        await self._watch.check(self._named_among(fleets))

    def _may_hold_ticks(self) -> bool:
        """Not with fleets, where the backlog may be another fleet's."""
        fleet, ends = self._fleets[""], self._lane.ends
        unread = (ends.unread(n) for n, each in enumerate(fleet.merger.reported) if not each.idle)
        if self._has_fleets or min(unread, default=0) <= BACKLOG_RECORDS:
            return False
        held = (tick for _, tick, _, _ in fleet.output.ticks)
        return sum(len(tick.snapshot) + len(tick.pings) for tick in held) < MAX_HELD_ROWS

    def _named_among(self, names: Iterable[str]) -> list[str]:
        """Those that have pings."""
        return [name for name in names if name or not self._has_fleets]

    def _route(self, partition: int, entry: Entry) -> str | None:
        """A fleet's blocks before its saved place have been taken, and so have an unknown fleet's
        before the place of the fleet "", which every commit saves."""
        fleet = self._fleets.get(entry.fleet)
        if entry.offset < (fleet or self._fleets[""]).places[partition].offset:
            return None
        if not fleet and len(self._fleets) <= MAX_FLEETS:
            taken = zip(self._inputs.logs, self._fleets[""].places, strict=True)
            self._fleets[entry.fleet] = fleet = FleetTicks(entry.fleet, self._lane, {})
            fleet.places = [LogPosition(max(blocks.end, place.offset)) for blocks, place in taken]
            fleet.places[partition] = LogPosition(entry.offset)
            fleet.grow(len(fleet.places))
            self._watch.adopt(fleet, is_new=True)
        return fleet.name if fleet else ""

    async def _look_at_input(self) -> None:
        """For new partitions, for its ends even behind an open transaction, and for drawn zones."""
        context, layout, logs = self._context, self._context.layout, self._inputs.logs
        started_s, topic = time.monotonic(), context.settings[KafkaSettings].input_topic
        inputs = await context.cluster.partition_count(topic)
        # A topic that was made anew may have fewer. The decoders of the others then stay idle.
        known = len(logs) or await context.cluster.partition_count(layout.blocks) // layout.lanes
        if (count := max(known, inputs)) > len(logs):
            await layout.grow(context.cluster, count)
            await self._open_logs(count)
        ends = await context.cluster.end_offsets(topic, range(inputs), committed=False)
        self._lane.ends.note(dict.fromkeys(range(count), 0) | ends, started_s)
        self._actions = await self._action_log.read()

    async def _open_logs(self, count: int) -> None:
        layout, spans = self._context.layout, dict(enumerate(self._store.cursor.get("spans", ())))
        for fleet in self._fleets.values():
            fleet.grow(count)
        for number in range(len(self._inputs.logs), count):
            place = layout.blocks, layout.blocks_of(number, self._context.unit.lane)
            is_same = await self._inputs.open(*place, Span(*spans.get(number, ())))
            for fleet in self._fleets.values():
                if is_same:
                    fleet.find_overdue_blocks(number)
                else:
                    fleet.start_over(number)

    def _work(self, is_tidying: bool) -> set[str]:
        """As much as makes one transaction. Gives the fleets that had a turn."""
        fleets, served = self._fleets, set[str]()
        while self._has_fleets and fleets[""].take(range(len(self._inputs.logs))):
            pass
        self._turns.add(self._named_among(name for name in fleets if fleets[name].is_waiting))
        for name in self._turns.until(time.monotonic() + COMMIT_WORK_S):
            served.add(name)
            if fleets[name].work(time.monotonic() + TURN_S):
                self._turns.add([name])
        if is_tidying:
            self._tidied_s = time.monotonic()
            for fleet in (each for each in fleets.values() if each.unsaved):
                fleet.collect_rejects()
                fleet.must_save |= self._tidied_s - fleet.saved_s > MAX_UNSAVED_S
            if self._tidied_s - self._marked_s > MAX_UNSAVED_S:
                self._note_overdue()
        return served

    def _note_overdue(self) -> None:
        self._marked_s = self._tidied_s
        for blocks in self._inputs.logs:
            blocks.mark()
        for fleet in self._fleets.values():
            fleet.must_save |= fleet.has_fallen_behind

    async def _commit(self, due: Iterable[FleetTicks], gone: Iterable[FleetTicks] = ()) -> None:
        context, changes = self._context, FleetChanges()
        fleets = {fleet.name: fleet for fleet in due}
        for fleet in gone:
            fleet.end()
            fleets[fleet.name] = self._fleets.pop(fleet.name)
            self._turns.drop(fleet.name)
            self._pulses.forget(fleet.name)
        if not fleets:
            return
        fleets[""] = self._fleets[""]
        outputs = await context.thread.run(self._save, fleets, changes)
        frames, events = await context.thread.run(self._messages, outputs)
        spans = [
            Span(min(fleet.needed_from(n) for fleet in self._fleets.values()), blocks.end)
            for n, blocks in enumerate(self._inputs.logs)
        ]
        ticks = log_batches(context.layout.ticks, context.unit.lane, frames)
        cursor = {"spans": list(map(list, spans)), "age": self._lane.age.save()}
        await self._store.commit(chain(ticks, self._sink.batches(events)), cursor, changes)
        context.metrics.count_events(events)
        self._watch.count({fleets[name]: output for name, output in outputs.items()})

    def _save(self, fleets: dict[str, FleetTicks], changes: FleetChanges) -> dict[str, Output]:
        outputs = {}
        for name, fleet in fleets.items():
            saved = fleet.save()
            changes.cursors[name], changes.checkpoints[name] = (
                saved if name in self._fleets else (None, None)
            )
            outputs[name], fleet.output = fleet.output, Output()
        return outputs

    def _messages(
        self, outputs: dict[str, Output]
    ) -> tuple[list[tuple[str, int, Frame]], list[Event]]:
        frames, events, topic = [], [], self._context.settings[KafkaSettings].input_topic
        for name, output in outputs.items():
            zones = self._actions.drawn_zones(name)
            for sequence, tick, phase, rejected in output.ticks:
                frame = tick_frame(replace(tick, drawn_zones=zones), phase, rejected)
                frames.append((name, sequence, frame))
            for time_s, rejects in output.rejects:
                events += reject_events(rejects, topic, time_s)
        return frames, events

    def _report(self, changed: Iterable[str]) -> None:
        for name in self._named_among(changed):
            self._pulses.note(name, self._fleets[name].merger.partitions)
        self._watch.show(self._named_among(self._fleets))
