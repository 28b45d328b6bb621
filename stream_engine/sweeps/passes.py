"""Takes some runs through the ticks side by side, so that they share all the work they can."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.core.analyzer import Analyzer, Selection
from stream_engine.core.cleaning import Cleaned
from stream_engine.core.clusters import ClusteredTick, Clusters
from stream_engine.core.doubts import NO_DOUBTS, Doubts
from stream_engine.core.fleets import split_by_fleet
from stream_engine.core.health.monitor import FeedMonitor
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Reason
from stream_engine.core.settings import Settings
from stream_engine.core.settings.snapshots import ClusterSettings
from stream_engine.core.state import State, nest, section
from stream_engine.core.tick import Snapshot, Tick
from stream_engine.engine.stages import Detector, Shard
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.sweeps.outcomes import Outcome, Row
from stream_engine.sweeps.sharing import Pool, Reads


class PassResult(NamedTuple):
    rows: list[Row]
    taken: int
    rejected: Counter[Reason]


class Pass:
    """Its runs read the pings alike, and make the same snapshots."""

    def __init__(
        self, runs: Sequence[Settings], selection: Selection, names: Sequence[str], reads: Reads
    ) -> None:
        self._reads, self._known = reads, len(reads)
        pool, self._builder = Pool(reads), TickBuilder(runs[0])
        self._runs = [_Run(each, selection, pool, names) for each in runs]
        self._builder.monitor = self._monitors = _Monitors(runs if reads.are_doubts_read() else ())
        self._rejected = Counter[Reason]()

    @property
    def is_void(self) -> bool:
        """Whether a new read has proved the sharing wrong. A new pass then knows better."""
        return len(self._reads) > self._known

    @property
    def taken(self) -> int:
        return self._builder.accepted + self._builder.duplicates

    def add(self, pings: Pings) -> None:
        """Of one fleet. None may be earlier than one added before."""
        for _, own in split_by_fleet(pings):
            self._builder.add(own)
            self._advance(self._builder.close(int(own.time_us[-1])))

    def finish(self) -> PassResult | None:
        builder = self._builder
        self._advance(builder.finish())
        if self.is_void:
            return None
        rows = [run.finish(builder.last_pings, builder.accepted) for run in self._runs]
        rejected = self._rejected + builder.take_rejects().counts()
        return None if self.is_void else PassResult(rows, self.taken, rejected)

    def save(self) -> Iterator[Any]:
        yield self._builder.save(), self._rejected
        yield [(run.outcome, run.detector.values.of(PredictedPaths)) for run in self._runs]
        yield from ((analyzer.save(), analyzer.limits_hit) for analyzer in self._analyzers())

    def restore(self, saved: Iterable[Any]) -> None:
        parts = iter(saved)
        builder, self._rejected = next(parts)
        self._builder.restore(builder)
        for run, (outcome, predicted) in zip(self._runs, next(parts), strict=True):
            run.outcome, run.detector.values[PredictedPaths] = outcome, predicted
        for analyzer, (state, limits_hit) in zip(self._analyzers(), parts, strict=True):
            analyzer.restore(state)
            analyzer.limits_hit.update(limits_hit)

    def _analyzers(self) -> Iterable[Analyzer]:
        return {id(each): each for run in self._runs for each in run.analyzers}.values()

    def _advance(self, ticks: Iterator[Tick]) -> None:
        for tick in ticks:
            rejects = self._builder.take_rejects()
            self._rejected += rejects.counts()
            clusters: dict[ClusterSettings, Clusters] = {}
            for run in self._runs:
                if self.is_void:
                    return
                doubts = self._monitors.doubts.get(run.settings.cluster.radius_m, NO_DOUBTS)
                own = replace(tick, rejected=rejects.counts_by_label(), doubts=doubts)
                run.advance(own, self._reads, clusters)


class _Run:
    def __init__(
        self, settings: Settings, selection: Selection, pool: Pool, names: Sequence[str]
    ) -> None:
        self.settings, self.outcome = settings, Outcome(names)
        self.analyzers: list[Analyzer] = []
        make = pool.maker(self.analyzers)
        self._shard = Shard(settings, selection, make)
        self.detector = Detector(settings, selection, make)

    def advance(self, tick: Tick, reads: Reads, clusters: dict[ClusterSettings, Clusters]) -> None:
        self.outcome.observe(self._shard.advance(tick))
        tick, rules = reads.watched_tick(tick, None), self.settings.cluster
        if rules not in clusters and (made := self.detector.cluster(tick)):
            clusters[rules] = made.clusters
        clustered = ClusteredTick(tick, clusters[rules]) if rules in clusters else None
        self.outcome.observe(self.detector.advance(tick, self._shard.values, clustered))

    def finish(self, last_pings: Pings, taken: int) -> Row:
        for stage in (self._shard, self.detector):
            self.outcome.observe(stage.finish(last_pings))
        return self.outcome.row(taken, self.detector.values, self.analyzers)


class _Monitors(FeedMonitor):
    """Follows the same cleaned pings under each `cluster.radius_m`."""

    def __init__(self, all_settings: Sequence[Settings]) -> None:
        self._monitors = {each.cluster.radius_m: FeedMonitor(each) for each in all_settings}
        self.doubts: dict[float, Doubts] = {}

    def advance(self, tick_s: int, cleaned: Cleaned, snapshot: Snapshot) -> Doubts:
        for radius_m, monitor in self._monitors.items():
            self.doubts[radius_m] = monitor.advance(tick_s, cleaned, snapshot)
        return NO_DOUBTS

    def save(self) -> State:
        parts = (nest(str(i), each.save()) for i, each in enumerate(self._monitors.values()))
        return {name: array for part in parts for name, array in part.items()}

    def restore(self, state: State) -> None:
        for index, monitor in enumerate(self._monitors.values()):
            monitor.restore(section(state, str(index)))
