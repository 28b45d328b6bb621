"""Zones and wandering objects, for the tests of stops, visits and occupancy."""

import json
import random
from datetime import datetime

from stream_engine.core.analyzer import Selection
from stream_engine.core.identity import Share
from stream_engine.core.settings.base import FileContent
from stream_engine.engine.stages import Shard
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.testing import through_storage
from tests.support.scenes import HOME, as_pings, place, settings_with


def zone(name, kind, coordinates, **properties):
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": {"name": name, **properties}}


def circle(name, radius_m, center=HOME, **properties):
    return zone(name, "Point", list(center), radius_m=radius_m, **properties)


def zone_file(*zones):
    return FileContent("zones.geojson", json.dumps({"features": zones}).encode())


def settings_for(*zones, **sections):
    """No ping is a jump under them."""
    incidents = {"zones": zone_file(*zones) if zones else None} | sections.pop("incidents", {})
    return settings_with(input={"max_speed_m_s": 0}, incidents=incidents, **sections)


def wanderers(seed, origin, objects=6, pings=25):
    """They stand, drift, leap and fall silent, within 300 m. Many pings share a time."""
    rng, rows = random.Random(seed), []
    for name in range(objects):
        time_s, east_m, north_m = 0, 0, 0
        for _ in range(pings):
            time_s += rng.choices((10, 20, 70, 200, 210, 900), (6, 6, 6, 1, 1, 1))[0]
            step_m = rng.choice((3, 20, 20, 150))
            east_m, north_m = (
                min(max(each + rng.gauss(0, step_m), -300), 300) for each in (east_m, north_m)
            )
            rows.append((f"van-{name}", time_s + 5, *place(east_m, north_m, origin)))
    return rows


def sharded_events(rows, settings, only, shards=1, restores=False):
    """Of one shard after another, each restored at every tick if it `restores`."""
    builder, events = TickBuilder(settings), []
    ticks = list(builder.ticks_of([as_pings(rows)]))
    for index in range(shards):
        selection = Selection((only,), Share(index, shards))
        shard = Shard(settings, selection)
        for tick in ticks:
            events += shard.advance(tick)
            if restores:
                state, shard = through_storage(shard.save()), Shard(settings, selection)
                shard.restore(state)
        events += shard.finish(builder.last_pings)
    return events


def seconds(iso_time):
    return datetime.fromisoformat(iso_time).timestamp()
