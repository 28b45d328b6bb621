"""The detector: patterns and incidents, once every shard's summary of a tick is in."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from stream_engine.analyzers.incidents.analyzer import IncidentAnalyzer, IncidentNews
from stream_engine.analyzers.incidents.events import Assessment
from stream_engine.analyzers.map_history.analyzer import MapHistory
from stream_engine.analyzers.places.values import Visits
from stream_engine.analyzers.prediction.scores import Score, read_scores
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.core.analyzer import Selection, Values
from stream_engine.core.events import Events
from stream_engine.core.tick import Tick
from stream_engine.engine.stages import Detector, join_summaries
from stream_engine.kafka.client.batches import Batch, Destination
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.frames import Frame, upgrade_frame
from stream_engine.kafka.storage.map_log import view_batches
from stream_engine.kafka.storage.members_log import member_records
from stream_engine.kafka.storage.progress import progress_record
from stream_engine.kafka.storage.tick_log import SUMMARY_FORMAT
from stream_engine.kafka.units.stage import ComputedTick, StageUnit
from stream_engine.kafka.units.zone_metrics import ZoneMetrics
from stream_engine.web.live import LiveMap

MAP_INTERVAL_S = 2
"""In a backfill, the map shows only one tick in so many seconds."""


class _Kept(NamedTuple):
    scores: list[Score]
    members: list[tuple[bytes, bytes | None]]


class DetectorUnit(StageUnit[Detector]):
    _counted_scores: Sequence[Score] | None = None
    _unshown: Values | None = None
    _shown_s = -float("inf")

    def _new_stage(self) -> Detector:
        detector = Detector(self._context.settings, Selection(values=(MapHistory,)))
        self._follow_zones(detector)
        return detector

    def _follow_zones(self, detector: Detector) -> None:
        history = detector.find(MapHistory)
        assert history
        self._zoned = detector.settings
        self._map = LiveMap(detector.settings, history)
        self._zone_metrics = ZoneMetrics(detector.settings)

    def _inputs(self) -> list[tuple[str, int]]:
        layout, shards = self._context.layout, range(self._context.settings[KafkaSettings].shards)
        return [(layout.ticks, 0), *((layout.summaries, shard) for shard in shards)]

    def _advance(self, tick: Tick, frames: Sequence[Frame]) -> Events:
        summaries = [upgrade_frame(SUMMARY_FORMAT, frame).arrays for frame in frames[1:]]
        events = self._stage.advance(tick, join_summaries(summaries, self._context.settings))
        if self._stage.settings is not self._zoned:  # A zone was drawn or deleted.
            self._follow_zones(self._stage)
        return events

    def _keep(self, is_live: bool) -> _Kept:
        self._unshown = self._stage.values if is_live else None
        values = self._stage.values
        members = list(member_records(values.of(IncidentNews), "")) if is_live else []
        return _Kept(read_scores(values.of(PredictedPaths)), members)

    def _internal_batches(self, steps: Sequence[ComputedTick]) -> Iterator[Batch]:
        # An open incident may publish nothing for hours. This tells `alerts` what time it is, and
        # which incidents will never end, because the state that held them is lost.
        time_s, news = steps[-1].time_s, self._stage.values.of(IncidentNews)
        since_s = news.since_s if news else time_s
        progress = progress_record(time_s, since_s)
        layout, members = self._context.layout, (r for step in steps for r in step.kept.members)
        yield from Destination(layout.members, [0]).batches(members)
        yield from Destination(layout.progress, [0]).batches([(b"detector", progress)])

    async def _publish(self, steps: Sequence[ComputedTick]) -> None:
        await super()._publish(steps)
        for step in steps:
            if step.is_live and self._counted_scores is not None:
                self._context.metrics.count_scores(step.kept.scores, self._counted_scores)
            self._counted_scores = step.kept.scores
        self._zone_metrics.show(self._context, self._stage.values.of(Visits))

    async def _after_publishing(self, checkpoint_is_due: bool) -> None:
        is_time = checkpoint_is_due or time.monotonic() - self._shown_s >= MAP_INTERVAL_S
        if self._unshown and is_time:
            view = await self._context.thread.run(self._map.view, self._unshown)
            batches = view_batches(self._context.layout, {"": view}, 0)
            await self._store.commit(batches, self._cursor())
            self._unshown, self._shown_s = None, time.monotonic()
        self._show_incidents()
        await super()._after_publishing(checkpoint_is_due)

    def _show_incidents(self) -> None:
        if incidents := self._stage.find(IncidentAnalyzer):
            begun = (each for each in incidents.open_incidents() if each.status != "forecast")
            counts = Counter(incident.data["assessment"] for incident in begun)
            for assessment in get_args(Assessment):
                self._context.show(self._context.metrics.incidents, counts[assessment], assessment)
