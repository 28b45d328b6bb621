import math

import numpy as np
import pytest
from geographiclib.geodesic import Geodesic

from stream_engine.analyzers.incidents import gazetteer
from stream_engine.analyzers.incidents.gazetteer import near, place_name, places_within
from tests.support.incidents import Script


@pytest.mark.parametrize(
    ("lon", "lat", "said"),
    [
        (20.9598, 52.2155, "near Ochota"),
        (21.003, 52.229, "near Śródmieście"),  # Warsaw's own point is nearer.
        (-122.394, 37.752, "near Mission District"),
        (32.55, 29.85, "14 km S of Suez"),
        (-179.9, -16.5, "79 km E of Labasa"),
    ],
)
def test_known_places(lon, lat, said):
    assert near(place_name(lon, lat)) == said


@pytest.mark.parametrize("position", [(-130, -40), (0, 90), (180, -90)])
def test_there_is_no_name_far_from_anywhere(position):
    assert place_name(*position) is None


def test_kept_places_are_parsed_again_only_if_damaged(tmp_path, monkeypatch):
    places, parsed, load = gazetteer._places(), [], gazetteer._places.__wrapped__
    monkeypatch.setattr(gazetteer, "_parse", lambda source: parsed.append(source) or places)
    monkeypatch.setattr(gazetteer, "cache_folder", lambda _: tmp_path)
    load()
    assert all(map(np.array_equal, load(), places))
    assert len(parsed) == 1
    (kept,) = tmp_path.iterdir()
    whole = kept.read_bytes()
    changes = (b"Ochota", b"Ochotb"), (b"{'descr", b"z'descr"), (b"lon.npy", b"lom.npy")
    for damaged in (b"", whole[:-9], *(whole.replace(*change) for change in changes)):
        kept.write_bytes(damaged)
        assert all(map(np.array_equal, load(), places))
    monkeypatch.setattr(gazetteer, "cache_folder", lambda _: tmp_path / "cannot be written")
    assert load() is places


def test_against_a_search_of_all_places():
    every = places_within(-180, -90, 180, 90, 10**6)
    assert len(every) > 230_000
    lon, lat, people = np.array([(p.lon, p.lat, p.population) for p in every]).T
    lon, lat, random = np.radians(lon), np.radians(lat), np.random.default_rng(1)
    for start in random.choice(len(every), 25):
        x, y = np.array([lon[start], lat[start]]) + random.normal(0, 10 ** -random.uniform(2, 4), 2)
        cosine = np.sin(lat) * math.sin(y) + np.cos(lat) * math.cos(y) * np.cos(lon - x)
        away_km = 6371.0088 * np.arccos(cosine)
        best = np.argmin(away_km + 1.5 * (people > 500_000))
        place, (x, y) = every[best], np.degrees((x, y))
        bearing = Geodesic(1, 0).Inverse(place.lat, place.lon, y, x)["azi1"]
        wind = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"][round(bearing / 45)]
        away = f"{away_km[best]:.0f} km {wind} of " * bool(away_km[best] > 3)
        assert place_name(x, y) == away + place.name


def test_a_box_may_cross_the_antimeridian():
    assert {place.lon > 0 for place in places_within(178, -22, -175, -15, 100)} == {True, False}


def test_every_event_of_an_incident_has_its_place():
    events = Script((20.9598, 52.2155)).watch(range(50)).visit("a", 30, range(5, 25)).events()
    assert {(event.name, event.data["place"]) for event in events} == {
        (f"incident.{name}", "Ochota") for name in ("forecast", "started", "ended")
    }
