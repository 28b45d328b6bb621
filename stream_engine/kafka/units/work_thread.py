"""A thread to compute on, so that the event loop keeps up its heartbeats.

Python waits at exit for an executor's threads. It does not wait for this one, so a worker that is
told to stop leaves even in the middle of a compilation.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar, TypeVarTuple

Arguments = TypeVarTuple("Arguments")
Result = TypeVar("Result")


class WorkThread:
    def __init__(self, count_cpu_s: Callable[[float], object] = lambda _: None) -> None:
        self._count_cpu_s = count_cpu_s
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    async def run(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
        future: Future[Result] = Future()
        self._jobs.put((partial(function, *arguments), future))
        return await asyncio.wrap_future(future)

    def close(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        while self._do_next():
            pass

    def _do_next(self) -> bool:
        """Its own function, so that nothing of a job stays alive while the thread waits."""
        if (job := self._jobs.get()) is None:
            return False
        (function, future), started_s = job, time.thread_time()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function())
            except BaseException as error:
                future.set_exception(error)
        self._count_cpu_s(time.thread_time() - started_s)
        return True
