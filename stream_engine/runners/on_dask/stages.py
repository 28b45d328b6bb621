"""The stages of a group of fleets. Each takes a window's ticks, and gives an item for every one."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, repeat
from typing import Any, Generic, NamedTuple, TypeVar

from stream_engine.analyzers.prediction.analyzer import Answer, PathPrediction
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.core.analyzer import Selection, Values
from stream_engine.core.clusters import ClusteredTick, Clusters, cluster
from stream_engine.core.doubts import NO_DOUBTS
from stream_engine.core.events import Events
from stream_engine.core.fleets import in_fleet, settings_for
from stream_engine.core.pings import Pings
from stream_engine.core.settings.snapshots import ClusterSettings
from stream_engine.core.state import State
from stream_engine.engine.fleet_ticks import FleetTick, FleetTicker
from stream_engine.engine.learning import RoutineLearner
from stream_engine.engine.pipeline import Step, last_step, tick_step
from stream_engine.engine.stages import Detector, Shard, Stage, join_summaries
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.runners.on_dask.chain import Resumable
from stream_engine.runners.on_dask.delivery import digested
from stream_engine.runners.on_dask.job import Job
from stream_engine.runners.on_dask.parcel import Parcel
from stream_engine.runners.on_dask.saving import SavedBuilder, SavedStage
from stream_engine.runners.on_dask.turns import Turns

StageType = TypeVar("StageType", bound=Stage)

Ticks = Parcel[FleetTick]


class _Summary(NamedTuple):
    values: State
    limits_hit: Counter[str]
    """So far."""


class Ticking(Resumable):
    def __init__(self, job: Job, fleets: Mapping[str, int]) -> None:
        self._settings = job.settings
        self._ticker = FleetTicker(job.settings, fleets)

    def advance(self, block: Parcel[list[Pings]] | None, place: int) -> tuple[Ticks, list[int]]:
        """Also gives the pings accepted and repeated so far."""
        ticker = self._ticker
        built = (
            ticker.finish() if block is None else chain.from_iterable(map(ticker.add, block[place]))
        )
        return Parcel(built), [ticker.accepted, ticker.duplicates]

    def save(self) -> Iterator[Any]:
        yield self._ticker.accepted, self._ticker.duplicates
        yield from ((fleet, SavedBuilder.of(each)) for fleet, each in self._ticker.builders.items())

    def restore(self, saved: Parcel[Any]) -> None:
        ticker, parts = self._ticker, iter(saved)
        ticker.accepted, ticker.duplicates = next(parts)
        for fleet, builder in parts:
            ticker.builders[fleet] = TickBuilder(settings_for(self._settings, fleet))
            builder.restore(ticker.builders[fleet])


class _ByFleet(Resumable, Generic[StageType]):
    """A fleet's stage is made at its first tick, and let go of at its end."""

    kind: type[StageType]

    def __init__(self, job: Job, selection: Selection) -> None:
        self._settings, self._selection = job.settings, selection
        self._stages: dict[str, StageType] = {}

    def _stage(self, fleet: str, *, is_ending: bool = False) -> StageType:
        if fleet not in self._stages:
            self._stages[fleet] = self.kind(settings_for(self._settings, fleet), self._selection)
        return self._stages.pop(fleet) if is_ending else self._stages[fleet]

    def save(self) -> Iterator[Any]:
        for fleet, stage in self._stages.items():
            yield fleet, SavedStage.of(stage), stage.values.of(PredictedPaths)

    def restore(self, saved: Parcel[Any]) -> None:
        for fleet, stage, predicted in saved:
            stage.restore(self._stage(fleet))
            self._stage(fleet).values[PredictedPaths] = predicted  # A last step has its scores.


class Predicting(_ByFleet[Shard]):
    """One of several copies. Each learns from every tick, which is cheap, and answers for some."""

    kind = Shard

    def advance(self, ticks: Ticks, turns: Turns, copy: int) -> tuple[Parcel[Answer]]:
        return (Parcel(self._answers(ticks, turns, copy)),)

    def _answers(self, ticks: Ticks, turns: Turns, copy: int) -> Iterator[Answer]:
        for built in ticks:
            prediction = self._stage(built.fleet, is_ending=not built.tick).find(PathPrediction)
            if built.tick and prediction and turns.copy_at(built.time_s) == copy:
                yield prediction.answer(built.tick)
            elif built.tick and prediction:
                prediction.learn(built.tick)


class Sharding(_ByFleet[Shard]):
    kind = Shard

    def advance(
        self, ticks: Ticks, only_counts: bool, turns: Turns, *of_copies: Parcel[Answer]
    ) -> tuple[Parcel[_Summary], Parcel[Events]]:
        """With the answers `of_copies`, its own predictor stays idle."""
        answers, summaries = list(map(iter, of_copies)), Parcel[_Summary]()

        def steps() -> Iterator[Events]:
            for built in ticks:
                shard = self._stage(built.fleet, is_ending=not built.tick)
                if built.tick and answers and (prediction := shard.find(PathPrediction)):
                    prediction.given = next(answers[turns.copy_at(built.time_s)])
                events = shard.advance(built.tick) if built.tick else shard.finish(_last(built))
                summaries.append(_Summary(shard.summary() if built.tick else {}, shard.limits_hit))
                events = in_fleet(events, built.fleet)
                yield digested(events, None) if only_counts else events

        return summaries, Parcel(steps())


def clusters_of(rules: ClusterSettings, ticks: Ticks) -> Parcel[Clusters | None]:
    """It has no state, so any worker may take any window."""
    return Parcel(
        cluster(built.tick.snapshot, rules.radius_m, rules.min_points) if built.tick else None
        for built in ticks
    )


class Detecting(_ByFleet[Detector]):
    kind = Detector

    def advance(
        self, ticks: Ticks, clusters: Parcel[Clusters | None] | None, summaries: Any
    ) -> tuple[Parcel[Step]]:
        return (Parcel(map(_thinned, self.steps(ticks, clusters, summaries))),)

    def steps(
        self,
        ticks: Ticks,
        clusters: Iterable[Clusters | None] | None,
        summaries: Iterable[_Summary] | None,
    ) -> Iterator[Step]:
        """Without their `per_object`."""
        given = clusters or repeat(None), summaries or repeat(_Summary({}, Counter()))
        for built, found, summary in zip(ticks, *given, strict=False):
            time_s, fleet, tick, rejects, builder = built
            detector = self._stage(fleet, is_ending=not tick)
            if tick:
                values = join_summaries([summary.values], self._settings)
                clustered = None if found is None else ClusteredTick(tick, found)
                yield tick_step(detector, tick, rejects, values, clustered)
            else:
                assert builder, "With no tick, it is the fleet's end."
                step = last_step(detector, builder, rejects, summary.limits_hit)
                yield step._replace(time_s=time_s)


class Learning(Resumable):
    def __init__(self, job: Job) -> None:
        self._learner = RoutineLearner(job.settings)

    def advance(self, ticks: Ticks, clusters: Parcel[Clusters | None]) -> tuple[Parcel[Any]]:
        """Gives the number of rejects, and the routines of the fleets that have ended."""
        learner, rejected = self._learner, 0
        for built, found in zip(ticks, clusters, strict=True):
            learner.take(built, found)
            rejected += len(built.rejects)
        learned = Parcel([rejected, learner.files, learner.watched_s])
        learner.files, learner.watched_s = {}, {}
        return (learned,)

    def save(self) -> Iterator[tuple[str, State]]:
        return ((fleet, each.save()) for fleet, each in self._learner.detectors.items())

    def restore(self, saved: Parcel[tuple[str, State]]) -> None:
        for fleet, state in saved:
            self._learner.detector_of(fleet).restore(state)


def _last(built: FleetTick) -> Pings | None:
    return built.ended.last_pings if built.ended else None


def _thinned(step: Step) -> Step:
    if tick := step.tick:
        tick = replace(tick, snapshot=tick.snapshot[:1], pings=tick.pings[:0], doubts=NO_DOUBTS)
        return step._replace(tick=tick, values=Values())
    return step._replace(values=Values({PredictedPaths: step.values.of(PredictedPaths)}))
