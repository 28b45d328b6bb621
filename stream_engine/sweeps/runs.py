"""Sorts a sweep's runs into passes, and makes the table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, cast

import polars as pl

from stream_engine.core.analyzer import Selection
from stream_engine.core.errors import InputError
from stream_engine.core.fleets import require_one_fleet
from stream_engine.core.settings import Settings
from stream_engine.engine.declarations import running
from stream_engine.feeds.files import Feed
from stream_engine.feeds.span import FeedSpan, TimeLike, span_us
from stream_engine.runners import HERE, Where, open_runner
from stream_engine.runners.local import LocalRunner
from stream_engine.runners.runner import Runner, ShowShare
from stream_engine.sweeps.grid import grid
from stream_engine.sweeps.outcomes import Row
from stream_engine.sweeps.passes import Pass, PassResult
from stream_engine.sweeps.sharing import Reads

if TYPE_CHECKING:
    from stream_engine.runners.on_dask.runner import DaskRunner

MAX_SIDE_BY_SIDE = 25
"""Each run may hold as much state as a replay. Any more, for one worker, wait for a later pass."""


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
        show_share: ShowShare = lambda _: None,
        where: Where = HERE,
    ) -> pl.DataFrame:
        rows: dict[int, Row] = {}

        def show(runs: float) -> None:
            show_share((len(rows) + runs) / len(self._runs))

        while waiting := [place for place in range(len(self._runs)) if place not in rows]:
            first = self._runs[waiting[0]]
            span = span_us(since, until, first.input)
            with open_runner(pings, first, span, where) as runner:
                require_one_fleet(first.input, "A sweep", runner.fleets)
                self.notes |= dict.fromkeys(runner.pings.notes)
                feed = runner.pings.feed
                waiting = [each for each in waiting if _reads_alike(first, self._runs[each], feed)]
                while waiting := [place for place in waiting if place not in rows]:
                    snapshot = self._runs[waiting[0]].snapshot
                    alike = [each for each in waiting if self._runs[each].snapshot == snapshot]
                    runs = [self._runs[each] for each in alike[: MAX_SIDE_BY_SIDE * runner.threads]]
                    rows.update(zip(alike, self._rows(runs, runner, show), strict=False))
        table = [each.shown | rows[place] for place, each in enumerate(self.variants)]
        return pl.DataFrame(table, infer_schema_length=None)

    def _rows(self, runs: Sequence[Settings], runner: Runner, show: ShowShare) -> list[Row]:
        def show_taken(taken: int) -> None:
            show(len(runs) * taken / runner.pings.total)

        if isinstance(runner, LocalRunner):
            results = [self._pass_here(runs, runner.pings, show_taken)]
        else:
            from stream_engine.sweeps.on_dask import passes_on_dask

            on_dask = cast("DaskRunner", runner)
            results = passes_on_dask(on_dask, runs, self._selection, self._names, show_taken)
        rejected = sum((each.counts() for each in runner.reading_rejects()), results[0].rejected)
        if diagnosis := runner.pings.diagnose(results[0].taken, rejected):
            raise InputError(diagnosis)
        return [row for result in results for row in result.rows]

    def _pass_here(
        self, runs: Sequence[Settings], pings: FeedSpan, show_taken: Callable[[int], None]
    ) -> PassResult:
        while True:
            attempt = Pass(runs, self._selection, self._names, self._reads)
            for batch in pings.batches():
                attempt.add(batch)
                if attempt.is_void:
                    break
                show_taken(attempt.taken)
            if result := attempt.finish():
                return result


def _reads_alike(first: Settings, other: Settings, feed: Feed) -> bool:
    """`cluster.radius_m` rejects fixes only in a feed that states their accuracy."""
    if "accuracy" in feed.findings.qualifiers:
        return other.input == first.input
    return other.input.with_cluster_radius(first.cluster.radius_m) == first.input
