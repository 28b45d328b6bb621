"""A server with the map's and the actions' routes, on a topic that is a list."""

import asyncio
import json
import threading
import urllib.error
import urllib.request
from contextlib import AsyncExitStack, contextmanager
from typing import NamedTuple

from stream_engine.actions.register import ActionRegister
from stream_engine.kafka.client.connection import BrokerTroubleError
from stream_engine.web.action_routes import action_routes
from stream_engine.web.background import MapServer
from stream_engine.web.routes import map_routes
from stream_engine.web.server import listen
from tests.support.maps import rally, show_all

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Answer(NamedTuple):
    status: int
    text: str
    headers: dict

    @property
    def json(self):
        return json.loads(self.text)


def ask(url, method="GET", body=None, token=None, **headers):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    try:
        response = _direct.open(urllib.request.Request(url, data, headers, method=method))
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return Answer(response.status, response.read().decode(), dict(response.headers))


class Desk(MapServer):
    def __init__(self, settings):
        super().__init__(settings, None)
        self.records, self.register, self.takes_writes = [], ActionRegister(), True

    async def fleets(self):
        return ["north", "south"]

    async def read(self, max_age_s=0):
        return self.register

    async def write(self, changes):
        if not self.takes_writes:
            raise BrokerTroubleError("Kafka failed to write (no answer).")
        for key, action in changes:
            self.records.append((key.encode(), action and action.encode()))
            self.register.take(*self.records[-1], len(self.records))

    def ask(self, path, *arguments, **options):
        return ask(self.url + path, *arguments, **options)

    def actions(self, query="", **options):
        return self.ask(f"actions.json{query}", **options).json["actions"]


@contextmanager
def desk_with_a_rally(settings, **scene):
    desk, loop, exits = Desk(settings), asyncio.new_event_loop(), AsyncExitStack()
    show_all(desk, [rally(**scene)], settings.model_copy(update={"input": _no_fleet(settings)}))
    routes = [*map_routes(settings, desk), *action_routes(settings, desk, desk)]
    listening = exits.enter_async_context(listen(routes, "127.0.0.1", 0))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        desk.url = asyncio.run_coroutine_threadsafe(listening, loop).result() + "/"
        view, _ = asyncio.run_coroutine_threadsafe(desk.latest(""), loop).result()
        desk.incident = json.loads(view.incident_rows)[0]["id"]
        yield desk
    finally:
        asyncio.run_coroutine_threadsafe(exits.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def _no_fleet(settings):
    return settings.input.model_copy(update={"fleet": None})
