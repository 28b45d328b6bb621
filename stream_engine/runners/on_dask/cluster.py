"""Gives tasks to a Dask cluster."""

import uuid
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from operator import getitem
from typing import Any, TypeAlias

from distributed import Client, KilledWorker, as_completed
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from stream_engine.core.errors import EngineError
from stream_engine.runners.on_dask.same_code import own_fingerprint, run_if_same_code

Future: TypeAlias = Any
_URGENT = 1 << 40
_GONE = "The Dask scheduler is gone, or the job was cancelled there."


class Cluster:
    def __init__(self, client: Client) -> None:
        self._client, self._submitted = client, 0

    @property
    def threads(self) -> int:
        """How many tasks it can run at once."""
        return max(1, len(self._seats()))

    def workers_at(self, seats: Sequence[int]) -> list[str | None]:
        """Each thread is a seat. Numbers past the last seat go round again."""
        workers = self._seats()
        return [workers[seat % len(workers)] if workers else None for seat in seats]

    def _seats(self) -> list[str]:
        try:
            threads = sorted(self._client.nthreads().items())
        except OSError:
            raise EngineError(_GONE) from None
        return [worker for worker, count in threads for _ in range(count)]

    def submit(
        self,
        name: str,
        work: Callable[..., Any],
        *arguments: Any,
        is_urgent: bool = False,
        at: str | None = None,
    ) -> Future:
        """Tasks run in the order of submission, so that little waits in memory. Urgent ones are
        short, or keep the client waiting, and go first. `at` is a worker to prefer."""
        self._submitted += 1
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # `hold` means to.
            return self._client.submit(
                run_if_same_code,
                own_fingerprint(),
                work,
                *arguments,
                key=f"{name}-{uuid.uuid4().hex}",
                priority=_URGENT * is_urgent - self._submitted,
                workers=at and [at],
                allow_other_workers=bool(at),
            )

    def parts(self, result: Future, count: int) -> list[Future]:
        """Of a tuple. Each can then go its own way."""
        return [self.submit("part", getitem, result, i, is_urgent=True) for i in range(count)]

    def hold(self, value: object) -> Future:
        """It passes through the scheduler, which can give it again to replace a lost worker's."""
        return self.submit("hold", _same, value, is_urgent=True)

    def wait_for_any(self, futures: list[Future]) -> None:
        next(as_completed(futures, loop=self._client.loop))

    def gather(self, futures: list[Future]) -> list[Any]:
        return list(self._client.gather(futures))


@contextmanager
def failure_explained() -> Iterator[None]:
    try:
        yield
    except KilledWorker:
        raise EngineError(
            "Several Dask workers died on the same task. They may need more memory."
        ) from None
    except (CancelledError, ClosedClientError, CommClosedError):
        raise EngineError(_GONE) from None


def _same(value: object) -> object:
    return value
