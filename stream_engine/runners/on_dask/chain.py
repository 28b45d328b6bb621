"""Work that has state, as a chain of tasks.

Dask takes a task to be a pure function, and makes a lost result again from the results before it.
Saving and restoring the state in every task would cost more than the work. So each task hands the
living stage on to the next in a `Link`, and it is saved only if Dask moves or spills it.

A checkpoint brings the saved state to the client, which starts a new chain from it. Dask can then
forget the old one, and never has further to go back.
"""

import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from stream_engine.runners.on_dask.cluster import Cluster, Future
from stream_engine.runners.on_dask.parcel import Parcel

MIN_CHECKPOINT_INTERVAL_S = 20.0
MAX_CHECKPOINT_SHARE = 0.04
"""Of the time, spent waiting for checkpoints. A larger state is saved less often."""
_MIN_STATE_BYTES = 64 << 20


class Resumable(ABC):
    @abstractmethod
    def advance(self, *inputs: Any, **_: Any) -> tuple[Any, ...]:
        """Its outputs, which later calls must not change."""

    @abstractmethod
    def save(self) -> Iterable[Any]:
        """The state, in parts."""

    @abstractmethod
    def restore(self, saved: Parcel[Any], /) -> None:
        """Into a new one."""


class Link:
    """A stage between two tasks. If the second one runs again, it gets what it gave before."""

    def __init__(self, make: Callable[[], Resumable], saved: Parcel[Any] | None = None) -> None:
        self._make, self._saved = make, saved
        self._size_bytes = max(_MIN_STATE_BYTES, sys.getsizeof(saved))
        self._stage: Resumable | None = None
        self._result: tuple[Any, ...] | None = None
        self._lock = threading.Lock()

    def advance(self, *inputs: Any) -> tuple[Any, ...]:
        """The next link, and then the stage's outputs."""
        with self._lock:
            if self._result is None:
                following = Link(self._make)
                following._size_bytes = self._size_bytes
                stage, self._stage = self._stage or self._resumed(), None
                try:
                    self._result = (following, *stage.advance(*inputs))
                except BaseException as error:
                    self._result = (error,)  # The stage is half way, and of no further use.
                following._stage, self._saved = stage, None
            if isinstance(self._result[0], BaseException):
                raise self._result[0]
            return self._result

    def saved(self) -> Parcel[Any] | None:
        return Parcel(self._stage.save()) if self._stage else self._saved

    def __sizeof__(self) -> int:
        """Roughly. It keeps Dask from moving a stage lightly."""
        return self._size_bytes

    def _resumed(self) -> Resumable:
        stage = self._make()
        if self._saved is not None:
            stage.restore(self._saved)
        return stage

    def __getstate__(self) -> tuple[Any, ...]:
        with self._lock:
            return self._make, self.saved(), self._result

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Link.__init__(self, *state[:2])
        self._result = state[2]


class Chain:
    """The client's end. With several seats, each has a copy of the stage, in the same state.

    Dask cannot know what moving a stage costs, so each task names the worker that has it.
    """

    def __init__(
        self,
        cluster: Cluster,
        name: str,
        make: Callable[[], Resumable],
        seats: Sequence[int],
        outputs: int = 1,
    ) -> None:
        self._cluster, self._name, self._make, self._outputs = cluster, name, make, outputs
        self._seats = seats
        self.resume(None)

    def advance(self, *inputs: Any, copy: int = 0, is_urgent: bool = False) -> list[Future]:
        link, at = self._links[copy], self._workers[copy]
        result = self._cluster.submit(
            self._name, Link.advance, link, *inputs, is_urgent=is_urgent, at=at
        )
        self._links[copy], *outputs = self._cluster.parts(result, 1 + self._outputs)
        return outputs

    def save(self) -> Future:
        return self._cluster.submit("save", Link.saved, self._links[0])

    def resume(self, saved: Parcel[Any] | None) -> None:
        submit, held = self._cluster.submit, self._cluster.hold(saved) if saved else None
        self._workers = self._cluster.workers_at(self._seats)
        self._links = [submit("begin", Link, self._make, held, at=at) for at in self._workers]


class Checkpoints:
    def __init__(self, chains: Sequence[Chain]) -> None:
        self._chains = chains
        self._due_s = time.monotonic() + MIN_CHECKPOINT_INTERVAL_S

    def take_if_due(self) -> None:
        """Between two windows."""
        if not self._is_due():
            return
        start_s, saving = time.monotonic(), [chain.save() for chain in self._chains]
        for chain in self._chains:
            chain.resume(saving.pop(0).result())
        waited_s = time.monotonic() - start_s
        self._due_s = start_s + max(MIN_CHECKPOINT_INTERVAL_S, waited_s / MAX_CHECKPOINT_SHARE)

    def _is_due(self) -> bool:
        return time.monotonic() >= self._due_s
