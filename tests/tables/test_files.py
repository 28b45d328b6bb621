"""Other programs read each form, and find what the JSON Lines hold."""

import csv
import json
import re
from collections import Counter

import duckdb
import geopandas
import pandas as pd
import pytest

from stream_engine.core.events import Event, count_by_name
from stream_engine.tables import ENDINGS, VIEWS, Table, files, table, table_writer
from tests.deploy.tools import require, run


@pytest.fixture(autouse=True)
def several_batches(monkeypatch):
    monkeypatch.setattr(table, "BATCH_EVENTS", 500)
    monkeypatch.setattr(files, "ROW_GROUP_BYTES", 100_000)


def written(path, settings, events, only=(), view=None):
    with table_writer(path, Table(settings, only, view)) as write:
        write(events)
    return path


def in_geopandas(path):
    if path.suffix == ".parquet":
        return geopandas.read_parquet(path)
    layers = geopandas.list_layers(path)["name"]
    return pd.concat([geopandas.read_file(path, layer=layer) for layer in layers])


@pytest.mark.parametrize("ending", ENDINGS)
def test_geopandas_finds_every_event_with_a_valid_shape(ending, settings, events, tmp_path):
    rows = in_geopandas(written(tmp_path / f"all{ending}", settings, events))
    assert Counter(rows["type"]) == count_by_name(events)
    assert rows.is_valid.all()
    assert {"Point", "LineString", "MultiLineString", "MultiPolygon"} <= set(rows.geom_type)
    west, _, east, _ = rows.geometry.explode().bounds.to_numpy().T
    assert (east - west).max() < 0.1
    assert ending == ".csv" or rows.crs.equals("EPSG:4326", ignore_axis_order=True)


@pytest.mark.parametrize("ending", [".gpkg", ".geojson", ".csv"])
def test_ogrinfo_counts_every_event(ending, settings, events, tmp_path):
    path = written(tmp_path / f"all{ending}", settings, events)
    done = run(require("ogrinfo"), "-ro", "-al", "-so", path)
    assert (done.returncode, done.stderr) == (0, "")
    assert sum(map(int, re.findall(r"Feature Count: (\d+)", done.stdout))) == len(events)
    assert "Extent: (-180.0" in done.stdout


@pytest.mark.parametrize("ending", [".parquet", ".csv"])
def test_duckdb_counts_every_event_and_knows_the_times(ending, settings, events, tmp_path):
    path = written(tmp_path / f"all{ending}", settings, events)
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        counts = database.sql(f"SELECT type, count(*) FROM '{path}' GROUP BY type").fetchall()
        [(last_s,)] = database.sql(f"""SELECT epoch(max("end")) FROM '{path}'""").fetchall()
    assert (dict(counts), last_s) == (count_by_name(events), 39 * 60)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("view", VIEWS)
def test_each_view_is_written_whole(view, ending, settings, events, tmp_path):
    some = [event for event in events if event.name != "prediction" or event.time_s == 900]
    rows = in_geopandas(written(tmp_path / f"view{ending}", settings, some, view=view))
    assert len(rows) == len(Table(settings, view=view).frame(some)) > 0
    assert rows.is_valid.all()


@pytest.mark.parametrize("ending", ENDINGS)
def test_no_events_give_a_file_with_no_rows(ending, settings, tmp_path):
    assert in_geopandas(written(tmp_path / f"none{ending}", settings, [], ["flock"])).empty


def test_a_geopackage_goes_into_a_folder_of_any_name(settings, events, tmp_path):
    (folder := tmp_path / "new!.zip").mkdir()
    path = written(folder / "out.gpkg", settings, events, ["convoy.closed"])
    assert len(in_geopandas(path.rename(tmp_path / "out.gpkg"))) == 1


def test_no_cell_is_a_formula(settings, tmp_path):
    names = ["=1+1", "+49 30", "-2+3", "@A1", " \t=A1", "-12", 'Ø, "x"\ny', "a=b"]
    data = {"zone": "=cmd", "center": [-1.5, -2.5]}
    events = [Event("stop.started", name, 0, data) for name in names]
    path = written(tmp_path / "stops.csv", settings, events, ["stop"])
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["subject"] for row in rows] == [f"'{name}" for name in names[:5]] + names[5:]
    assert {(row["zone"], row["lon"]) for row in rows} == {("'=cmd", "-1.5")}


def test_a_list_is_json_where_the_form_has_no_lists(settings, events, tmp_path):
    [convoy] = [event for event in events if event.name == "convoy.closed"]
    for ending in (".csv", ".gpkg"):
        path = written(tmp_path / f"convoy{ending}", settings, [convoy], ["convoy.closed"])
        assert json.loads(in_geopandas(path)["members"][0]) == convoy.data["members"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_failed_run_leaves_the_earlier_file(ending, settings, events, tmp_path):
    def failing():
        yield from events
        raise KeyError

    (path := tmp_path / f"out{ending}").write_text("earlier")
    with pytest.raises(KeyError):
        written(path, settings, failing())
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]
