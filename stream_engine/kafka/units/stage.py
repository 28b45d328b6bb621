"""What the shards and the detector share: for each fleet, they are pure functions of their logs.

Their state is large, so a fleet's is saved only now and then. A new owner restores it and replays
the ticks up to the fleet's cursor without publishing, which brings it to just where the last owner
was. Fleets take turns, a tick at a time.
"""

import contextlib
import logging
import math
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

from stream_engine.core.errors import IncompatibleStateError
from stream_engine.core.events import Events, JoinedEvents
from stream_engine.core.fleets import in_fleet, settings_for
from stream_engine.core.settings import Settings
from stream_engine.core.state import State
from stream_engine.core.tick import Tick
from stream_engine.core.versions import StoredFormat
from stream_engine.engine.stages import Stage, analyzers_in, part_of
from stream_engine.kafka.client.batches import Batch
from stream_engine.kafka.messages import EventSink
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.checkpoints import CheckpointStore, Cursor, FleetChanges
from stream_engine.kafka.storage.frames import Frame, stamp_frame, unpack_frame, upgrade_frame
from stream_engine.kafka.storage.logs import Entry, Inputs, LogPosition, Span
from stream_engine.kafka.storage.tick_log import TICK_FORMAT, Phase, read_tick
from stream_engine.kafka.units.context import COMMIT_WORK_S, UnitContext
from stream_engine.kafka.units.turns import Turns

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = StoredFormat[Frame]("a stage's checkpoint")
"""Of the header, and of which analyzer has which name. Their states have versions of their own."""
MAX_CHECKPOINT_AGE_S = 3600
WORK_PER_CHECKPOINT = 3
"""Between checkpoints, a stage computes for at least this many times as long as one takes."""

StageType = TypeVar("StageType", bound=Stage)


class ComputedTick(NamedTuple):
    fleet: str
    sequence: int
    time_s: int
    phase: Phase
    events: Events
    kept: Any
    """What `_keep` took of the stage."""
    seconds: float


@dataclass
class _Fleet(Generic[StageType]):
    name: str
    places: list[LogPosition]
    """In each log, after the last tick computed."""
    published: list[LogPosition]
    """The same, as committed."""
    since: list[LogPosition] | None = None
    """Where its ticks since the checkpoint begin, if there are any."""
    stage: StageType | None = None
    counted_limits: Counter[str] = field(default_factory=Counter)
    unsaved_work_s: float = 0
    saving_took_s: float = 0
    saved_s: float = field(default_factory=time.monotonic)

    @property
    def is_replaying(self) -> bool:
        return self.places[0].offset < self.published[0].offset

    def cursor(self) -> Cursor:
        since = list(map(list, self.since)) if self.since else None
        return {"places": list(map(list, self.published)), "since": since}


class StageUnit(ABC, Generic[StageType]):
    def __init__(self, context: UnitContext, store: CheckpointStore, sink: EventSink) -> None:
        self._context, self._store, self._sink = context, store, sink
        self._inputs = Inputs(context, self._route)
        self._fleets: dict[str, _Fleet[StageType]] = {}
        self._turns = Turns()
        self._warnings: set[str] = set()
        self._last_tick_s: int | None = None

    @abstractmethod
    def _new_stage(self, settings: Settings) -> StageType: ...

    @abstractmethod
    def _sources(self) -> list[tuple[str, int]]:
        """The logs to read in step, as topic and partition. The ticks come first."""

    @abstractmethod
    def _advance(self, stage: StageType, tick: Tick, frames: Sequence[Frame]) -> Events:
        """There is a frame from each log."""

    @abstractmethod
    def _keep(self, fleet: str, stage: StageType, tick: Tick, phase: Phase) -> Any:
        """What it needs of the last tick until that is committed."""

    @abstractmethod
    def _internal_batches(self, steps: Sequence[ComputedTick]) -> Iterator[Batch]:
        """What the unit writes beside its events."""

    async def run(self) -> None:
        context, fleets = self._context, self._fleets.values()
        for name, cursor in self._store.fleet_cursors.items():
            await context.thread.run(self._adopt, name, cursor)
        async with contextlib.aclosing(self._inputs):
            await self._open_logs()
            while not context.stopping:
                context.problem = "restoring" if any(f.is_replaying for f in fleets) else None
                self._turns.add(await self._inputs.read(waits=not self._turns))
                if self._turns and (steps := await context.thread.run(self._take_steps)):
                    await self._publish(steps)
                self._show_lag()
                await self._after_publishing(self._due_for_checkpoint())
            while due := self._due_for_checkpoint():
                await self._checkpoint(due)

    async def _open_logs(self) -> None:
        spans, fleets = dict(enumerate(self._store.cursor.get("spans", ()))), self._fleets.values()
        for number, source in enumerate(self._sources()):
            starts = (fleet.places[number].offset for fleet in fleets if fleet.is_replaying)
            if not await self._inputs.open(*source, Span(*spans.get(number, ())).including(starts)):
                for places in chain.from_iterable((f.places, f.published) for f in fleets):
                    places[number] = places[number]._replace(offset=0)

    def _route(self, number: int, entry: Entry) -> str | None:
        if (fleet := self._fleets.get(entry.fleet)) is None:
            start = [LogPosition()] * len(self._sources())
            fleet = self._fleets[entry.fleet] = _Fleet(entry.fleet, start, start.copy())
        return fleet.name if entry.offset >= fleet.places[number].offset else None

    async def _after_publishing(self, due_for_checkpoint: Sequence[str]) -> None:
        """The work that no event should wait for."""
        if due_for_checkpoint:
            await self._checkpoint(due_for_checkpoint)

    def _take_steps(self) -> list[ComputedTick]:
        """As many as make one transaction. Those that are only replayed are left out."""
        steps = []
        for name in self._turns.until(time.monotonic() + COMMIT_WORK_S):
            if entries := self._next_entries(fleet := self._fleets[name]):
                step = self._step(fleet, entries)
                if entries[0].offset >= fleet.published[0].offset:
                    steps.append(step)
                elif fleet.stage:
                    fleet.counted_limits = fleet.stage.limits_hit
                self._turns.add([name])
        return steps

    def _next_entries(self, fleet: _Fleet[StageType]) -> list[Entry]:
        """One from each log, for the same tick. The logs differ only after a loss."""
        logs = self._inputs.logs
        while True:
            entries = [entry for each in logs if (entry := each.peek(fleet.name))]
            if len(entries) < len(logs):
                return []
            sequences = [entry.sequence for entry in entries]
            if min(sequences) == max(sequences):
                for each, entry, place in zip(logs, entries, fleet.places, strict=True):
                    each.expect(entry, place.sequence)
                return [each.take(fleet.name) for each in logs]
            logs[sequences.index(min(sequences))].take(fleet.name)

    def _step(self, fleet: _Fleet[StageType], entries: Sequence[Entry]) -> ComputedTick:
        started_s, sequence = time.monotonic(), entries[0].sequence
        if sequence != fleet.places[0].sequence:  # Ticks were lost, and state cannot bridge a gap.
            fleet.stage, fleet.unsaved_work_s = None, math.inf
        stage = fleet.stage = fleet.stage or self._stage_for(fleet.name)
        frames = [unpack_frame(entry.chunks) for entry in entries]
        frames[0] = upgrade_frame(TICK_FORMAT, frames[0])
        tick, phase = read_tick(frames[0])
        events = self._advance(stage, tick, frames)
        kept = self._keep(fleet.name, stage, tick, phase)
        if phase in (Phase.HISTORY_END, Phase.GONE):
            events = JoinedEvents([events, stage.finish()])
        fleet.since = fleet.since or [LogPosition(each.offset, each.sequence) for each in entries]
        fleet.places = [entry.following for entry in entries]
        seconds = time.monotonic() - started_s
        fleet.unsaved_work_s += seconds
        if phase is Phase.GONE:  # If it comes back, it starts as a new fleet.
            fleet.places = [LogPosition(entry.end) for entry in entries]
            fleet.stage, fleet.since, fleet.unsaved_work_s = None, None, 0
            fleet.counted_limits = Counter()
        events = in_fleet(events, fleet.name) if phase in (Phase.LIVE, Phase.GONE) else []
        return ComputedTick(fleet.name, sequence, tick.time_s, phase, events, kept, seconds)

    async def _publish(self, steps: Sequence[ComputedTick]) -> None:
        context, changes = self._context, FleetChanges()
        moved = [self._fleets[name] for name in {step.fleet for step in steps}]
        for fleet in moved:
            fleet.published = fleet.places.copy()
            changes.cursors[fleet.name] = fleet.cursor()
        changes.checkpoints |= {step.fleet: None for step in steps if step.phase is Phase.GONE}
        events = JoinedEvents([step.events for step in steps])
        outputs = chain(self._internal_batches(steps), self._sink.batches(events))
        await self._commit(outputs, changes)
        context.metrics.count_events(events)
        for fleet in moved:
            limits = fleet.stage.limits_hit if fleet.stage else Counter()
            context.count_limits(limits, fleet.counted_limits)
            fleet.counted_limits = limits
        for step in steps:
            context.metrics.tick_seconds.labels(context.unit.kind).observe(step.seconds)
        self._last_tick_s = max(self._last_tick_s or steps[0].time_s, *(s.time_s for s in steps))
        context.show(context.metrics.last_tick, self._last_tick_s)

    async def _commit(self, outputs: Iterator[Batch], changes: FleetChanges) -> None:
        """A fleet that has gone keeps its cursor while a successor might meet its old ticks."""
        spans = [each.span for each in self._inputs.logs]
        if gone := [f for f in self._fleets.values() if not f.stage and not f.is_replaying]:
            replays = [each.since for each in self._fleets.values() if each.since]
            starts = [s.including(r[n].offset for r in replays).start for n, s in enumerate(spans)]
            for fleet in gone:
                is_passed = all(p.offset <= s for p, s in zip(fleet.places, starts, strict=True))
                if is_passed and not any(each.has(fleet.name) for each in self._inputs.logs):
                    changes.cursors[self._fleets.pop(fleet.name).name] = None
                    self._turns.drop(fleet.name)
        await self._store.commit(outputs, {"spans": list(map(list, spans))}, changes)

    def _show_lag(self) -> None:
        context, ticks = self._context, self._inputs.logs[0]
        context.show(context.metrics.lag, ticks.lag)
        context.show_backlogs({name: ticks.backlog(name) for name in ticks.fleets})

    def _due_for_checkpoint(self) -> list[str]:
        """As many as make one transaction, the most overdue first. The fleets share
        `max_replay_s` evenly."""
        share_s = self._context.settings[KafkaSettings].max_replay_s / max(len(self._fleets), 1)
        oldest_s = math.inf if self._context.stopping else time.monotonic() - MAX_CHECKPOINT_AGE_S
        due = [
            fleet
            for fleet in self._fleets.values()
            if (work_s := fleet.unsaved_work_s) > 0
            and (
                work_s >= max(share_s, WORK_PER_CHECKPOINT * fleet.saving_took_s)
                or fleet.saved_s < oldest_s
            )
            and not fleet.is_replaying
        ]
        names, total_s = list[str](), 0.0
        for fleet in sorted(due, key=lambda each: -each.unsaved_work_s):
            if not names or total_s < COMMIT_WORK_S:
                names.append(fleet.name)
                total_s += fleet.saving_took_s or min(fleet.unsaved_work_s, COMMIT_WORK_S)
        return names

    async def _checkpoint(self, names: Sequence[str]) -> None:
        started_s, changes = time.monotonic(), FleetChanges()
        sizes = await self._context.thread.run(self._save, names, changes)
        await self._commit(iter(()), changes)
        saved_s, total = time.monotonic(), sum(sizes.values())
        for name, size in sizes.items():
            fleet = self._fleets[name]
            fleet.saved_s, fleet.saving_took_s = saved_s, (saved_s - started_s) * size / total

    def _save(self, names: Sequence[str], changes: FleetChanges) -> dict[str, int]:
        """Gives each one's size."""
        sizes = {}
        for name in names:
            fleet = self._fleets[name]
            assert fleet.stage
            fleet.since, fleet.unsaved_work_s = None, 0
            state, header = fleet.stage.save(), {"places": list(map(list, fleet.places))}
            changes.checkpoints[name] = stamp_frame(CHECKPOINT_FORMAT, Frame(header, state))
            changes.cursors[name] = fleet.cursor()
            sizes[name] = 1 + sum(array.nbytes for array in state.values())
        return sizes

    def _adopt(self, name: str, cursor: Cursor) -> None:
        published = [LogPosition(*place) for place in cursor["places"]]
        since = cursor["since"] and [LogPosition(*place) for place in cursor["since"]]
        fleet = self._fleets[name] = _Fleet(name, since or published.copy(), published)
        if checkpoint := self._store.take_checkpoint(name):
            header, state = upgrade_frame(CHECKPOINT_FORMAT, checkpoint)
            saved = (LogPosition(*place) for place in header["places"])
            fleet.places = list(map(max, fleet.places, saved))
            for warning in self._restore(fleet, state):
                if warning not in self._warnings:  # Every fleet loses the same.
                    self._warnings.add(warning)
                    log.warning("Unit %s: %s", self._context.unit, warning)
        elif self._store.has_checkpoint(name):  # It is damaged.
            fleet.places, fleet.stage = published.copy(), self._stage_for(name)
            fleet.unsaved_work_s = math.inf
        fleet.since = fleet.places.copy() if fleet.is_replaying else None
        fleet.counted_limits = fleet.stage.limits_hit if fleet.stage else Counter()

    def _stage_for(self, fleet: str) -> StageType:
        return self._new_stage(settings_for(self._context.settings, fleet))

    def _restore(self, fleet: _Fleet[StageType], state: State) -> list[str]:
        """One analyzer at a time, so that one that must start empty costs the others nothing."""
        stage = fleet.stage = self._stage_for(fleet.name)
        warnings = []
        for name in sorted(analyzers_in(state)):
            try:
                warnings += stage.restore(part_of(state, name))
            except IncompatibleStateError as error:
                cause = f"{str(error).rstrip('.')}. Setting it back keeps the state"
                self._context.accept_loss(cause, f"start `{name}` with empty state")
                fleet.unsaved_work_s = math.inf
                kept = {key: each for key, each in state.items() if not key.startswith(f"{name}/")}
                return self._restore(fleet, kept)
        return warnings
