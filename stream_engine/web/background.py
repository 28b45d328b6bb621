"""Serves the live map from a thread, beside an engine that runs in this process."""

import asyncio
import math
import threading
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from copy import deepcopy

from stream_engine.analyzers.incidents.analyzer import IncidentNews
from stream_engine.analyzers.map_history.analyzer import MapHistory
from stream_engine.analyzers.map_history.incident_log import IncidentLog
from stream_engine.core.analyzer import Values
from stream_engine.core.errors import EngineError
from stream_engine.core.settings import Settings
from stream_engine.core.times import NO_TIME
from stream_engine.engine.pipeline import Step
from stream_engine.web.history import Found, Search, search_among
from stream_engine.web.live import LiveMap, View
from stream_engine.web.routes import map_routes
from stream_engine.web.server import listen
from stream_engine.web.settings import HttpSettings
from stream_engine.web.status import Pulse, Status


class MapServer:
    """A view is made only when one is asked for, so a map that nobody watches costs little."""

    def __init__(self, settings: Settings, speed: float | None) -> None:
        self.url: str | None = None
        """None if it could not listen."""
        self._map, self._lock = LiveMap(settings, MapHistory(settings)), threading.Lock()
        self._past = IncidentLog(settings.snapshot.interval_s)
        self._unseen: Values | None = None
        self._view: View | None = None
        self._tick_gap_s = settings.snapshot.interval_s / speed if speed else 0
        self._tick_due_s = -math.inf

    def show(self, step: Step) -> None:
        """At a set speed, it first waits until the step is due."""
        time.sleep(max(self._tick_due_s - time.monotonic(), 0))
        self._tick_due_s = time.monotonic() + self._tick_gap_s
        if step.tick:
            with self._lock:
                self._map.observe(step.values)
                self._unseen = step.values
                if news := step.values.of(IncidentNews):
                    self._past.hear(news.events)

    async def fleets(self) -> list[str]:
        """For settings with `input.fleet`, which the simulated city knows nothing of."""
        return ["demo"]

    async def latest(self, fleet: str) -> tuple[View | None, Pulse]:
        with self._lock:
            if self._unseen:
                self._view, self._unseen = self._map.view(self._unseen), None
            return self._view, Pulse(Status.REPLAYING, NO_TIME, time.time())

    async def find(self, search: Search) -> Found:
        """Among those that a report of the run would keep."""
        with self._lock:
            histories = self._past.histories.values()
            found = search_among(histories, search)
            oldest_s = min((each.opened_s for each in histories), default=None)
            return Found(
                deepcopy(found[search.page]), len(found), oldest_s, not self._past.left_out
            )


@contextmanager
def serve_in_background(settings: Settings, speed: float | None) -> Iterator[MapServer]:
    """On a free port, if the one in the settings is taken. `speed` is a multiple of real time."""
    server, http = MapServer(settings, speed), settings[HttpSettings]
    loop, exits = asyncio.new_event_loop(), AsyncExitStack()

    async def start() -> str | None:
        for port in (http.port, 0):
            with suppress(EngineError, UnicodeError):
                listener = listen(map_routes(settings, server), http.host, port)
                return await exits.enter_async_context(listener) + "/"
        return None

    thread = threading.Thread(target=loop.run_forever, name="map", daemon=True)
    thread.start()
    try:
        server.url = asyncio.run_coroutine_threadsafe(start(), loop).result()
        yield server
    finally:
        asyncio.run_coroutine_threadsafe(exits.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
