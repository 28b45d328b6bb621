"""The routes that acknowledge, mute and draw. docs/reference/actions.md describes them.

They change things only by PUT and DELETE. No form can send those, and a browser lets another site's
script send them only after a preflight, which is never granted.
"""

import asyncio
import contextlib
import hashlib
import math
import re
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any, Protocol

import msgspec
import orjson
from aiohttp import web

from stream_engine.actions.limits import MAX_CHANGES_A_MINUTE, ChangeRate, lack_of_room, outdated
from stream_engine.actions.record import MAX_RECORD_BYTES, Action, Key, Kind, feature_of
from stream_engine.actions.register import ActionRegister
from stream_engine.actions.requests import read_acknowledgement, read_mute, read_zone
from stream_engine.analyzers.drawn_zones import names_in_file, with_drawn_zones
from stream_engine.analyzers.map_history.incident_log import MAX_OPEN
from stream_engine.analyzers.zones import ZoneSettings
from stream_engine.core.errors import EngineError
from stream_engine.core.fleets import settings_for
from stream_engine.core.settings import Settings
from stream_engine.web.access import check_fleet
from stream_engine.web.answers import HEADERS, json_response
from stream_engine.web.routes import MapSource
from stream_engine.web.settings import HttpSettings

FRESH_S = 0.5
ANSWER_S = 10
MAP_DELAY_S = 4
"""A hook may hear of an incident this long before the map shows it."""

_INCIDENT_ID = re.compile(r"incident-[!-~]{1,190}")
_OBJECT_PAGE_ID = re.compile(r"(?!incident)[a-z]{1,20}-[0-9a-f]{24}")
"""Only the alerts worker knows which of these are open."""


class ActionStore(Protocol):
    """Each method raises `EngineError` if it fails."""

    async def read(self, max_age_s: float = 0) -> ActionRegister: ...

    async def write(self, changes: Sequence[tuple[Key, Action | None]]) -> None: ...


def action_routes(settings: Settings, store: ActionStore, views: MapSource) -> list[web.RouteDef]:
    own = _Handlers(settings, store, views)
    of_incident = "/incidents/{id}/{kind:acknowledgement|mute}"
    return [
        web.get("/actions.json", own.list_actions),
        web.get("/zones.geojson", own.list_zones),
        web.put(of_incident, own.act_on_incident),
        web.delete(of_incident, own.undo_on_incident),
        web.put("/zones", own.draw_zone),
        web.delete("/zones", own.delete_zone),
    ]


class _Handlers:
    def __init__(self, settings: Settings, store: ActionStore, views: MapSource) -> None:
        self._settings, self._store, self._views = settings, store, views
        self._rate, self._turn = ChangeRate(), asyncio.Lock()

    async def list_actions(self, request: web.Request) -> web.Response:
        fleet, now_s = check_fleet(request, self._settings), time.time()
        async with _asking():
            register = await self._store.read(FRESH_S)
        rows = [
            _row(Key(kind, fleet, subject), action)
            for kind in ("acknowledgement", "mute", "zone")
            for subject, action in register.of(kind, fleet).items()
            if action.holds_at(now_s)
        ]
        digest = hashlib.sha256(orjson.dumps(rows)).hexdigest()[:16]
        is_known = request.query.get("unless") == digest
        return json_response({"digest": digest, "actions": None if is_known else rows})

    async def list_zones(self, request: web.Request) -> web.Response:
        fleet = check_fleet(request, self._settings)
        async with _asking():
            drawn = (await self._store.read()).drawn_zones(fleet)
        features = orjson.loads(drawn or b"[]")
        if "with_file" in request.query:
            file = with_drawn_zones(settings_for(self._settings, fleet), drawn)[ZoneSettings].zones
            features = orjson.loads(file.content)["features"] if file else []
        return json_response({"type": "FeatureCollection", "features": features})

    async def act_on_incident(self, request: web.Request) -> web.Response:
        key = self._key_of_incident(request)
        read = read_mute if key.kind == "mute" else read_acknowledgement
        with _reading(key.kind):
            action = read(await _body(request), time.time())
        return await self._put(key, action, await self._open_ids_with(key))

    async def undo_on_incident(self, request: web.Request) -> web.Response:
        return await self._delete(self._key_of_incident(request))

    async def draw_zone(self, request: web.Request) -> web.Response:
        fleet = self._check_actor(request)
        with _reading("zone"):
            key, action = read_zone(await _body(request), fleet, time.time())
        self._refuse_zone_of_file(key)
        async with _asking():
            if fleet and fleet not in await self._views.fleets():
                raise web.HTTPNotFound(text="No fleet of that name has sent positions.")
        return await self._put(key, action, set())

    async def delete_zone(self, request: web.Request) -> web.Response:
        fleet = self._check_actor(request)
        if not (name := request.query.get("name", "").strip()):
            raise web.HTTPBadRequest(text="Name the zone, as in /zones?name=Depot.")
        key = Key("zone", fleet, name)
        async with _asking():
            if not (await self._store.read()).get(key):
                self._refuse_zone_of_file(key)
        return await self._delete(key)

    def _check_actor(self, request: web.Request) -> str:
        """Gives the fleet. Behind a proxy, `Host` need not be the name that the browser used."""
        fleet, headers = check_fleet(request, self._settings, to_act=True), request.headers
        is_foreign = headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        if self._settings[HttpSettings].secret is None and "Origin" in headers:
            is_foreign |= headers["Origin"].partition("://")[2] != headers.get("Host")
        if is_foreign:
            raise web.HTTPForbidden(text="Another website may not act here.")
        return fleet

    def _key_of_incident(self, request: web.Request) -> Key:
        fleet, subject = self._check_actor(request), request.match_info["id"]
        if not (_INCIDENT_ID.fullmatch(subject) or _OBJECT_PAGE_ID.fullmatch(subject)):
            raise web.HTTPNotFound(text="That is no incident's id. /incidents.json lists them.")
        kind: Kind = "mute" if request.match_info["kind"] == "mute" else "acknowledgement"
        return Key(kind, fleet, subject)

    def _refuse_zone_of_file(self, key: Key) -> None:
        if key.subject in names_in_file(settings_for(self._settings, key.fleet)):
            raise web.HTTPConflict(text="A zone of that name is in the file incidents.zones.")

    async def _open_ids_with(self, key: Key) -> set[str]:
        """The fleet's open incidents. Raises if the key's is not among them."""
        deadline_s = time.monotonic() + MAP_DELAY_S
        while True:
            async with _asking():
                view, _ = await self._views.latest(key.fleet)
            ids = {row["id"] for row in orjson.loads(view.incident_rows)} if view else set()
            may_be_unlisted = len(ids) >= MAX_OPEN or _OBJECT_PAGE_ID.fullmatch(key.subject)
            if view and (key.subject in ids or may_be_unlisted):
                return ids
            if time.monotonic() > deadline_s:
                raise web.HTTPNotFound(text="That incident is not open. It may have ended.")
            await asyncio.sleep(FRESH_S)

    async def _put(self, key: Key, action: Action, open_ids: set[str]) -> web.Response:
        async with self._changing() as register:
            old, now_s = register.get(key), time.time()
            if old and old == msgspec.structs.replace(action, time=old.time):
                return json_response(_row(key, old))
            if reason := lack_of_room(register, key, now_s):
                raise web.HTTPConflict(text=reason)
            await self._write(key, action, outdated(register, key, open_ids, now_s))
        return json_response(_row(key, action))

    async def _delete(self, key: Key) -> web.Response:
        async with self._changing() as register:
            if register.get(key):
                await self._write(key, None, [])
        return web.Response(status=204, headers=HEADERS)

    @contextlib.asynccontextmanager
    async def _changing(self) -> AsyncIterator[ActionRegister]:
        """One change at a time, each against all that Kafka holds."""
        async with contextlib.AsyncExitStack() as exits:
            async with _asking():
                await exits.enter_async_context(self._turn)
                register = await self._store.read()
            yield register

    async def _write(self, key: Key, action: Action | None, removed: list[Key]) -> None:
        if wait_s := math.ceil(self._rate.admit(key.fleet, time.monotonic())):
            raise web.HTTPTooManyRequests(
                text=f"That is over {MAX_CHANGES_A_MINUTE} changes a minute. Wait {wait_s} s.",
                headers={"Retry-After": str(wait_s)},
            )
        async with _asking(" It may or may not have been taken, and is safe to send again."):
            await self._store.write([*((each, None) for each in removed), (key, action)])


def _row(key: Key, action: Action) -> dict[str, Any]:
    fields = {"kind": key.kind, "zone" if action.zone else "incident": key.subject}
    fields |= {"time": msgspec.to_builtins(action.time), "by": action.by, "note": action.note}
    if action.zone:
        return fields | {"feature": feature_of(key, action.zone)}
    return fields | ({"until": msgspec.to_builtins(action.until)} if action.until else {})


async def _body(request: web.Request) -> bytes:
    return await request.clone(client_max_size=MAX_RECORD_BYTES).read()


@contextlib.contextmanager
def _reading(kind: Kind) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"The {kind} is refused: {error}.", headers=HEADERS) from None


@contextlib.asynccontextmanager
async def _asking(consequence: str = "") -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(ANSWER_S):
            yield
    except (EngineError, TimeoutError) as error:
        reason = str(error) or "Kafka does not answer."
        raise web.HTTPServiceUnavailable(text=reason + consequence, headers=HEADERS) from None
