"""Takes a sweep's runs through the ticks side by side, so that they share all the work they can."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

import polars as pl

from stream_engine.core.analyzer import Analyzer, Selection
from stream_engine.core.cleaning import Cleaned
from stream_engine.core.clusters import ClusteredTick, Clusters
from stream_engine.core.doubts import NO_DOUBTS, Doubts
from stream_engine.core.errors import InputError
from stream_engine.core.health.monitor import FeedMonitor
from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.core.settings.snapshots import ClusterSettings
from stream_engine.core.tick import Snapshot, Tick
from stream_engine.engine.declarations import running
from stream_engine.engine.stages import Detector, Shard
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.feeds.files import FileFeed, open_pings
from stream_engine.feeds.span import FeedSpan, TimeLike, span_us
from stream_engine.sweeps.grid import grid
from stream_engine.sweeps.outcomes import Outcome, Row
from stream_engine.sweeps.sharing import Pool, Reads

MAX_SIDE_BY_SIDE = 25
"""Each run may hold as much state as a replay does. Any more wait for a further pass."""


class Sweep:
    def __init__(
        self, base: Settings, vary: Mapping[str, Iterable[object]], selection: Selection
    ) -> None:
        self.variants, self._selection = grid(base, vary), selection
        self._runs = [each.settings for each in self.variants]
        declared = (each for run in self._runs for each in running(run, selection))
        names = dict.fromkeys(event.name for each in declared for event in each.events)
        self._names = list(filter(selection.keeps, names))
        if not self._names:
            raise InputError(
                "No analyzer of those events is switched on under any of the settings."
            )
        self.notes: dict[str, None] = {}
        """What was assumed in reading."""
        self._reads = Reads(self._runs)

    def run(
        self,
        pings: object,
        since: TimeLike = None,
        until: TimeLike = None,
        show_share: Callable[[float], None] = lambda _: None,
    ) -> pl.DataFrame:
        rows: dict[int, Row] = {}

        def show(runs: float) -> None:
            show_share((len(rows) + runs) / len(self._runs))

        while waiting := [place for place in range(len(self._runs)) if place not in rows]:
            first = self._runs[waiting[0]]
            span = span_us(since, until, first.input)
            with open_pings(pings, first.input) as feed:
                kept = FeedSpan(feed, span)
                self.notes |= dict.fromkeys(kept.notes)
                waiting = [each for each in waiting if _reads_alike(first, self._runs[each], feed)]
                while waiting := [place for place in waiting if place not in rows]:
                    snapshot = self._runs[waiting[0]].snapshot
                    alike = [each for each in waiting if self._runs[each].snapshot == snapshot]
                    runs = [self._runs[place] for place in alike[:MAX_SIDE_BY_SIDE]]
                    rows.update(zip(alike, self._pass(runs, kept, feed, show), strict=False))
        table = [each.shown | rows[place] for place, each in enumerate(self.variants)]
        return pl.DataFrame(table, infer_schema_length=None)

    def _pass(
        self,
        all_settings: Sequence[Settings],
        pings: FeedSpan,
        feed: FileFeed,
        show: Callable[[float], None],
    ) -> list[Row]:
        """No rows if a new read has proved the sharing wrong."""
        reads, known = self._reads, len(self._reads)
        pool, builder = Pool(reads), TickBuilder(all_settings[0])
        runs = [_Run(each, self._selection, pool, self._names) for each in all_settings]
        if len(reads) > known:
            return []
        builder.monitor = monitors = _Monitors(all_settings if reads.are_doubts_read() else ())
        rejected = Counter(feed.rejects.counts())
        for tick in builder.ticks_of(pings.batches()):
            rejects = builder.take_rejects()
            rejected += rejects.counts()
            clusters: dict[ClusterSettings, Clusters] = {}
            for run in runs:
                doubts = monitors.doubts.get(run.settings.cluster.radius_m, NO_DOUBTS)
                own = replace(tick, rejected=rejects.counts_by_label(), doubts=doubts)
                run.advance(own, reads, clusters)
                if len(reads) > known:
                    return []
            show(len(runs) * (builder.accepted + builder.duplicates) / pings.total)
        rejected += builder.take_rejects().counts()
        if diagnosis := pings.diagnose(builder.accepted + builder.duplicates, rejected):
            raise InputError(diagnosis)
        rows = [run.finish(builder.last_pings, builder.accepted) for run in runs]
        return [] if len(reads) > known else rows


class _Run:
    def __init__(
        self, settings: Settings, selection: Selection, pool: Pool, names: Sequence[str]
    ) -> None:
        self.settings, self._outcome = settings, Outcome(names)
        self._analyzers: list[Analyzer] = []
        make = pool.maker(self._analyzers)
        self._shard = Shard(settings, selection, make)
        self._detector = Detector(settings, selection, make)

    def advance(self, tick: Tick, reads: Reads, clusters: dict[ClusterSettings, Clusters]) -> None:
        self._outcome.observe(self._shard.advance(tick))
        tick, rules = reads.watched_tick(tick, None), self.settings.cluster
        if rules not in clusters and (made := self._detector.cluster(tick)):
            clusters[rules] = made.clusters
        clustered = ClusteredTick(tick, clusters[rules]) if rules in clusters else None
        self._outcome.observe(self._detector.advance(tick, self._shard.values, clustered))

    def finish(self, last_pings: Pings, taken: int) -> Row:
        for stage in (self._shard, self._detector):
            self._outcome.observe(stage.finish(last_pings))
        return self._outcome.row(taken, self._detector.values, self._analyzers)


class _Monitors(FeedMonitor):
    """Follows the same cleaned pings under each `cluster.radius_m`."""

    def __init__(self, all_settings: Sequence[Settings]) -> None:
        self._monitors = {each.cluster.radius_m: FeedMonitor(each) for each in all_settings}
        self.doubts: dict[float, Doubts] = {}

    def advance(self, tick_s: int, cleaned: Cleaned, snapshot: Snapshot) -> Doubts:
        for radius_m, monitor in self._monitors.items():
            self.doubts[radius_m] = monitor.advance(tick_s, cleaned, snapshot)
        return NO_DOUBTS


def _reads_alike(first: Settings, other: Settings, feed: FileFeed) -> bool:
    """`cluster.radius_m` rejects fixes only in a feed that states their accuracy."""
    if "accuracy" in feed.findings.qualifiers:
        return other.input == first.input
    return other.input.with_cluster_radius(first.cluster.radius_m) == first.input
