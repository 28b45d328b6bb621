"""Divides a sweep's runs among Dask's workers. Each part is a pass, and a chain of tasks."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from stream_engine.core.analyzer import Selection
from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.runners.on_dask.chain import Chain, Checkpoints, Resumable
from stream_engine.runners.on_dask.cluster import Future
from stream_engine.runners.on_dask.job import Job
from stream_engine.runners.on_dask.parcel import Parcel
from stream_engine.runners.on_dask.runner import WINDOW_ROWS, DaskRunner
from stream_engine.runners.on_dask.windows import Window, ahead
from stream_engine.sweeps.passes import Pass, PassResult
from stream_engine.sweeps.sharing import Known, Reads

_WINDOWS_AHEAD = 3


class _Passing(Resumable):
    def __init__(
        self, jobs: Sequence[Job], selection: Selection, names: Sequence[str], known: Known
    ) -> None:
        runs = [job.settings for job in jobs]
        self._reads = Reads(runs, known)
        self._pass = Pass(runs, selection, names, self._reads)

    def advance(self, block: Parcel[list[Pings]] | None, place: int) -> tuple[Parcel[Any]]:
        """The pings taken, the result at the end, and the reads if they have made it void."""
        for pings in () if block is None else block[place]:
            self._pass.add(pings)
        result = self._pass.finish() if block is None else None
        known = self._reads.known if self._pass.is_void else None
        return (Parcel([self._pass.taken, result, known]),)

    def save(self) -> Iterator[Any]:
        yield self._reads.known if self._pass.is_void else None
        yield from () if self._pass.is_void else self._pass.save()

    def restore(self, saved: Parcel[Any]) -> None:
        parts = iter(saved)
        if known := next(parts):
            self._reads.learn(known)
        else:
            self._pass.restore(parts)


def passes_on_dask(
    runner: DaskRunner,
    runs: Sequence[Settings],
    selection: Selection,
    names: Sequence[str],
    show: Callable[[int], None],
) -> list[PassResult]:
    """Neighbours in the grid differ least, so they stay together. `show` gets the pings taken."""
    size = math.ceil(len(runs) / runner.cluster.threads)
    parts = [list(map(Job, runs[start : start + size])) for start in range(0, len(runs), size)]
    known: list[Known] = [{} for _ in parts]
    while True:
        makers = [
            partial(_Passing, j, selection, names, k) for j, k in zip(parts, known, strict=True)
        ]
        chains = [Chain(runner.cluster, "sweep", make, [seat]) for seat, make in enumerate(makers)]
        submitted = partial(_submitted, chains, Checkpoints(chains))
        for futures in ahead(map(submitted, runner.windows(runs[0], WINDOW_ROWS)), _WINDOWS_AHEAD):
            taken, results, learned = zip(*runner.cluster.gather(futures), strict=True)
            if any(learned):
                known = [new or old for new, old in zip(learned, known, strict=True)]
                break
            show(taken[0])
        else:
            return list(results)


def _submitted(chains: Sequence[Chain], checkpoints: Checkpoints, window: Window) -> list[Future]:
    checkpoints.take_if_due()
    return [chain.advance(*window)[0] for chain in chains]
