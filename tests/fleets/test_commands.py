"""The commands and tables, on a file of two fleets with the same ids in the same streets."""

import json
import tomllib

import polars as pl
import pytest
from typer.testing import CliRunner

from stream_engine import replay
from stream_engine.analyzers.routine import RoutineSettings, local_timezone
from stream_engine.analyzers.zones import zones_of
from stream_engine.cli.main import build_app
from stream_engine.configuration import load_settings, validate_settings
from stream_engine.core.errors import InputError
from stream_engine.core.fleets import settings_for
from tests.support.fleets import BY_FLEET, city_fleet, without_fleet
from tests.support.places import circle, zone_file

pytestmark = pytest.mark.filterwarnings("ignore::stream_engine.HintWarning")

FLEETS = ("=cmd()", "[red]b")
SET_FLEET = ("--set", "input.fleet=fleet")


@pytest.fixture(scope="module")
def pings():
    one = city_fleet(FLEETS[0], objects=60, minutes=35)
    return pl.concat([one, one.head(-100).with_columns(fleet=pl.lit(FLEETS[1]))])


@pytest.fixture(scope="module")
def path(pings, tmp_path_factory):
    path = tmp_path_factory.mktemp("fleets") / "pings.csv"
    pings.write_csv(path)
    return path


def run(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)


def test_a_table_and_the_summary_name_each_fleet(path, tmp_path):
    out = tmp_path / "incidents.csv"
    printed = run("replay", path, *SET_FLEET, "--view", "incidents", "--out", out).stderr
    assert "Largest fleets (of 2)" in printed
    assert all(f"\n{fleet} " in printed for fleet in FLEETS)
    subjects = dict(pl.read_csv(out).group_by("fleet").agg(pl.col("subject").sort()).iter_rows())
    assert subjects["'=cmd()"] == subjects["[red]b"] != []


def test_every_view_has_each_fleets_own_rows(pings):
    mixed = replay(pings, BY_FLEET)
    alone = replay(pings.filter(fleet=FLEETS[1]).drop("fleet"))
    for view in (None, "incidents", "members", "steps"):
        own = mixed.to_polars(view=view).filter(fleet=FLEETS[1]).drop("fleet")
        assert len(own)
        assert own.equals(alone.to_polars(view=view))


@pytest.mark.parametrize(
    "words",
    [
        ("replay", "--report", "OUT"),
        ("evaluate",),
        ("train", "--model", "OUT"),
        ("search", "--query", "QUERY"),
    ],
)
def test_a_job_of_one_fleet_asks_for_it(words, path, tmp_path):
    query = tmp_path / "query.csv"
    query.write_text("lon,lat\n11,48\n11.001,48\n")
    files = {"OUT": tmp_path / "out", "QUERY": query}
    with pytest.raises(InputError, match=r"--fleet NAME.* has '=cmd\(\)', '\[red\]b'\."):
        run(*(files.get(word, word) for word in words), path, *SET_FLEET)


def test_a_search_keeps_to_the_chosen_fleet(pings, path, tmp_path):
    query, own = tmp_path / "query.csv", tmp_path / "own.csv"
    pings.filter(fleet=FLEETS[0], id=pings["id"][0]).tail(9).select("lon", "lat").write_csv(query)
    pings.filter(fleet=FLEETS[1]).write_csv(own)
    search = "search", "--query", query, "--json"
    found = run(*search, path, *SET_FLEET, "--fleet", FLEETS[1]).stdout
    assert json.loads(found.splitlines()[0])
    assert found == run(*search, own).stdout
    with pytest.raises(InputError, match="no pings of the fleet 'c'"):
        run(*search, path, *SET_FLEET, "--fleet", "c")


def test_inspect_lists_the_fleets_and_looks_at_the_largest(pings, path):
    printed = run("inspect", path, *SET_FLEET).stdout
    largest = len(pings.filter(fleet=FLEETS[0]))
    assert f"'[red]b': {largest - 100:,} valid pings" in printed
    assert f"{largest:,} valid pings of" in printed
    assert tomllib.loads(printed)["input"]["fleet"] == "fleet"
    assert "only_fleet" not in printed


def test_each_fleet_gets_the_routine_that_it_would_learn_alone(pings, path, tmp_path):
    own, one, both = tmp_path / "own.csv", tmp_path / "one.npz", tmp_path / "both.npz"
    pings.filter(fleet=FLEETS[1]).head(4000).write_csv(own)
    pl.concat([pings.filter(fleet=FLEETS[0]), pings.filter(fleet=FLEETS[1]).head(4000)]).write_csv(
        mixed := tmp_path / "mixed.csv"
    )
    run("learn", own, "--out", one)
    assert "routines of 2 fleets" in run("learn", mixed, *SET_FLEET, "--out", both).stderr
    settings = load_settings(None, ["input.fleet=fleet", f"incidents.routine={both}"])
    routines = [settings_for(settings, each)[RoutineSettings].routine for each in (*FLEETS, "c")]
    assert routines[0].content != routines[1].content == one.read_bytes()
    assert routines[2] is None
    assert list(replay(path, settings, only="incident"))
    with pytest.raises(InputError, match="holds a routine for each fleet"):
        load_settings(None, [f"incidents.routine={both}"])
    with pytest.raises(InputError, match="not a file of fleets' routines"):
        load_settings(None, ["input.fleet=fleet", f"incidents.routine={one}"])
    assert load_settings(None, [f"incidents.routine={one}"], "a")[RoutineSettings].routine


def test_zones_and_time_zones_are_confined_to_their_fleet(pings):
    shared, private = circle("Centre", 1000), circle("Secret", 2000, fleet=FLEETS[1])
    incidents = {
        "zones": zone_file(private, shared, circle("Seventh", 50, fleet=7.0)),
        "timezone": "Europe/Berlin",
        "fleet_timezones": {"7": "Asia/Tokyo"},
    }
    settings = validate_settings(BY_FLEET | {"incidents": incidents})
    seventh = settings_for(settings, "7")
    assert [zone.name for zone in zones_of(seventh)] == ["Centre", "Seventh"]
    assert local_timezone(seventh).key == "Asia/Tokyo"
    mixed = list(replay(pings, settings, only=("visit", "incident")))
    for fleet, zones in zip(FLEETS, ([shared], [private, shared]), strict=True):
        own = {"incidents": {"zones": zone_file(*zones), "timezone": "Europe/Berlin"}}
        alone = replay(pings.filter(fleet=fleet), own, only=("visit", "incident"))
        assert without_fleet(mixed, fleet) == without_fleet(alone, "")
    assert {e["data"]["fleet"] for e in mixed if "Secret" in json.dumps(e)} == {FLEETS[1]}


def test_a_zone_keeps_its_fleet_in_a_table(tmp_path):
    square = '"POLYGON((9 48,10 48,10 49,9 48))"'
    path = tmp_path / "zones.csv"
    path.write_text(f"Name,Fleet,WKT\nYard,007,{square}\nPier,,{square}\nGate,7,{square}\n")
    settings = validate_settings(BY_FLEET | {"incidents": {"zones": str(path)}})
    assert [zone.name for zone in zones_of(settings_for(settings, "007"))] == ["Yard", "Pier"]
