"""A replay's results: read again, as tables, as a map, and with the command's hints."""

import html
import json
import re
import tempfile
import warnings
from datetime import timedelta
from itertools import islice

import geopandas as gpd
import polars as pl
import pytest
from typer.testing import CliRunner

import stream_engine
from stream_engine import HintWarning, InputError, replay
from stream_engine.api import settings_of
from stream_engine.cli.main import build_app
from stream_engine.core.analyzer import Selection
from stream_engine.core.events import json_of
from stream_engine.core.pings import Pings
from stream_engine.engine.pipeline import Engine
from stream_engine.engine.stages import Detector
from stream_engine.simulation.city import City
from tests.support.everything import everything_on
from tests.support.maps import document_in, frames_of, rally


def frame_of(pings):
    columns = {
        "id": pings.id.astype(str),
        "time": pings.time_us,
        "lon": pings.lon,
        "lat": pings.lat,
    }
    return pl.DataFrame(columns).cast({"time": pl.Datetime("us", "UTC")})


PINGS = frame_of(rally(minutes=16))


def command(folder, *options):
    PINGS.write_parquet(folder / "pings.parquet")
    arguments = ["replay", folder / "pings.parquet", *options]
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def run():
    with replay(PINGS) as run:
        yield run


def test_every_pass_gives_the_events_of_the_command(run, tmp_path):
    command(tmp_path, "--out", tmp_path / "events.jsonl")
    expected = list(map(json.loads, (tmp_path / "events.jsonl").read_text().splitlines()))
    assert list(run) == list(run) == expected
    assert (run.accepted, run.counts.total()) == (len(PINGS), len(expected))


def test_a_span_of_time_is_replayed_as_if_alone():
    since, until = (PINGS["time"].min() + timedelta(minutes=n) for n in (2, 14))
    within = PINGS.filter(pl.col("time").is_between(since, until, closed="left"))
    assert list(replay(PINGS, since=since, until=str(until))) == list(replay(within)) != []


def test_the_events_of_every_analyzer_are_read_back_unchanged():
    pings = Pings.concat(list(City(60, duration_s=900).batches()))
    settings = settings_of(everything_on())
    steps = Engine(settings, Selection()).run([pings])
    expected = [json.loads(text) for step in steps for text in json_of(step.events, settings.name)]
    assert len({event["type"].split(".")[1] for event in expected}) >= 5
    with warnings.catch_warnings(action="ignore", category=HintWarning):
        assert list(replay(frame_of(pings), settings)) == expected


def test_a_loop_goes_on_where_the_last_stopped_whatever_is_read_between(run):
    again = replay(PINGS)
    start = [next(again), *islice(again, 2)]
    assert again.accepted < len(PINGS)
    assert len(again.to_polars()) == len(list(run))
    again.map()
    assert start + list(again) == list(run)
    assert next(again, None) is None


def test_a_run_that_was_interrupted_loses_nothing(run, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    again = replay(PINGS)
    first = next(again)
    with monkeypatch.context() as patch:
        patch.setattr(Detector, "advance", interrupt)
        with pytest.raises(KeyboardInterrupt):
            again.to_polars()
    assert [first, *again] == list(run)
    assert (again.counts, again.accepted) == (run.counts, run.accepted)


def test_closing_or_dropping_a_replay_frees_its_files(monkeypatch):
    files, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: files.append(make()) or files[-1])
    next(replay(PINGS, only="gathering"))
    closed = replay(PINGS, only="gathering")
    closed.close()
    assert {file.closed for file in files} == {True}
    with pytest.raises(stream_engine.EngineError, match="closed"):
        list(closed)


@pytest.mark.parametrize(
    ("only", "view"), [("gathering.closed", None), ("", "incidents"), ("prediction", "steps")]
)
def test_tables_are_those_of_the_command(run, tmp_path, only, view):
    options = [*["--only", only] * bool(only), *["--view", view] * bool(view)]
    command(tmp_path, *options, "--out", tmp_path / "command.parquet")
    only = [only] * bool(only)
    expected = gpd.read_parquet(tmp_path / "command.parquet")
    table = run.to_geopandas(only, view=view)
    assert len(table) > 0
    assert table.crs.equals(expected.crs, ignore_axis_order=True)
    assert list(table) == list(expected) == list(run.to_pandas(only, view=view))
    assert table.geometry.tolist() == expected.geometry.tolist()
    assert table.time.equals(expected.time)
    run.write(tmp_path / "python.parquet", only, view=view)
    assert pl.read_parquet(tmp_path / "python.parquet").equals(run.to_polars(only, view=view))
    assert pl.read_parquet(tmp_path / "command.parquet").equals(
        pl.concat(run.batches(only, view=view))
    )


def test_a_missing_folder_is_named_as_it_was_given(run, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"nowhere.stops\.csv"):
        run.write(tmp_path / "nowhere/stops.csv")


def test_a_replay_that_fails_at_its_end_leaves_an_earlier_table_alone(tmp_path):
    leaps = pl.col("lon") + pl.col("time").rank("dense")
    PINGS.with_columns(leaps).write_parquet(pings := tmp_path / "leaps.parquet")
    (out := tmp_path / "kept.csv").write_text("earlier")
    failed = CliRunner().invoke(build_app(), ["replay", str(pings), "--out", str(out)])
    assert isinstance(failed.exception, InputError)
    with pytest.raises(InputError), warnings.catch_warnings(action="ignore", category=HintWarning):
        replay(pings).write(out)
    assert out.read_text() == "earlier"


def test_a_table_of_events_that_were_not_asked_for_is_refused():
    narrow = replay(PINGS, only="gathering.closed")
    assert narrow.to_polars("gathering")["type"].to_list() == ["gathering.closed"]
    for only, view in (("stop", None), ((), "steps"), (("gathering", "stop"), None)):
        with pytest.raises(InputError, match=r"only=\['gathering.closed'\]"):
            narrow.to_polars(only, view=view)


def test_the_map_is_the_report_of_the_command_in_a_sandbox(run, tmp_path):
    command(tmp_path, "--report", tmp_path / "command.html")
    run.map().save(tmp_path / "python.html")
    page = (tmp_path / "command.html").read_text()
    assert (tmp_path / "python.html").read_text() == page
    allowed = "allow-scripts allow-popups allow-popups-to-escape-sandbox"
    frame = rf'<iframe [^<>]*sandbox="{allowed}"[^<>]* srcdoc="([^"<>]*)"></iframe>'
    assert html.unescape(re.fullmatch(frame, run.map()._repr_html_())[1]) == page
    for ids in (False, True):
        assert ("cab-3" in str(frames_of(document_in(run.map(ids=ids).html)))) == ids


@pytest.mark.parametrize(
    ("only", "settings", "words"),
    [
        ("convoy", {}, "convoy.enabled=true"),
        ("visit", {}, "incidents.zones"),
        ("flock", {"flock": {"enabled": True, "min_objects": 20}}, "flock.min_objects = 20"),
        ("gathering", {"crowd": {"min_size": 13}}, "crowd.min_size = 13"),
    ],
)
def test_the_hints_are_those_of_the_command(tmp_path, only, settings, words):
    pairs = [f"{name}.{k}={v}" for name, keys in settings.items() for k, v in keys.items()]
    printed = command(tmp_path, "--only", only, *(f"--set={pair}" for pair in pairs)).stderr
    with warnings.catch_warnings(record=True, action="always") as caught:
        run = replay(PINGS, settings, only=only)
        assert list(run) == list(run) == []
    (hint,), (warning,) = run.hints, caught
    assert words in hint
    assert hint in printed.splitlines()
    assert (warning.category, str(warning.message)[: len(hint)]) == (HintWarning, hint)


def test_a_table_of_events_that_are_switched_off_says_so(run):
    with pytest.warns(HintWarning, match="convoy.enabled"):
        assert "members" in run.to_geopandas("convoy.closed")
