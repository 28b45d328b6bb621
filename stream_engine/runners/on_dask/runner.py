"""Submits the tasks of each window, a few windows ahead of the one whose results it takes."""

import heapq
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise, starmap
from operator import attrgetter
from typing import Any

from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.core.analyzer import Declaration, Selection
from stream_engine.core.clusters import ClusteredTick
from stream_engine.core.fleets import settings_for
from stream_engine.core.rejects import Rejects
from stream_engine.core.settings import Settings
from stream_engine.engine.declarations import running
from stream_engine.engine.learning import RoutineLearner
from stream_engine.engine.pipeline import Step
from stream_engine.runners.on_dask import stages
from stream_engine.runners.on_dask.chain import Chain, Checkpoints, Resumable
from stream_engine.runners.on_dask.cluster import Cluster, Future, failure_explained
from stream_engine.runners.on_dask.delivery import encode
from stream_engine.runners.on_dask.job import Job
from stream_engine.runners.on_dask.stored import StoredPings
from stream_engine.runners.on_dask.turns import DETECTOR_SEAT, SHARD_SEAT, Turns
from stream_engine.runners.on_dask.windows import Window, ahead, copies_of, windows
from stream_engine.runners.runner import Runner, Use

WINDOW_ROWS = 400_000
"""Of snapshots, for each group of fleets."""
_PREDICTION_BYTES_FACTOR = 4
"""Paths are large, so with prediction a window has that many times fewer rows."""
_WINDOWS_AHEAD = 4

_Fleets = Mapping[str, int]
_Windows = Generator[Window, None, None]
_Submit = Callable[[Future], Sequence[Future | None]]
"""Takes a window's ticks, submits the tasks that follow, and gives what the client needs."""


class DaskRunner(Runner):
    def __init__(self, cluster: Cluster, job: Job, stored: StoredPings) -> None:
        self.cluster, self._job, self._stored = cluster, job, stored
        self.pings, self.fleets = stored.span, stored.survey.last_us

    @property
    def threads(self) -> int:
        return self.cluster.threads

    def reading_rejects(self) -> Iterator[Rejects]:
        with failure_explained():
            yield from self._stored.rejects()

    def steps(
        self, selection: Selection, use: Use, *, for_map: bool = False
    ) -> Generator[Step, None, None]:
        settings = self._job.settings
        ran = {d for each in self.fleets for d in running(settings_for(settings, each), selection)}
        predicts = any(each.provides is PredictedPaths for each in ran)
        with failure_explained():
            groups = self._groups(WINDOW_ROWS // (_PREDICTION_BYTES_FACTOR if predicts else 1))
            streams = [self._steps(g, selection, ran, use, for_map) for g in groups]
            yield from heapq.merge(*streams, key=attrgetter("time_s", "fleet"))

    def learn(self, learner: RoutineLearner) -> Iterator[int]:
        def results(group: _Group) -> Iterator[list[Any]]:
            learning = group.chain("learn", partial(stages.Learning, self._job), [0])
            return group.results(lambda ticks: learning.advance(ticks, self._clusters(ticks)))

        for of_window in zip(*map(results, self._groups(WINDOW_ROWS)), strict=True):
            for ((rejected, files, watched_s),) in of_window:
                learner.files |= files
                learner.watched_s |= watched_s
                yield rejected

    def windows(self, settings: Settings, rows: int) -> Iterator[Window]:
        return windows(self.cluster, self._stored.blocks(), settings.snapshot, rows)

    def _groups(self, rows: int) -> list["_Group"]:
        """The fleets are dealt out, by size, into a group for each thread."""
        self.accepted = self.duplicates = 0
        count = min(len(self.fleets), threads := self.cluster.threads)
        dealt: list[dict[str, int]] = [{} for _ in range(count)]
        loads = [0] * count
        sizes = {fleet: self.pings.feed.pings_by_fleet.get(fleet, 1) for fleet in self.fleets}
        for fleet, pings in sorted(sizes.items(), key=lambda each: -each[1]):
            lightest = loads.index(min(loads))
            dealt[lightest][fleet] = self.fleets[fleet]
            loads[lightest] += pings
        # A group's part of the seats is its part of the pings, but at least one.
        widths = [max(1, threads * load // sum(loads)) for load in loads]
        seats = starmap(range, pairwise(accumulate(widths, initial=0)))
        copies = copies_of(self.windows(self._job.settings, rows * sum(loads) // max(loads)), count)
        return [_Group(self, self._job, *each) for each in zip(dealt, seats, copies, strict=True)]

    def _clusters(self, ticks: Future) -> Future:
        work = partial(stages.clusters_of, self._job.settings.cluster)
        return self.cluster.submit("cluster", work, ticks, is_urgent=True)

    def _steps(
        self,
        group: "_Group",
        selection: Selection,
        ran: set[Declaration],
        use: Use,
        for_map: bool,
    ) -> Iterator[Step]:
        job, cluster = self._job, self.cluster
        predicting = sharding = detecting = None
        turns = Turns.among(len(group.seats), job.settings.snapshot.interval_s)
        if turns.copies > 1 and any(each.provides is PredictedPaths for each in ran):
            make = partial(stages.Predicting, job, selection)
            predicting = group.chain("predict", make, range(turns.copies))
        if any(each.per_object for each in ran):
            scoring = partial(stages.Sharding, job, selection)
            sharding = group.chain("shard", scoring, [SHARD_SEAT], 2)
        if not for_map:
            finding = partial(stages.Detecting, job, selection)
            detecting = group.chain("detect", finding, [DETECTOR_SEAT])
        needs_clusters = any(ClusteredTick in each.needs for each in ran)

        def submit(ticks: Future) -> Sequence[Future | None]:
            answers: list[Future] = []
            if predicting:
                for copy in range(turns.copies):
                    answers += predicting.advance(ticks, turns, copy, copy=copy)
            summaries = events = None
            if sharding:
                summaries, events = sharding.advance(ticks, use is Use.COUNT, turns, *answers)
            given = ticks, self._clusters(ticks) if needs_clusters else None, summaries
            detected = detecting.advance(*given) if detecting else given
            if sharding and use is Use.WRITE_JSON:
                events = cluster.submit("encode", encode, job.settings.name, events)
            return events, *detected

        # The map is drawn from the detector's living values, so for a map it runs here.
        here, unended = stages.Detecting(job, selection), len(group.fleets)
        for events, *detected in group.results(submit):
            steps = here.steps(*detected) if for_map else detected[0]
            for place, step in enumerate(steps):
                yield step._replace(per_object=events[place]) if events else step
                unended -= step.tick is None
            if not unended:  # Or the merge would wait for it to pass all later windows.
                group.windows.close()
                return


class _Group:
    """Fleets whose stages run in the same tasks."""

    def __init__(
        self, runner: DaskRunner, job: Job, fleets: _Fleets, seats: range, own: _Windows
    ) -> None:
        self._runner, self.windows = runner, own
        self.fleets, self.seats = fleets, seats
        self._chains: list[Chain] = []
        self._ticking = self.chain("ticks", partial(stages.Ticking, job, fleets), [-1], outputs=2)

    def chain(
        self, name: str, make: Callable[[], Resumable], seats: Iterable[int], outputs: int = 1
    ) -> Chain:
        """`seats` count within the group's own."""
        own = [self.seats[seat % len(self.seats)] for seat in seats]
        self._chains.append(Chain(self._runner.cluster, name, make, own, outputs))
        return self._chains[-1]

    def results(self, submit: _Submit) -> Iterator[list[Any]]:
        runner, checkpoints = self._runner, Checkpoints(self._chains)

        def submitted(window: Window) -> list[Future | None]:
            checkpoints.take_if_due()
            # Ticks and clusters are cheap. Made early, they leave no worker without a ready task.
            ticks, counts = self._ticking.advance(*window, is_urgent=True)
            return [counts, *submit(ticks)]

        accepted = duplicates = 0
        for futures in ahead(map(submitted, self.windows), _WINDOWS_AHEAD):
            counts, *results = runner.cluster.gather(futures)
            runner.accepted += counts[0] - accepted
            runner.duplicates += counts[1] - duplicates
            accepted, duplicates = counts
            yield results
