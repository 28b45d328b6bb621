"""Scenes for the map's tests, and readers of what it writes."""

import base64
import gzip
import json
import re
from collections import defaultdict
from contextlib import contextmanager

from stream_engine.core.analyzer import Selection
from stream_engine.core.rejects import Rejects
from stream_engine.engine.pipeline import Engine
from stream_engine.web.background import MapServer, serve_in_background
from stream_engine.web.report import ReplayPage
from tests.support.scenes import HOME, pings_of, place, settings_with

TOKEN = "correct-horse+battery/staple="


def rally(minutes=20, size=12, origin=HOME, driver="driver"):
    """Some objects stand together, and one drives east past them."""
    standing = {f"cab-{n}": place(n % 4 * 30 - 45, n // 4 * 30, origin) for n in range(size)}
    drive = (place(300 * minute - 3000, 900, origin) for minute in range(minutes))
    return pings_of([{**standing, driver: at} for at in drive])


def report_of(batches, settings, *only, ids=False):
    engine = Engine(settings, Selection(only))
    report = ReplayPage(settings, Rejects.concat([]), ids=ids)
    for step in engine.run(batches):
        report.observe(step)
    return report.html()


@contextmanager
def live_map_of(batches, settings):
    """A server that shows the last tick."""
    with serve_in_background(settings, None) as server:
        show_all(server, batches, settings)
        yield server


@contextmanager
def fleet_map(pings_by_fleet):
    """A server with a token, and a map for each fleet."""
    settings = settings_with(input={"fleet": "fleet"}, http={"port": 0, "token": TOKEN})
    maps = defaultdict(lambda: MapServer(settings, None))
    for fleet, pings in pings_by_fleet.items():
        show_all(maps[fleet], [pings], settings_with())

    async def fleets():
        return sorted(pings_by_fleet)

    with serve_in_background(settings, None) as server:
        server.fleets, server.latest = fleets, lambda fleet: maps[fleet].latest(fleet)
        server.find = lambda search: maps[search.fleet].find(search)
        yield server


def show_all(server, batches, settings):
    engine = Engine(settings, Selection())
    for step in engine.run(batches):
        server.show(step)


def document_in(html):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])


def unpack(packed):
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def frames_of(document):
    return [unpack(packed) for _, packed in document["frames"]]
