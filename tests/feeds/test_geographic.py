"""Geometry columns, reference systems and GIS files, as their own libraries write them."""

import base64
import gzip
import json
import shutil
import socket
import sqlite3
from contextlib import closing

import geopandas
import movingpandas
import pandas as pd
import polars as pl
import pyarrow
import pyarrow.parquet
import pytest
import shapely

from stream_engine.core.errors import EngineError, InputError
from stream_engine.core.pings import Pings
from stream_engine.feeds.files import open_pings
from stream_engine.feeds.messages import OWN_PING_HEADER
from tests.support.feeds import (
    EPOCH_S,
    ISO,
    Message,
    decode,
    diagnose,
    input_settings,
    outcome,
    read,
    write,
)

# On the central meridian of UTM zone 32, where 48 degrees is 5,316,300.22 m north.
UTM, UTM_POINT = "EPSG:32632", (500_000, 5_316_300.2245)
ROWS = [
    ("007", EPOCH_S, 9.0, 48.0),
    ("7", EPOCH_S + 1, 9.5, 48.25),
    ("007", EPOCH_S + 60, 9.001, 48.0),
    ("7", EPOCH_S + 61, 9.5, 48.251),
]
POINT = shapely.Point(9, 48)


def rounded(result):
    return [(name, time, round(lon, 7), round(lat, 7)) for name, time, lon, lat in result.rows]


def frame(crs="EPSG:4326"):
    ids, times, lon, lat = zip(*ROWS, strict=True)
    columns = {"vehicle_id": ids, "time": pd.to_datetime(times, unit="s", utc=True)}
    points = geopandas.points_from_xy(lon, lat)
    return geopandas.GeoDataFrame(columns, geometry=points, crs="EPSG:4326").to_crs(crs)


def from_python(pings, **settings):
    with open_pings(pings, input_settings(**settings)) as feed:
        return outcome(Pings.concat(list(feed.batches())), feed.rejects)


def ewkb(point, srid):
    return shapely.to_wkb(shapely.set_srid(point, srid), include_srid=True)


SPELLINGS = {
    "wkt": "POINT (9 48)",
    "wkt with a height": "point z(9 48 512)",
    "one of many": "MULTIPOINT ((9 48))",
    "ewkt": "SRID=32632;POINT({} {})".format(*UTM_POINT),
    "hex": POINT.wkb_hex,
    "big-endian hex": shapely.to_wkb(POINT, hex=True, byte_order=0),
    "bytea": "\\x" + POINT.wkb.hex(),
    "ewkb": ewkb(shapely.Point(UTM_POINT), 32632).hex(),
    "base64": base64.b64encode(ewkb(POINT, 4326)).decode(),
}


@pytest.mark.parametrize("point", SPELLINGS.values(), ids=SPELLINGS)
def test_a_point_is_read_under_any_name_in_tables_and_messages(tmp_path, point):
    record = {"id": "007", "time": ISO, "where": point}
    pl.DataFrame([record]).write_csv(tmp_path / "a.csv")
    assert rounded(read(tmp_path / "a.csv")) == ROWS[:1]
    assert rounded(from_python(pd.DataFrame([record]))) == ROWS[:1]
    assert rounded(decode(record, record)) == ROWS[:1] * 2


def test_what_is_not_one_point_costs_only_its_row(tmp_path):
    shapes = ["POINT EMPTY", "", "LINESTRING (1 2, 3 4)", "MULTIPOINT (1 2, 3 4)", "POINT (1", "01"]
    shapes += ["GEOMETRYCOLLECTION(" * 100_000, "0104000000" + "ff" * 30, "POINT (9 48)"]
    pl.DataFrame({"id": "007", "time": ISO, "geom": shapes + shapes[-1:] * 9}).write_csv(
        tmp_path / "a.csv"
    )
    reasons = ["no_fix"] * 2 + ["bad_position"] * 6
    assert read(tmp_path / "a.csv").rejects == list(zip(reasons, range(2, 10), strict=True))
    result = decode(*({"id": "007", "time": ISO, "geom": shape} for shape in shapes))
    assert result.rows == ROWS[:1]
    assert result.rejects == [("no_fix", 0), *(("bad_position", at) for at in range(1, 8))]


def test_debezium_may_give_the_system_beside_the_point():
    def change(srid):
        geom = {"wkb": base64.b64encode(shapely.Point(UTM_POINT).wkb).decode(), "srid": srid}
        return {"op": "c", "before": None, "after": {"id": "007", "time": ISO, "geom": geom}}

    assert rounded(decode(change(32632))) == ROWS[:1]
    assert rounded(decode(change(None), crs=UTM)) == ROWS[:1]
    assert "'EPSG:99' is unknown" in diagnose(change(99))


def test_of_two_points_the_user_chooses(tmp_path):
    path = write(tmp_path / "a.csv", f"id,time,goal,now\n007,{ISO},POINT(1 2),POINT(9 48)\n")
    with pytest.raises(InputError, match=r"'goal\.x' and 'now\.x'"):
        read(path)
    assert read(path, lon="now.x", lat="now.y").rows == ROWS[:1]


def test_the_advice_for_points_with_no_header_works(tmp_path):
    path = write(tmp_path / "a.txt", f"007;{ISO};POINT(48 9)\n")
    with pytest.raises(InputError, match=r"input\.columns=id,time,point.*input\.lon=point\.y"):
        read(path)
    assert read(path, columns="id,time,point", lon="point.y", lat="point.x").rows == ROWS[:1]


def test_projected_coordinates_need_their_system(tmp_path):
    east, north = UTM_POINT
    path = write(tmp_path / "a.csv", f"id,time,northing,easting\n007,{ISO},{north},{east}\n")
    with pytest.raises(InputError, match=r"lon='easting' .*lat='northing' .*crs=EPSG:32632"):
        read(path)
    assert rounded(read(path, lon="easting", lat="northing", crs=32632)) == ROWS[:1]
    ping = {"id": "007", "time": ISO, "x": east, "y": north}
    assert "input.crs" in diagnose(ping)
    result = decode(ping, ping, ping | {"x": 0, "y": 0}, ping | {"x": 1e30}, crs=UTM)
    assert rounded(result) == ROWS[:1] * 2
    assert result.rejects == [("null_island", 2), ("bad_position", 3)]
    published = Message({"id": "007", "time": ISO, "lon": 9, "lat": 48}, None, (OWN_PING_HEADER,))
    assert decode(published, crs=UTM).rows == ROWS[:1]


@pytest.mark.parametrize(
    ("crs", "message"),
    [("EPSG:99", "unknown"), ("EPSG:5703", "x and y"), ("+proj=utm +nadgrids=./a", "names a file")],
)
def test_a_wrong_system_stops_the_start(crs, message):
    with pytest.raises(InputError, match=rf"input\.crs.*{message}"):
        input_settings(crs=crs)


SAVERS = {
    "a.parquet": lambda table, path: table.to_parquet(path),
    "b.parquet": lambda table, path: table.to_parquet(path, geometry_encoding="geoarrow"),
    "a.feather": lambda table, path: table.to_feather(path),
} | dict.fromkeys(
    ("a.gpkg", "a.shp.zip", "a.fgb", "a.gdb", "a.gml", "a.geojson"),
    lambda table, path: table.assign(time=table.time.astype(str)).to_file(path),
)


@pytest.mark.parametrize("name", SAVERS)
def test_a_file_is_read_in_its_own_system(tmp_path, name):
    table = frame("EPSG:3035")  # Its definition puts north first.
    SAVERS[name](table.assign(x=table.geometry.x, y=table.geometry.y), tmp_path / name)
    before = set(tmp_path.iterdir())
    assert rounded(read(tmp_path / name, crs="EPSG:3857")) == ROWS
    assert set(tmp_path.iterdir()) == before


def test_a_shapefile_is_all_of_its_files(tmp_path):
    SAVERS["a.gpkg"](frame(UTM), tmp_path / "a.shp")
    assert rounded(read(*tmp_path.iterdir())) == ROWS
    (tmp_path / "a.dbf").unlink()
    with pytest.raises(InputError, match=r"needs its \.shx and \.dbf"):
        read(tmp_path / "a.shp")


def test_parquet_with_the_geometry_type(tmp_path):
    class Wkb(pyarrow.ExtensionType):
        def __arrow_ext_serialize__(self):
            return json.dumps({"crs": UTM}).encode()

        @classmethod
        def __arrow_ext_deserialize__(cls, storage, _metadata):
            return cls(storage, "geoarrow.wkb")

    table = pyarrow.table(frame(UTM).to_wkb())
    kind = Wkb(pyarrow.binary(), "geoarrow.wkb")
    points = kind.wrap_array(table["geometry"].cast(pyarrow.binary()))
    pyarrow.parquet.write_table(table.set_column(2, "geometry", points), tmp_path / "a.parquet")
    assert "Geometry" in str(pyarrow.parquet.ParquetFile(tmp_path / "a.parquet").schema)
    assert rounded(read(tmp_path / "a.parquet")) == ROWS


def test_the_layer_of_pings_is_found_and_two_are_not_mixed(tmp_path):
    path = tmp_path / "a!b.gpkg"
    areas = geopandas.GeoDataFrame({"name": ["depot"]}, geometry=[POINT.buffer(1)], crs=4326)
    areas.to_file(tmp_path / "a.gpkg", layer="areas")
    local = frame().time.dt.tz_convert("Asia/Tokyo").dt.tz_localize(None)
    frame().assign(time=local).to_file(tmp_path / "a.gpkg", layer="raw")
    write(tmp_path / "packed", gzip.compress((tmp_path / "a.gpkg").read_bytes()))
    assert read(tmp_path / "packed", encoding="utf-16-le", timezone="Asia/Tokyo").rows == ROWS
    frame().to_file(tmp_path / "a.gpkg", layer="clean")
    shutil.move(tmp_path / "a.gpkg", path)
    with pytest.raises(InputError, match=r"'raw', 'clean' holds pings\. Set input\.layer"):
        read(path)
    assert read(path, layer="clean").rows == ROWS


def test_a_missing_extra_is_named_with_its_command(tmp_path, monkeypatch):
    frame().to_file(tmp_path / "a.gpkg")
    frame().to_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr("stream_engine.core.extras.find_spec", lambda _name: None)
    with pytest.raises(EngineError, match=r'a\.gpkg.*pip install.*"\.\[geo\]"'):
        read(tmp_path / "a.gpkg")
    result = read(tmp_path)
    assert result.rows == ROWS
    assert ".[geo]" in result.notes[0]


GML_WITH_A_SCHEMA = f"""<FeatureCollection xmlns:gml="http://www.opengis.net/gml" xmlns:n="n"
xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xmlns="http://www.opengis.net/wfs"
xsi:schemaLocation="n
{{}}?SERVICE=WFS&amp;VERSION=1.0.0&amp;REQUEST=DescribeFeatureType&amp;TYPENAME=n:t">
<gml:featureMember><n:t><n:id>007</n:id><n:time>{ISO}</n:time><n:g><gml:Point>
<gml:coordinates>9,48</gml:coordinates></gml:Point></n:g></n:t></gml:featureMember>
</FeatureCollection>"""


def test_gdal_is_not_led_to_other_files_or_the_network(tmp_path):
    other = write(tmp_path / "other.csv", f"id,time,lon,lat\n007,{ISO},9,48\n")
    with closing(socket.create_server(("127.0.0.1", 0))) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a"
        layer = '<OGRVRTLayer name="other"><SrcDataSource>{}</SrcDataSource></OGRVRTLayer>'
        text = f"<OGRVRTDataSource>{layer.format(other)}</OGRVRTDataSource>"
        with pytest.raises(InputError, match="no format that the engine reads"):
            read(write(tmp_path / "a.vrt", text))
        assert read(write(tmp_path / "a.gml", GML_WITH_A_SCHEMA.format(url))).rows == ROWS[:1]
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    for module in (f"VirtualOGR('{other}')", f"VirtualText('{other}', UTF-8, 1, POINT, NONE, ',')"):
        with closing(sqlite3.connect(tmp_path / f"{module[7]}.sqlite")) as database:
            database.executescript("CREATE TABLE a(b); PRAGMA writable_schema=ON")
            row = ("table", "t", "t", 0, f"CREATE VIRTUAL TABLE t USING {module}")
            database.execute("INSERT INTO sqlite_master VALUES (?, ?, ?, ?, ?)", row)
            database.commit()
        with pytest.raises(InputError, match="no such module"):
            read(tmp_path / f"{module[7]}.sqlite")


TABLES = {
    "geodataframe": lambda: frame(UTM).assign(lon=1.0, lat=1.0),
    "renamed geometry": lambda: frame(UTM).rename_geometry("place").set_index("time"),
    "shapely points": lambda: pd.DataFrame(frame()).astype({"geometry": object}),
    "row numbers": lambda: (
        frame().rename(columns={"vehicle_id": "trajectory_id"}).assign(id=range(4))
    ),
    "wkb": lambda: frame().to_wkb(),
    "geoarrow wkb": lambda: frame(UTM).to_arrow(),
    "geoarrow point": lambda: pyarrow.table(frame(UTM).to_arrow(geometry_encoding="geoarrow")),
    "arrow stream": lambda: pyarrow.table(frame().to_wkt()).to_reader(),
    "arrow batch": lambda: pyarrow.table(frame().to_wkb()).to_batches()[0],
}


@pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
def test_the_api_takes_geographic_and_arrow_tables(make):
    assert rounded(from_python(make())) == ROWS


@pytest.mark.filterwarnings("ignore:Time zone information dropped")
def test_a_movingpandas_collection_keeps_its_ids_and_time_zone():
    table = frame(UTM).rename(columns={"vehicle_id": "bird", "time": "seen"})
    table = table.assign(id=range(4), seen=table.seen.dt.tz_convert("Asia/Tokyo"))
    collection = movingpandas.TrajectoryCollection(table, "bird", t="seen")
    assert rounded(from_python(collection)) == ROWS
    assert rounded(from_python(collection.get_trajectory("7"))) == ROWS[1::2]
