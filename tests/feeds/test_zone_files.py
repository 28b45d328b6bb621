import zipfile

import geopandas
import numpy as np
import pytest
import shapely

from stream_engine.analyzers.zones import ZoneSettings, zones_of
from stream_engine.configuration import validate_settings
from stream_engine.core.errors import InputError
from tests.support.feeds import write

STOPS = """\ufeffstop_id,stop_name,stop_lat,stop_lon,location_type,radius_m
01,"Market, north",48.0,9.0,0,
02,Bridge,48.1,9.1,,30
03,Bridge,48.2,9.2,,
S,Central,48.3,9.3,1,
N,,,,3,
"""


def settings_with(path):
    return validate_settings({"incidents": {"zones": str(path)}})


def places():
    columns = {"Name": ["Yard", "Pier"], "capacity": [3, None], "arrivals": [False, True]}
    shapes = [shapely.box(9, 48, 9.01, 48.01), shapely.Point(9.1, 48.1)]
    return geopandas.GeoDataFrame(columns | {"radius_m": [None, 40]}, geometry=shapes, crs=4326)


def test_gtfs_stops_are_circles_that_want_arrivals(tmp_path):
    with zipfile.ZipFile(tmp_path / "gtfs.zip", "w") as archive:
        archive.writestr("feed/stops.txt", STOPS)
        archive.writestr("feed/shapes.txt", "shape_id,shape_pt_lat,shape_pt_lon\n")
    alone = write(tmp_path / "feed" / "stops.txt", STOPS.replace("\n", "\r\n"))
    for path in (tmp_path / "gtfs.zip", alone, alone.parent):
        assert [(z.name, z.circle, z.arrivals) for z in zones_of(settings_with(path))] == [
            ("Market, north", (9.0, 48.0, 100), True),
            ("Bridge (02)", (9.1, 48.1, 30), True),
            ("Bridge (03)", (9.2, 48.2, 100), True),
        ]
    with pytest.raises(InputError, match=r"stops\.txt\. Line 3 has no stop_lon"):
        settings_with(write(alone, STOPS.replace("48.1", "")))


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson", "a.kml", "a.parquet", "a.csv"])
def test_zones_keep_their_place_and_properties_in_any_format(tmp_path, name):
    path = tmp_path / name
    if name == "a.csv":
        places().to_csv(path)
    elif name == "a.parquet":
        places().to_crs(3035).to_parquet(path)
    else:
        places().to_crs(3035).to_file(path, driver="LIBKML" if name == "a.kml" else None)
    if name == "a.gpkg":
        places().set_geometry([shapely.Point(9, 48)] * 2, crs=4326)[["geometry"]].to_file(
            path, layer="pings"
        )
    yard, pier = zones_of(settings_with(path))
    assert (yard.name, yard.capacity, yard.arrivals) == ("Yard", 3, False)
    assert yard.holds(np.array([[9.0001, 48.0001], [8.9999, 48.0001]])).tolist() == [True, False]
    assert (pier.name, pier.capacity, pier.arrivals) == ("Pier", None, True)
    assert pier.circle == pytest.approx((9.1, 48.1, 40))


def test_geojson_in_degrees_keeps_the_bytes_that_checkpoints_know_it_by(tmp_path):
    places().to_file(path := tmp_path / "zones", driver="GeoJSON")
    assert settings_with(path)[ZoneSettings].zones.content == path.read_bytes()
