"""Processor time spent in a block, less any that numba spent compiling or loading kernels."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event


class Stopwatch(event.Listener):  # type: ignore[misc]
    def __init__(self) -> None:
        self.seconds = 0.0
        self._depth = 0

    @contextmanager
    def running(self) -> Iterator[None]:
        with event.install_listener("numba:compiler_lock", self):
            self.seconds -= time.process_time()
            yield
            self.seconds += time.process_time()

    def on_start(self, _: Any) -> None:
        self.seconds += 0 if self._depth else time.process_time()
        self._depth += 1

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        self.seconds -= 0 if self._depth else time.process_time()
