"""The live map's routes."""

import time
from collections.abc import Awaitable, Callable

import orjson
from aiohttp import web

from stream_engine.core.errors import EngineError
from stream_engine.web.access import check_access
from stream_engine.web.live import View
from stream_engine.web.page import live_page, tiles_of
from stream_engine.web.settings import HttpSettings

ViewSource = Callable[[], Awaitable[View | None]]
"""The latest view, or None before the first tick. Raises `EngineError` if it cannot tell."""

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def map_routes(http: HttpSettings, source: ViewSource) -> list[web.RouteDef]:
    page = live_page(http)

    async def latest(request: web.Request) -> View | None:
        check_access(request, http)
        try:
            return await source()
        except EngineError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None

    async def show_page(_: web.Request) -> web.Response:
        return web.Response(text=page, content_type="text/html", headers=_HEADERS)

    async def show_status(request: web.Request) -> web.Response:
        """Small enough to poll. The page asks for the document only when `made_s` changes."""
        view = await latest(request)
        status = {
            "made_s": view and view.made_s,
            "age_s": view and max(time.time() - view.made_s, 0),
            "tiles": tiles_of(http),
        }
        return web.json_response(status, headers=_HEADERS)

    async def show_document(request: web.Request) -> web.Response:
        view = await latest(request)
        return _json(view.document if view else b"null")

    async def show_incidents(request: web.Request) -> web.Response:
        view = await latest(request)
        return _json(view.incident_rows if view else b"[]")

    async def show_arrivals(request: web.Request) -> web.Response:
        view = await latest(request)
        if not (zone := request.query.get("zone", "").strip()):
            raise web.HTTPBadRequest(text="Name a zone, as in /arrivals.json?zone=Central.")
        if (rows := view.arrivals.rows(zone) if view else []) is None:
            raise web.HTTPNotFound(text='No zone of that name has "arrivals": true.')
        return _json(orjson.dumps(rows))

    return [
        web.get("/", show_page),
        web.get("/map/status.json", show_status),
        web.get("/map/document.json", show_document),
        web.get("/incidents.json", show_incidents),
        web.get("/arrivals.json", show_arrivals),
    ]


def _json(body: bytes) -> web.Response:
    return web.Response(body=body, content_type="application/json", headers=_HEADERS)
