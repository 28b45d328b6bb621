"""On Dask, each command gives what it gives in one process."""

import pickle
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import stream_engine
from stream_engine.cli.main import build_app
from stream_engine.configuration import validate_settings
from stream_engine.core.errors import InputError
from stream_engine.core.pings import Pings
from stream_engine.engine import fleet_ticks
from stream_engine.runners.on_dask import sorting, survey
from stream_engine.runners.on_dask.connecting import open_cluster
from stream_engine.runners.on_dask.job import Job
from stream_engine.sweeps import sweep
from tests.support.everything import everything_on
from tests.support.fleets import BY_FLEET, city_fleet

pytestmark = [
    pytest.mark.usefixtures("in_small_parts"),
    pytest.mark.filterwarnings("ignore::stream_engine.api.HintWarning"),
]


def told(pings, settings=None, **options):
    with stream_engine.replay(pings, settings, **options) as run:
        return list(run), run.accepted, run.duplicates, run.rejected, run.notes, run.hints


def outputs(tmp_path, *arguments):
    """What the command prints, and each file that it writes."""
    done = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False)
    return done.output, {path.name: path.read_bytes() for path in tmp_path.iterdir()}


def test_every_analyzer(folder, scheduler):
    settings = everything_on()
    settings["prediction"]["history_rows"] = 2000
    here = told(folder, settings)
    assert told(folder, settings, scheduler=scheduler) == here
    events, _, duplicates, rejected, _, hints = here
    kinds = {event["type"].split(".")[1] for event in events}
    assert kinds >= {"prediction", "arrival", "visit", "match", "object", "gathering", "incident"}
    assert duplicates >= 50
    assert rejected["bad_time"] == 2
    assert any("prediction_history_rows" in hint for hint in hints)


@pytest.mark.parametrize(
    "arguments",
    [
        "replay --out {}/events.jsonl --report {}/map.html",
        "replay --set crowd.min_size=500 --set convoy.enabled=true --only gathering --only convoy",
        "learn --out {}/routine.npz",
    ],
)
def test_the_commands(arguments, folder, scheduler, tmp_path):
    words = [*(word.format(tmp_path) for word in arguments.split()), folder]
    here = outputs(tmp_path, *words)
    assert "Pings:" in here[0]
    for path in tmp_path.iterdir():
        path.unlink()
    assert outputs(tmp_path, *words, "--scheduler", scheduler) == here


def test_a_sweep(folder, scheduler):
    vary = {"cluster.radius_m": [40, 200], "crowd.min_size": [5, 15, 500]}
    here = sweep(folder, vary, only=["gathering", "incident"])
    assert here["gathering.closed"].n_unique() > 1
    assert sweep(folder, vary, only=["gathering", "incident"], scheduler=scheduler).equals(here)


@pytest.mark.parametrize("form", ["frame", "too many"])
def test_fleets_that_come_and_go(form, scheduler, tmp_path, monkeypatch):
    starts = {"b": 0, "a": 5, "d": 5, "c": 600, "e": 610}
    pings = pl.concat(
        city_fleet(name, 30, 12 + len(name) + start % 7).with_columns(
            pl.col("time") + timedelta(minutes=start)
        )
        for name, start in starts.items()
    )
    if form == "too many":
        monkeypatch.setattr(fleet_ticks, "MAX_FLEETS", 4)
        monkeypatch.setattr(survey, "MAX_FLEETS", 4)
        pings.write_parquet(pings := tmp_path / "fleets.parquet")
    here = told(pings, BY_FLEET)
    assert len({event["data"]["fleet"] for event in here[0]}) == (5 if form == "frame" else 4)
    assert told(pings, BY_FLEET, scheduler=scheduler) == here


def test_fleets_in_a_span(scheduler, tmp_path):
    for name, minutes in (("long", 20), ("short", 8)):
        (rows := city_fleet(name, 30, minutes)).write_csv(tmp_path / f"{name}.csv")
    options = {"since": rows["time"].min() + timedelta(minutes=2), "only": "prediction"}
    here = told(tmp_path, BY_FLEET, **options)
    assert here[0]
    assert told(tmp_path, BY_FLEET, **options, scheduler=scheduler) == here


def test_what_one_file_decides_holds_for_the_others(city, scheduler, tmp_path):
    """The first file shows that `id` numbers the rows, and the last that the day comes first."""
    rows = city.rename({"id": "tracker"}).with_row_index("id")
    for name, part, day in (("a", rows[:3000], 11), ("b", rows[:3], 12), ("c", rows[:99], 13)):
        time = pl.col("time").dt.strftime(f"{day}/05/2024 %H:%M:%S")
        part.with_columns(time).write_csv(tmp_path / f"{name}.csv")
    here = told(tmp_path, only="stop")
    assert sum("so the id is" in note for note in here[4]) == 1
    assert told(tmp_path, only="stop", scheduler=scheduler) == here


def test_rejects_of_equal_counts_are_listed_alike(city, scheduler, tmp_path):
    faults = "a,2024-05-20T10:00Z,0,0\n", "a,soon,11,48\n"
    for name, fault in zip("ab", faults, strict=True):
        (tmp_path / f"{name}.csv").write_text(city[:9].write_csv() + fault)
    words = "replay", tmp_path, "--only", "stop"
    assert outputs(tmp_path, *words, "--scheduler", scheduler) == outputs(tmp_path, *words)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("id,time,lon\na,1,2\n", {}),
        ("id,time,lon,lat\n", {}),
        ("id,time,lon,lat\na,soon,11,48\n", {}),
        ("id,time,lon,lat\na,2024-05-20T10:00Z,11,48\n", {"since": "2025-01-01"}),
    ],
)
def test_the_errors(text, options, scheduler, tmp_path):
    (tmp_path / "pings.csv").write_text(text)
    messages = set()
    for where in ({}, {"scheduler": scheduler}):
        with pytest.raises(InputError) as raised:
            told(tmp_path / "pings.csv", **options, **where)
        messages.add(str(raised.value))
    assert len(messages) == 1


@pytest.mark.parametrize("times", [3, 100_000])
def test_blocks_are_a_stable_sort(times, scheduler):
    time_us = np.random.default_rng(times).integers(times, size=12_000)
    pings = Pings.of(np.full(len(time_us), b"a"), time_us, 11, 48, offset=np.arange(len(time_us)))
    parcels = [
        sorting.packed([pings[start : start + 1500]], sorting.CHUNK_PINGS)
        for start in range(0, 12_000, 1500)
    ]
    with open_cluster(None, scheduler) as cluster:
        pieces = [sorting.Piece(cluster.hold(each), sorting.marks_of(each)) for each in parcels]
        blocks = [sorting.joined(*cluster.gather(b)) for b in sorting.blocks(cluster, pieces)]
    assert Pings.concat(blocks).offset.tolist() == np.argsort(time_us, kind="stable").tolist()
    assert max(map(len, blocks)) < len(pings) / 2


def test_no_secret_goes_to_the_workers():
    secrets = {"input": {"registry_password": "hunter2"}, "http": {"token": "hunter2" * 4}}
    sent = pickle.dumps(Job(validate_settings(secrets | {"crowd": {"min_size": 7}})))
    assert b"hunter2" not in sent
    assert pickle.loads(sent).settings.crowd.min_size == 7
