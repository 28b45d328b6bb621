"""What every live source is, and how it waits after a failure."""

import asyncio
import logging
import random
from collections.abc import Callable
from typing import Protocol

from stream_engine.feeds.findings import Findings
from stream_engine.feeds.values.validation import Decoded

log = logging.getLogger(__name__)

MAX_BACKOFF_S = 60

Deliver = Callable[[Decoded], None]


class LiveSource(Protocol):
    @property
    def name(self) -> str:
        """The host and port alone, since the rest of an address may hold a key or an id."""

    @property
    def findings(self) -> Findings: ...

    async def run(self, deliver: Deliver, stopping: asyncio.Event) -> None:
        """Until `stopping` is set. Raises `EngineError` if the feed turns us away at the start."""


class Backoff:
    """Doubles the wait after each failure in a row, and logs only what changes."""

    def __init__(self, name: str, first_s: float, max_s: float = MAX_BACKOFF_S) -> None:
        self._name, self._first_s, self._max_s = name, first_s, max_s
        self._wait_s = 0.0
        self._problem: str | None = None

    def fail(self, problem: str, at_least_s: float = 0) -> float:
        """Gives the seconds to wait."""
        self._wait_s = max(min(2 * self._wait_s, self._max_s), self._first_s)
        wait_s = max(self._wait_s * random.uniform(1, 1.25), at_least_s)
        if problem != self._problem:
            log.warning("%s: %s Trying again in %.0f s.", self._name, problem, wait_s)
        self._problem = problem
        return wait_s

    def succeed(self) -> None:
        if self._problem:
            log.info("%s works again.", self._name)
        self._wait_s, self._problem = 0, None
