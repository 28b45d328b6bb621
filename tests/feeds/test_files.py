import gzip
import io
import json
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from stream_engine.core.errors import InputError
from stream_engine.core.pings import Pings
from stream_engine.feeds.formats import json_files, table_text
from stream_engine.feeds.formats.sources import zstd
from stream_engine.feeds.routes import read_route
from stream_engine.feeds.sorting import TimeSorter
from tests.support.feeds import EPOCH_S, ISO, PING, ROW, input_settings, read, write

LATER = {"id": "Żuk", "time": EPOCH_S + 1, "lon": 21.5, "lat": 52.25}
ROWS = [ROW, tuple(LATER.values())]
CSV = f"id,time,lon,lat\nŻuk,{EPOCH_S + 1},21.5,52.25\na,{ISO},-122.5,37.75\n"
JSON_LINES = f"{json.dumps(LATER)}\n\n{json.dumps(PING)}"
SAVED = {
    "plain": CSV,
    "tabs": CSV.replace(",", "\t"),
    "spaces": CSV.replace(",", "   "),
    "padded": CSV.replace(",", " , "),
    "european": "\ufeffsep=;\r\n" + CSV.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "unicode text": CSV.replace(",", "\t").encode("utf-16"),
    "title": "Latitude and longitude by time,,,\nExported: today\n\n" + CSV,
    "empty rows": CSV.replace("\n", ",\n,,,,\n\n  \n"),
    "quoted": "\n".join(", ".join(f'"{c}"' for c in row.split(",")) for row in CSV.splitlines()),
    "cell of two lines": CSV.replace("lat\n", "lat,note\n").replace("25\n", '25,"x,\n""y"""\n'),
    "stray quote": CSV.replace("lat\n", "lat,note\n").replace("25\n", '25,5" nail\n'),
    "gzip": gzip.compress(CSV.encode()),
    "zstd": zstd.compress(CSV.encode()),
    "json lines": JSON_LINES,
    "json lines in gzip": gzip.compress(JSON_LINES.encode()),
    "json array": "\ufeff" + json.dumps([LATER, PING]),
    "indented json": json.dumps({"data": {"items": [LATER, PING]}}, indent=2),
    "an item a line": f"[\n{json.dumps(LATER)},\n{json.dumps(PING)}\n]\n",
    "an array on two lines": f"[{json.dumps(LATER)},\n{json.dumps(PING)}]",
    "json in a row": json.dumps(LATER, indent=1) + json.dumps(PING, indent=1),
}


@pytest.mark.parametrize("block_chars", [7, 1 << 20])
@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, monkeypatch, form, block_chars):
    monkeypatch.setattr(table_text, "_BLOCK_CHARS", block_chars)
    monkeypatch.setattr(json_files, "_BLOCK_CHARS", block_chars)
    assert read(write(tmp_path / "export [1]", SAVED[form]))[:2] == (ROWS, [])


def test_a_file_without_a_header_needs_its_columns(tmp_path):
    path = write(tmp_path / "cab-7.txt", f"37.75 -122.5 {EPOCH_S} more\n")
    with pytest.raises(InputError, match=r"input\.columns"):
        read(path)
    assert read(path, columns="lat,lon,time", id="@file").rows == [("cab-7", *ROW[1:])]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (f"b,{ISO},21,5,52,25", "malformed"),
        (f'"b,{ISO},21.5,52.25', "malformed"),
        (f"b,{ISO},21.5", "bad_position"),
        (f"b,{ISO},#N/A,52.25", "bad_position"),
        (f"3.56938E+14,{ISO},21.5,52.25", "bad_id"),
        ("b,1.21131E+12,21.5,52.25", "bad_time"),
    ],
)
def test_a_bad_row_is_pointed_at_by_its_line(tmp_path, line, reason):
    path = write(tmp_path / "pings.csv", "Title\n" + CSV.replace("\na,", f"\n\n{line}\na,"))
    assert read(path)[:2] == (ROWS, [(reason, 5)])


def test_a_bad_json_line_costs_only_itself(tmp_path):
    path = write(tmp_path / "pings.jsonl", f'{{"id": "cut\n{JSON_LINES}')
    assert read(path)[:2] == (ROWS, [("malformed", 1)])


def test_another_encoding_is_asked_for_and_not_guessed(tmp_path):
    path = write(tmp_path / "pings.csv", CSV.replace("\na,", "\nŻak,").encode("cp1250"))
    with pytest.raises(InputError, match=r"input\.encoding"):
        read(path)
    assert read(path, encoding="cp1250").rows[1] == ROWS[1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no pings"),
        ("id,time,lon,lat\n", "holds no pings"),
        ("id,time,lon,lat,latitude\n", "Both 'lat' and 'latitude'"),
        ("id,time,lon,lat,lat\n", r"Both 'lat' and 'lat \(2\)'"),
        ("plate,time,lon,lat\n", r"set input\.id.*The columns are 'plate'"),
        ("id,time,x,y\na,1,500000,4100000\n", "not metres"),
        ("id,time,lon,lat\na,soon,1,1\n", r"Most input is rejected.*One is 'soon'"),
        (gzip.compress(CSV.encode(), mtime=0)[:-9], "Cannot read"),
        (gzip.compress(b"", mtime=0)[:10] + b"\xff" * 99, "invalid block type"),
        (zstd.compress(CSV.encode())[:-9], "Cannot read"),
        (CSV.encode("utf-16-le"), "input.encoding"),
        (b"PAR1 and no more", "Cannot read"),
        (b"PK\x03\x04", "ZIP archive that is broken"),
        (b"\xd0\xcf\x11\xe0", "Save it as xlsx or CSV"),
        (json.dumps([PING, PING], indent=1)[:-9], "JSON is broken at line"),
        ("[" * 100_000, "JSON"),
        ('{"a":' * 100_000, "nested"),
        ('<?xml version="1.0"?><!DOCTYPE gpx [<!ENTITY a "b">]><gpx/>', "entities"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_an_unusable_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path / "pings", content))


def test_a_named_attribute_must_exist(tmp_path):
    with pytest.raises(InputError, match="no field matches 'label'"):
        read(write(tmp_path / "pings.csv", CSV), attributes="label")


def test_parquet_keeps_its_types_and_nesting(tmp_path):
    moment = datetime.fromtimestamp(EPOCH_S, UTC)
    frame = pl.DataFrame({"MMSI": [2**60 + 1], "ts": [moment], "at": [{"lon": 1.5, "lat": 2.5}]})
    in_tokyo = frame.with_columns(
        pl.col("ts").dt.convert_time_zone("Asia/Tokyo").dt.cast_time_unit("ns")
    )
    in_tokyo.write_parquet(tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet").rows == [(str(2**60 + 1), EPOCH_S, 1.5, 2.5)]
    pl.DataFrame(
        [{"id": "a", "points": [{"time": moment, "lon": -122.5, "lat": 37.75}]}]
    ).write_parquet(tmp_path / "b.parquet")
    assert read(tmp_path / "b.parquet").rows == [ROW]


POINT = f'<trkpt lat="37.75" lon="-122.5"><ele>3</ele><time>{ISO}</time></trkpt>'
TRACK = f"<trk><name>Morning Ride</name><trkseg>{POINT}</trkseg></trk>"


def test_gpx_tracks_are_objects_of_their_own(tmp_path):
    write(tmp_path / "one" / "ride.gpx", f'<gpx><wpt lat="1" lon="1"/>{TRACK * 2}</gpx>')
    write(tmp_path / "two" / "ride.gpx", f"<gpx>{TRACK}</gpx>")
    assert [row[0] for row in read(tmp_path / "one").rows] == ["ride", "ride/2"]
    assert len({row[0] for row in read(tmp_path).rows}) == 3
    assert read(tmp_path / "two", id="name").rows == [("Morning Ride", *ROW[1:])]


def test_a_folder_is_read_once_and_says_what_it_left_out(tmp_path):
    path = write(tmp_path / "may" / "pings.CSV", CSV)
    write(tmp_path / "README.txt", "Positions of our fleet.\n")
    write(tmp_path / "map.png", b"\x89PNG")
    write(tmp_path / ".hidden.csv", CSV)
    result = read(tmp_path, path)
    assert result.rows == ROWS
    assert "README.txt" in result.notes[0]
    assert "map.png" in result.notes[1]


def test_geolife_files_of_one_person_are_one_object(tmp_path):
    heading = "Geolife trajectory\nWGS 84\nAltitude is in Feet\nReserved 3\n0,2,255,My Track\n0\n"
    for name in ("1.plt", "2.plt"):
        row = "37.75,-122.5,0,-777,39588.75,2008-05-20,18:00:07\n"
        write(tmp_path / "010" / "Trajectory" / name, heading + row)
    assert read(tmp_path).rows == [("010", *ROW[1:])] * 2


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SAVED["gzip"])))
    assert read("-").rows == ROWS


@pytest.mark.parametrize(
    "content",
    [
        '<gpx><rte><rtept lon="3" lat="4"/><rtept lon="1" lat="2"/></rte></gpx>',
        '{"type": "LineString", "coordinates": [[3, 4], [1, 2]]}',
        '{"type":"Feature","geometry":{"type":"MultiLineString","coordinates":[[[3,4]],[[1,2]]]}}',
        "lat,lon\n4,3\n2,1\n",
        "id,time,lon,lat\na,9,1,2\na,8,3,4\n",
    ],
)
def test_a_route_needs_no_id_and_no_time(tmp_path, content):
    settings = input_settings(columns="taxi,when,x,y,z", lon="x", lat="y")
    route = read_route(write(tmp_path / "route", content), settings)
    assert (route.lon.tolist(), route.lat.tolist()) == ([3, 1], [4, 2])


@pytest.mark.parametrize("times", [5, 10**9])
def test_sorting_on_disk_equals_sorting_in_memory(times):
    rng = np.random.default_rng(times)
    time_us, ids = rng.integers(0, times, 300_000), rng.integers(0, 10**6, 300_000).astype("S")
    pings = Pings.of(ids, time_us, 1, 2, offset=np.arange(len(ids)), attributes={"line": ids})
    spill = io.BytesIO()
    sorter = TimeSorter(spill, run_bytes=4 << 20)
    for start in range(0, len(pings), 7000):
        sorter.add(pings[start : start + 7000])
    assert spill.tell() > 16 << 20
    for _ in range(2):
        merged = Pings.concat(list(sorter.batches()))
        assert np.array_equal(merged.time_us, np.sort(time_us))
        restored = merged[np.argsort(merged.offset)].save()
        assert all(np.array_equal(restored[name], each) for name, each in pings.save().items())


@pytest.mark.parametrize("times", [1, 40])
def test_sorting_on_disk_keeps_pings_of_one_time_in_the_order_read(times, monkeypatch):
    monkeypatch.setattr("stream_engine.feeds.sorting._CHUNK_PINGS", 7)
    monkeypatch.setattr("stream_engine.feeds.sorting.BATCH_PINGS", 20)
    time_us = np.random.default_rng(0).integers(times, size=600)
    pings = Pings.of(np.full(600, b"a"), time_us, 11, 48, offset=np.arange(600))
    sorter = TimeSorter(io.BytesIO(), run_bytes=1)
    for start in range(0, 600, 100):
        sorter.add(pings[start : start + 100])
    offsets = Pings.concat(list(sorter.batches())).offset
    assert offsets.tolist() == np.argsort(time_us, kind="stable").tolist()
