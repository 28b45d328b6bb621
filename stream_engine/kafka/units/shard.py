"""A shard: predictions and the other per-object events, and a summary of each tick."""

from collections.abc import Iterator, Sequence

from stream_engine.core.analyzer import Selection
from stream_engine.core.events import Events
from stream_engine.core.identity import Share
from stream_engine.core.settings import Settings
from stream_engine.core.state import State
from stream_engine.core.tick import Tick
from stream_engine.engine.stages import Shard
from stream_engine.kafka.client.batches import Batch
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.frames import Frame, stamp_frame
from stream_engine.kafka.storage.logs import log_batches
from stream_engine.kafka.storage.tick_log import SUMMARY_FORMAT, Phase
from stream_engine.kafka.units.stage import ComputedTick, StageUnit


class ShardUnit(StageUnit[Shard]):
    def _new_stage(self, settings: Settings) -> Shard:
        share = Share(self._context.unit.number, settings[KafkaSettings].shards)
        return Shard(settings, Selection(share=share))

    def _sources(self) -> list[tuple[str, int]]:
        return [(self._context.layout.ticks, self._context.unit.lane)]

    def _advance(self, stage: Shard, tick: Tick, frames: Sequence[Frame]) -> Events:
        return stage.advance(tick)

    def _keep(self, fleet: str, stage: Shard, tick: Tick, phase: Phase) -> State:
        return stage.summary()

    def _internal_batches(self, steps: Sequence[ComputedTick]) -> Iterator[Batch]:
        layout, unit = self._context.layout, self._context.unit
        frames = (
            (step.fleet, step.sequence, stamp_frame(SUMMARY_FORMAT, Frame({}, step.kept)))
            for step in steps
        )
        return log_batches(layout.summaries, layout.summaries_of(unit.lane)[unit.number], frames)
