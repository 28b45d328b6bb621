"""The example of encounters at sea."""

import tomllib
from pathlib import Path

from stream_engine.analyzers.comovement.convoys_flocks import ConvoyFlockDetector
from stream_engine.configuration import validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.testing import as_json, through_storage
from tests.support.places import circle, zone_file
from tests.support.scenes import as_pings, clustered_ticks, place

EXAMPLE = Path(__file__).parents[3] / "examples/encounters.toml"


def pair(name, north_m, speed_m_s, hours=3, every_s=200):
    """Two ships that go east, 100 m apart."""
    return [
        (f"{name}-{ship}", time_s, *place(speed_m_s * time_s, north_m + 100 * ship))
        for ship in range(2)
        for time_s in range(0, int(hours * 3600) + 1, every_s)
    ]


def test_only_ships_that_are_slow_together_for_hours_and_away_from_ports_meet():
    rows = pair("drifting", 30_000, 0.9) + pair("seldom", 40_000, 0.2, every_s=1800)
    rows += pair("towing", 50_000, 1.2) + pair("fast", 60_000, 3, every_s=1800)
    rows += pair("moored", 5000, 0) + pair("brief", 70_000, 0, hours=0.5)
    values = tomllib.loads(EXAMPLE.read_text())
    values["flock"]["away_from"] = zone_file(circle("Port", 10_000))
    settings, events = validate_settings(values), []
    steady, restored = (ConvoyFlockDetector("flock", settings, Selection()) for _ in range(2))
    for clustered in clustered_ticks(as_pings(rows), settings):
        events += (news := steady.advance(clustered))
        assert as_json(restored.advance(clustered)) == as_json(news)
        state = through_storage(restored.save())
        restored = ConvoyFlockDetector("flock", settings, Selection())
        restored.restore(state)
    assert sorted(event.data["members"] for event in events if event.name == "flock.active") == [
        ["drifting-0", "drifting-1"],
        ["seldom-0", "seldom-1"],
    ]
