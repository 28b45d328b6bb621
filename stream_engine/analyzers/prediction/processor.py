"""Sharing prediction among the processor's cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

Part = TypeVar("Part")
Result = TypeVar("Result")

MAX_THREADS = 4
"""More would only queue for the interpreter's lock."""


def on_threads(work: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """The results, in order. `NUMBA_NUM_THREADS` can lower the number of threads."""
    threads = min(len(parts), MAX_THREADS, numba.config.NUMBA_NUM_THREADS)
    if threads < 2:
        return list(map(work, parts))
    with ThreadPoolExecutor(threads, "prediction") as pool:
        return list(pool.map(work, parts))
