"""A lane's detector: patterns and incidents, once every shard's summary of a tick is in."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, get_args

from stream_engine.analyzers.incidents.analyzer import IncidentAnalyzer, IncidentNews
from stream_engine.analyzers.incidents.events import Assessment
from stream_engine.analyzers.map_history.analyzer import MapHistory
from stream_engine.analyzers.prediction.scores import Score, read_scores
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.core.analyzer import Selection
from stream_engine.core.events import Events
from stream_engine.core.settings import Settings
from stream_engine.core.tick import Tick
from stream_engine.engine.stages import Detector, join_summaries
from stream_engine.kafka.client.batches import Batch, Destination
from stream_engine.kafka.messages import EventSink
from stream_engine.kafka.storage.checkpoints import CheckpointStore, FleetChanges
from stream_engine.kafka.storage.frames import Frame, upgrade_frame
from stream_engine.kafka.storage.map_log import view_batches
from stream_engine.kafka.storage.members_log import member_records
from stream_engine.kafka.storage.progress import progress_key, progress_record
from stream_engine.kafka.storage.tick_log import SUMMARY_FORMAT, Phase
from stream_engine.kafka.units.context import COMMIT_WORK_S, UnitContext
from stream_engine.kafka.units.stage import ComputedTick, StageUnit
from stream_engine.kafka.units.turns import Turns
from stream_engine.kafka.units.zone_metrics import ZoneGauges
from stream_engine.web.live import LiveMap, View

MAP_INTERVAL_S = 2
"""Between two commits of views. In a backfill, the map therefore shows only some ticks."""


class _Kept(NamedTuple):
    scores: list[Score]
    members: list[tuple[bytes, bytes | None]]
    progress: bytes | None


class _Map(NamedTuple):
    live: LiveMap
    settings: Settings
    """It has their zones."""


class DetectorUnit(StageUnit[Detector]):
    def __init__(self, context: UnitContext, store: CheckpointStore, sink: EventSink) -> None:
        super().__init__(context, store, sink)
        self._counted_scores: dict[str, Sequence[Score]] = {}
        self._maps: dict[str, _Map] = {}
        self._unshown, self._shown_s = Turns(), -math.inf
        self._incidents: dict[str, Counter[str]] = {}
        """By fleet and assessment."""
        self._uncounted = set(store.fleet_cursors)
        self._zones = ZoneGauges(context)

    def _new_stage(self, settings: Settings) -> Detector:
        return Detector(settings, Selection(values=(MapHistory,)))

    def _sources(self) -> list[tuple[str, int]]:
        layout, lane = self._context.layout, self._context.unit.lane
        return [(layout.ticks, lane), *((layout.summaries, n) for n in layout.summaries_of(lane))]

    def _advance(self, stage: Detector, tick: Tick, frames: Sequence[Frame]) -> Events:
        summaries = [upgrade_frame(SUMMARY_FORMAT, frame).arrays for frame in frames[1:]]
        return stage.advance(tick, join_summaries(summaries, self._context.settings))

    def _keep(self, fleet: str, stage: Detector, tick: Tick, phase: Phase) -> _Kept:
        news, is_live = stage.values.of(IncidentNews), phase is Phase.LIVE
        self._uncounted.add(fleet)
        if is_live:
            self._unshown.add([fleet])
        else:
            self._unshown.drop(fleet)
        # An open incident may publish nothing for hours. This tells `alerts` what time it is, and
        # which incidents will never end, because the state that held them is lost.
        progress = progress_record(tick.time_s, news.since_s if news else tick.time_s)
        return _Kept(
            read_scores(stage.values.of(PredictedPaths)),
            list(member_records(news, fleet)) if is_live else [],
            None if phase is Phase.GONE else progress,
        )

    def _internal_batches(self, steps: Sequence[ComputedTick]) -> Iterator[Batch]:
        layout, members = self._context.layout, (r for step in steps for r in step.kept.members)
        progress = {progress_key(step.fleet): step.kept.progress for step in steps}
        gone = {step.fleet: None for step in steps if step.phase is Phase.GONE}
        yield from Destination(layout.members, [0]).batches(members)
        yield from Destination(layout.progress, [0]).batches(progress.items())
        yield from view_batches(layout, gone, self._context.unit.lane)

    async def _publish(self, steps: Sequence[ComputedTick]) -> None:
        await super()._publish(steps)
        for step in steps:
            counted = self._counted_scores.get(step.fleet)
            if step.phase is Phase.LIVE and counted is not None:
                self._context.metrics.count_scores(step.kept.scores, counted)
            self._counted_scores[step.fleet] = step.kept.scores
            if step.phase is Phase.GONE:
                del self._counted_scores[step.fleet]
                self._maps.pop(step.fleet, None)

    async def _after_publishing(self, due_for_checkpoint: Sequence[str]) -> None:
        if self._unshown and time.monotonic() - self._shown_s >= MAP_INTERVAL_S:
            await self._write_views(self._unshown.until(time.monotonic() + COMMIT_WORK_S))
            self._shown_s = time.monotonic()
        if self._uncounted:
            self._show_gauges()
        await super()._after_publishing(due_for_checkpoint)

    async def _checkpoint(self, names: Sequence[str]) -> None:
        """A successor makes no view of a tick that it need not replay."""
        await self._write_views([name for name in names if self._unshown.drop(name)])
        await super()._checkpoint(names)

    async def _write_views(self, names: Iterable[str]) -> None:
        context = self._context
        if names and (views := await context.thread.run(self._views, names)):
            batches = view_batches(context.layout, views, context.unit.lane)
            await self._commit(batches, FleetChanges())

    def _views(self, names: Iterable[str]) -> dict[str, View]:
        views = {}
        for name in names:
            fleet = self._fleets[name]
            if (stage := fleet.stage) and not fleet.is_replaying:
                history, known = stage.find(MapHistory), self._maps.get(name)
                assert history
                if not (
                    known and known.settings is stage.settings and known.live.history is history
                ):
                    self._maps[name] = _Map(LiveMap(stage.settings, history), stage.settings)
                views[name] = self._maps[name].live.view(stage.values)
        return views

    def _show_gauges(self) -> None:
        context, total = self._context, Counter[str]()
        stages = {name: fleet.stage for name, fleet in self._fleets.items() if fleet.stage}
        for name in self._uncounted:
            self._incidents.pop(name, None)
            if name in stages and (incidents := stages[name].find(IncidentAnalyzer)):
                begun = (each for each in incidents.open_incidents() if each.status != "forecast")
                self._incidents[name] = Counter(each.data["assessment"] for each in begun)
        self._uncounted = set()
        for own in filter(None, self._incidents.values()):
            total.update(own)
        for assessment in get_args(Assessment):
            context.show(context.metrics.incidents, total[assessment], assessment)
        self._zones.show(stages)
