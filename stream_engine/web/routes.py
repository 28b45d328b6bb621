"""The live map's routes. docs/reference/http.md describes them."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

import msgspec
import orjson
from aiohttp import web

from stream_engine.analyzers.routine import local_timezone
from stream_engine.core.errors import EngineError, InputError
from stream_engine.core.fleets import settings_for
from stream_engine.core.settings import Settings
from stream_engine.core.times import iso_time
from stream_engine.web.access import check_access, check_fleet
from stream_engine.web.answers import HEADERS, json_response
from stream_engine.web.history import Found, Search
from stream_engine.web.live import View
from stream_engine.web.page import live_page, tiles_of
from stream_engine.web.settings import HttpSettings
from stream_engine.web.status import Pulse, Status, status_of


class MapSource(Protocol):
    """Each method raises `EngineError` if it cannot tell."""

    async def fleets(self) -> list[str]: ...

    async def latest(self, fleet: str) -> tuple[View | None, Pulse | None]: ...

    async def find(self, search: Search) -> Found: ...


class _Latest(NamedTuple):
    view: View | None
    status: Status
    problem: str | None = None

    def fields(self) -> dict[str, Any]:
        time_s = self.view and self.view.time_s
        return {
            "feed": self.status,
            "time": None if time_s is None else iso_time(time_s),
            "age_s": None if time_s is None else max(round(time.time() - time_s), 0),
        }

    def known_view(self) -> View:
        if self.view is None:
            raise _unavailable(self.problem or "The engine has no positions yet.")
        return self.view


def map_routes(settings: Settings, source: MapSource) -> list[web.RouteDef]:
    http = settings[HttpSettings]
    page, drawing = live_page(http), asyncio.Lock()

    async def latest(request: web.Request, *, has_no_fleet: bool = False) -> _Latest:
        try:
            if has_no_fleet:
                await source.fleets()
                return _Latest(None, Status.WAITING)
            view, pulse = await source.latest(check_fleet(request, settings))
        except EngineError as error:
            return _Latest(None, Status.UNREACHABLE, str(error))
        return _Latest(view, status_of(view, pulse, time.time()))

    async def show_page(_: web.Request) -> web.Response:
        return web.Response(text=page, content_type="text/html", headers=HEADERS)

    async def show_fleets(request: web.Request) -> web.Response:
        if only := check_access(request, http).only_fleet:
            return json_response([only])
        with _asking():
            return json_response(await source.fleets() if settings.input.fleet else [])

    async def show_status(request: web.Request) -> web.Response:
        now = await latest(request)
        return json_response({**now.fields(), "problem": now.problem})

    async def show_page_status(request: web.Request) -> web.Response:
        """Small enough to poll. The page asks for the document only when `made_s` changes."""
        access, reading = check_access(request, http), settings.input
        is_unnamed = not (access.only_fleet or reading.only_fleet or request.query.get("fleet"))
        now = await latest(request, has_no_fleet=bool(reading.fleet) and is_unnamed)
        return json_response(
            {
                "feed": now.status,
                "problem": now.problem,
                "made_s": now.view and now.view.made_s,
                "now_s": time.time(),
                "name": settings.name,
                "has_fleets": bool(reading.fleet),
                "may_act": access.may_act,
                "tiles": tiles_of(http),
            }
        )

    async def show_document(request: web.Request) -> web.Response:
        view = (await latest(request)).known_view()
        async with drawing:
            return json_response(await asyncio.to_thread(view.document_with_land))

    async def show_incidents(request: web.Request) -> web.Response:
        now = await latest(request)
        return _rows(orjson.loads(now.known_view().incident_rows), now)

    async def show_arrivals(request: web.Request) -> web.Response:
        now = await latest(request)
        if not (zone := request.query.get("zone", "").strip()):
            raise web.HTTPBadRequest(text="Name a zone, as in /arrivals.json?zone=Central.")
        if (rows := now.known_view().arrivals.rows(zone)) is None:
            raise web.HTTPNotFound(text='No zone of that name has "arrivals": true.')
        return _rows(rows, now)

    async def find(request: web.Request) -> Found:
        fleet = check_fleet(request, settings)
        with _asking():
            zone = local_timezone(settings_for(settings, fleet))
            return await source.find(Search.of(fleet, request.query, zone))

    async def show_history(request: web.Request) -> web.Response:
        return json_response((await find(request)).for_programs())

    async def show_page_history(request: web.Request) -> web.Response:
        return json_response(orjson.Fragment(msgspec.json.encode((await find(request))._asdict())))

    return [
        web.get("/", show_page),
        web.get("/map/status.json", show_page_status),
        web.get("/map/document.json", show_document),
        web.get("/map/history.json", show_page_history),
        web.get("/history.json", show_history),
        web.get("/status.json", show_status),
        web.get("/fleets.json", show_fleets),
        web.get("/incidents.json", show_incidents),
        web.get("/arrivals.json", show_arrivals),
    ]


def _rows(rows: list[dict[str, Any]], now: _Latest) -> web.Response:
    """Each row says how current it is. An empty list cannot, so it must be current."""
    fields = now.fields()
    if not (rows or now.status.follows_feed):
        raise _unavailable(
            f"There were none at {fields['time']}, and nothing later is known. "
            f"The status is {now.status}."
        )
    return json_response([row | fields for row in rows])


@contextlib.contextmanager
def _asking() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise web.HTTPBadRequest(text=str(error)) from None
    except EngineError as error:
        raise _unavailable(str(error)) from None


def _unavailable(reason: str) -> web.HTTPServiceUnavailable:
    return web.HTTPServiceUnavailable(text=reason, headers=HEADERS)
