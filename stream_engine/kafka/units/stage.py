"""What the shards and the detector share: they are pure functions of their logs.

Their state is large, so it is saved only now and then. A new owner restores it and replays the
ticks up to the cursor without publishing, which brings it to just where the last owner was.
"""

import contextlib
import logging
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Generic, NamedTuple, TypeVar

from stream_engine.core.errors import IncompatibleStateError
from stream_engine.core.events import Events, JoinedEvents
from stream_engine.core.state import State
from stream_engine.core.tick import Tick
from stream_engine.core.versions import StoredFormat
from stream_engine.engine.stages import Stage, analyzers_in, part_of
from stream_engine.kafka.client.batches import Batch
from stream_engine.kafka.messages import EventSink
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.checkpoints import CheckpointStore
from stream_engine.kafka.storage.frames import Frame, stamp_frame, unpack_frame, upgrade_frame
from stream_engine.kafka.storage.logs import Entry, LogPosition, LogReader, open_log
from stream_engine.kafka.storage.tick_log import TICK_FORMAT, Phase, read_tick
from stream_engine.kafka.units.context import COMMIT_WORK_S, POLL_S, UnitContext

log = logging.getLogger(__name__)

CHECKPOINT_FORMAT = StoredFormat[Frame]("a stage's checkpoint")
"""Of the header, and of which analyzer has which name. Their states have versions of their own."""
MAX_CHECKPOINT_AGE_S = 3600
WORK_PER_CHECKPOINT = 3
"""Between checkpoints, a stage computes for at least this many times as long as one takes."""

StageType = TypeVar("StageType", bound=Stage)


class ComputedTick(NamedTuple):
    sequence: int
    time_s: int
    is_live: bool
    events: Events
    kept: Any
    """What `_keep` took of the stage."""
    seconds: float


class StageUnit(ABC, Generic[StageType]):
    def __init__(self, context: UnitContext, store: CheckpointStore, sink: EventSink) -> None:
        self._context, self._store, self._sink = context, store, sink
        self._logs: list[LogReader] = []
        self._next_sequence = 0
        self._counted_limits = Counter[str]()
        self._unsaved_work_s = 0.0
        self._saving_took_s = 0.0
        self._saved_s = time.monotonic()

    @abstractmethod
    def _new_stage(self) -> StageType: ...

    @abstractmethod
    def _inputs(self) -> list[tuple[str, int]]:
        """The logs to read in step, as topic and partition. The ticks come first."""

    @abstractmethod
    def _advance(self, tick: Tick, frames: Sequence[Frame]) -> Events:
        """There is a frame from each log."""

    @abstractmethod
    def _keep(self, is_live: bool) -> Any:
        """What it needs of the last tick until that is committed."""

    @abstractmethod
    def _internal_batches(self, steps: Sequence[ComputedTick]) -> Iterator[Batch]:
        """What the unit writes beside its events."""

    async def run(self, checkpoint: Frame | None) -> None:
        context, inputs = self._context, self._inputs()
        committed = [LogPosition(*p) for p in self._store.cursor.get("places", [()] * len(inputs))]
        self._stage = await context.thread.run(self._new_stage)
        if checkpoint:
            places = await context.thread.run(self._adopt, checkpoint)
        else:
            places = committed if self._store.has_checkpoint else [LogPosition()] * len(inputs)
        self._next_sequence = places[0].sequence
        async with contextlib.AsyncExitStack() as exits:
            for source, place, read_before in zip(inputs, places, committed, strict=True):
                opening = open_log(context, *source, place, read_before)
                self._logs.append(await exits.enter_async_context(opening))
            await self._work(committed[0].sequence)

    async def _work(self, first_unpublished: int) -> None:
        context = self._context
        while not context.stopping:
            is_replaying = self._next_sequence < first_unpublished
            context.problem = "restoring" if is_replaying else None
            steps = await self._take_steps(first_unpublished if is_replaying else None)
            if steps := [step for step in steps if step.sequence >= first_unpublished]:
                await self._publish(steps)
            self._counted_limits = self._stage.limits_hit
            context.show(context.metrics.lag, self._logs[0].lag)
            if self._next_sequence >= first_unpublished:
                await self._after_publishing(self._checkpoint_is_due())
        # The stop may have come during `_after_publishing`.
        if self._next_sequence >= first_unpublished and self._checkpoint_is_due():
            await self._checkpoint()

    async def _after_publishing(self, checkpoint_is_due: bool) -> None:
        """The work that no event should wait for."""
        if checkpoint_is_due:
            await self._checkpoint()

    async def _take_steps(self, before: int | None) -> list[ComputedTick]:
        """Wait a little for one tick, and go on with those that are at hand."""
        steps: list[ComputedTick] = []
        while entries := await self._next_entries(0 if steps else POLL_S):
            steps.append(await self._context.thread.run(self._step, entries))
            if self._next_sequence == before or sum(s.seconds for s in steps) > COMMIT_WORK_S:
                break
        return steps

    async def _next_entries(self, wait_s: float) -> list[Entry]:
        """One from each log, for the same tick. The logs differ only after a loss."""
        while True:
            sequences = []
            for reader in self._logs:
                if not (entry := await reader.peek(wait_s)):
                    return []
                sequences.append(entry.sequence)
            if min(sequences) == max(sequences):
                return [reader.take() for reader in self._logs]
            self._logs[sequences.index(min(sequences))].take()

    def _step(self, entries: Sequence[Entry]) -> ComputedTick:
        started_s, sequence = time.monotonic(), entries[0].sequence
        if sequence != self._next_sequence:  # Ticks were lost, and state cannot bridge a gap.
            self._stage = self._new_stage()
            self._unsaved_work_s = float("inf")
        frames = [unpack_frame(entry.chunks) for entry in entries]
        frames[0] = upgrade_frame(TICK_FORMAT, frames[0])
        tick, phase = read_tick(frames[0])
        events, kept = self._advance(tick, frames), self._keep(phase is Phase.LIVE)
        if phase is Phase.HISTORY_END:
            self._stage.finish()
        seconds, is_live = time.monotonic() - started_s, phase is Phase.LIVE
        self._next_sequence = sequence + 1
        self._unsaved_work_s += seconds
        return ComputedTick(
            sequence, tick.time_s, is_live, events if is_live else [], kept, seconds
        )

    async def _publish(self, steps: Sequence[ComputedTick]) -> None:
        context, events = self._context, JoinedEvents([step.events for step in steps])
        outputs = chain(self._internal_batches(steps), self._sink.batches(events))
        await self._store.commit(outputs, self._cursor())
        context.metrics.count_events(events)
        context.count_limits(self._stage.limits_hit, self._counted_limits)
        context.show(context.metrics.last_tick, steps[-1].time_s)
        for step in steps:
            context.metrics.tick_seconds.labels(context.unit.kind).observe(step.seconds)

    def _checkpoint_is_due(self) -> bool:
        max_replay_s = self._context.settings[KafkaSettings].max_replay_s
        return self._unsaved_work_s > 0 and (
            self._context.stopping
            or self._unsaved_work_s >= max(max_replay_s, WORK_PER_CHECKPOINT * self._saving_took_s)
            or time.monotonic() - self._saved_s > MAX_CHECKPOINT_AGE_S
        )

    async def _checkpoint(self) -> None:
        started_s, cursor = time.monotonic(), self._cursor()
        state = await self._context.thread.run(self._stage.save)
        await self._store.commit((), cursor, stamp_frame(CHECKPOINT_FORMAT, Frame(cursor, state)))
        self._saved_s, self._unsaved_work_s = time.monotonic(), 0
        self._saving_took_s = self._saved_s - started_s

    def _cursor(self) -> dict[str, list[list[int]]]:
        return {"places": [list(reader.place) for reader in self._logs]}

    def _adopt(self, checkpoint: Frame) -> list[LogPosition]:
        """Restore it, and say where in the logs it was made."""
        header, state = upgrade_frame(CHECKPOINT_FORMAT, checkpoint)
        for warning in self._restore(state):
            log.warning("Unit %s: %s", self._context.unit, warning)
        checkpoint.arrays.clear()  # The caller's reference lasts as long as the unit.
        return [LogPosition(*place) for place in header["places"]]

    def _restore(self, state: State) -> list[str]:
        """One analyzer at a time, so that one that must start empty costs the others nothing."""
        names, warnings = sorted(analyzers_in(state)), []
        for name in names:
            try:
                warnings += self._stage.restore(part_of(state, name))
            except IncompatibleStateError as error:
                cause = f"{str(error).rstrip('.')}. Setting it back keeps the state"
                self._context.accept_loss(cause, f"start `{name}` with empty state")
                self._stage, self._unsaved_work_s = self._new_stage(), float("inf")
                kept = {key: each for key, each in state.items() if not key.startswith(f"{name}/")}
                return self._restore(kept)
        return warnings
