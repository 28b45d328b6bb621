import json
from datetime import datetime

import numpy as np
import pytest

from stream_engine.core.errors import InputError
from stream_engine.core.geo.sphere import unit_vectors
from stream_engine.core.settings.base import FileContent
from stream_engine.core.zones.lookup import Ruling, Zones
from stream_engine.core.zones.schedule import parse_schedule
from stream_engine.core.zones.zone_file import read_zones

MONDAY_NOON = datetime(2026, 3, 2, 12)


def square(west, south, side):
    east, north = west + side, south + side
    return [[west, south], [east, south], [east, north], [west, north], [west, south]]


def feature(*rings, **properties):
    geometry = {"type": "Polygon", "coordinates": rings}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def read(content, has_timezone=True):
    return Zones(read_zones(FileContent("zones.geojson", content), has_timezone=has_timezone))


def zones_of(*features, **options):
    return read(json.dumps({"type": "FeatureCollection", "features": features}).encode(), **options)


def ruling(zones, *points, local=MONDAY_NOON):
    lon, lat = np.array(points, np.float64).T.copy()
    return zones.ruling(unit_vectors(lon, lat), local)


def test_the_smallest_zone_names_and_the_smallest_with_a_rule_rules():
    zones = zones_of(
        feature(square(0, 0, 10), name="Port", capacity=80), feature(square(1, 1, 1), name="Quay")
    )
    assert ruling(zones, (1.5, 1.5)) == Ruling("Quay", False, 80)
    assert ruling(zones, (5, 5)) == Ruling("Port", False, 80)
    assert ruling(zones, (11, 5)) == Ruling()


def test_a_hole_is_outside():
    zones = zones_of(feature(square(0, 0, 10), square(4, 4, 2), name="Ring"))
    assert [ruling(zones, point).name for point in ((5, 5), (3, 5))] == [None, "Ring"]


def test_a_muted_zone_does_not_silence_what_mostly_lies_outside_it():
    zones = zones_of(feature(square(4, 4, 2), name="Depot", mute=True))
    assert ruling(zones, (3, 5), (5, 5), (7, 5)) == Ruling("Depot", False)
    assert ruling(zones, (4.5, 5), (5, 5), (7, 5)) == Ruling("Depot", True)


def test_a_circle_may_straddle_the_antimeridian():
    point = {"type": "Point", "coordinates": [179.999, -17, 12.0]}
    zones = zones_of({"geometry": point, "properties": {"name": "Anchorage", "radius_m": 500}})
    names = [ruling(zones, (lon, -17)).name for lon in (179.996, -179.998, -179.99)]
    assert names == ["Anchorage", "Anchorage", None]


def test_outside_its_schedule_a_zone_only_names():
    zones = zones_of(feature(square(0, 0, 1), name="Market", mute=True, schedule="Sa 06:00-14:00"))
    assert ruling(zones, (0.5, 0.5)) == Ruling("Market", False)
    assert ruling(zones, (0.5, 0.5), local=datetime(2026, 3, 7, 6)) == Ruling("Market", True)


@pytest.mark.parametrize(
    ("schedule", "inside", "outside"),
    [
        ("Mo-Fr 07:00-19:00", "2026-03-06 18:59", "2026-03-06 19:00"),
        ("Fri - Mon", "2026-03-02 23:59", "2026-03-03 00:00"),
        ("22:00-6:00", "2026-03-03 05:59", "2026-03-03 06:00"),
        ("Su 22:00\N{EN DASH}02:00", "2026-03-02 01:00", "2026-03-01 01:00"),
        ("Tuesday, Thursday 12:00-24:00; ", "2026-03-05 23:59", "2026-03-04 13:00"),
        ("Mo; 2026-06-13 18:00-02:00", "2026-06-14 01:00", "2026-06-20 19:00"),
    ],
)
def test_schedules(schedule, inside, outside):
    periods = parse_schedule(schedule)
    assert any(period.holds(datetime.fromisoformat(inside)) for period in periods)
    assert not any(period.holds(datetime.fromisoformat(outside)) for period in periods)


def test_only_a_zone_that_asks_has_arrivals():
    features = [feature(square(0, 0, 1), name="Pier", **own) for own in ({}, {"arrivals": True})]
    file = FileContent("zones.geojson", json.dumps({"features": features}).encode())
    assert [zone.arrivals for zone in read_zones(file, has_timezone=False)] == [False, True]


def test_a_file_as_a_gis_program_saves_it():
    ring = [[*point, 0] for point in square(0, 0, 1)[::-1]]
    saved = feature(ring, NAME=" Dépôt ", Mute="false", CAPACITY="40", schedule=None, fid=7)
    saved["geometry"] = {"type": "MultiPolygon", "coordinates": [[ring]]}
    content = json.dumps(saved, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    assert ruling(read(content.encode("utf-8-sig")), (0.5, 0.5)) == Ruling("Dépôt", False, 40)


@pytest.mark.parametrize(
    ("zone", "message"),
    [
        (feature(square(551_000, 4_180_000, 90), name="UTM"), "EPSG:4326"),
        (feature(square(0, 0, 1), title="Depot"), "none of the properties"),
        (feature(square(0, 0, 1), arrivals=True), "arrivals, so it needs a name"),
        (feature(square(0, 0, 1), capacity="many"), "capacity should be a valid integer"),
        (feature(square(0, 0, 1), mute=True, schedule="9am-5pm"), "schedule: cannot read"),
        (feature(square(0, 0, 1), mute=True, schedule="25:00-26:00"), "not hours of a day"),
        (feature(square(0, 0, 1), mute=True, schedule="Mo"), "set incidents.timezone"),
        (feature([[0, 0], [1]], name="Short"), r"not lists of \[lon, lat\]"),
        (feature([[179, 0], [-179, 0], [179, 1]], name="Fiji"), "antimeridian"),
        ({"geometry": {"type": "Point"}, "properties": {"name": "Pin"}}, "radius_m"),
        ("Depot", "not a GeoJSON Feature"),
    ],
)
def test_a_bad_zone_is_named_with_its_cause(zone, message):
    with pytest.raises(InputError, match=f"Zone 2 of zones.geojson: .*{message}"):
        zones_of(feature(square(0, 0, 1), name="Good"), zone, has_timezone=False)


@pytest.mark.parametrize("content", [b"", b"[]", b"<kml/>", b"[" * 100_000, b"\xff\xfe{\x00"])
def test_a_file_that_is_no_geojson_is_refused(content):
    with pytest.raises(InputError, match=r"zones\.geojson is not"):
        read(content)


def test_neighbouring_zones_never_share_a_point_of_their_border():
    south_east = feature([[0, 0], [2, 0], [2, 2]], name="South-east")
    north_west = feature([[0, 0], [2, 2], [0, 2]], name="North-west")
    east = feature(square(2, 0, 2), name="East")
    content = json.dumps({"features": [south_east, north_west, east]}).encode()
    zones = read_zones(FileContent("zones.geojson", content), has_timezone=False)
    points = np.array([(1.0, 1.0), (0.0, 1.0), (2.0, 1.0)])
    assert np.array_equal([zone.holds(points) for zone in zones], np.eye(3))
