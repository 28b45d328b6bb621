"""Files as their publishers made them."""

import pytest

from tests.support.data import real_file
from tests.support.feeds import read

CABS = {"columns": "lat,lon,occupied,time", "id": "@file", "id_pattern": "new_([a-z]+)"}
TAXIS = {"columns": "id,time,lon,lat", "timezone": "Asia/Shanghai"}
FILES = [
    ("bus_304_to_UL_2019-02-18.gpx", {}, 2144, (1550475950, -8.661746, 52.629151)),
    ("cabspotting_new_abboip_last2000.txt", CABS, 2000, (1211206574, -122.39398, 37.75162)),
    ("geolife_010_20080330004134.plt", {}, 681, (1206837694, 103.850612, 36.032647)),
    # One more is dated 2068.
    ("gtfsrt_delhi_VehiclePositions.pb", {}, 1707, (1757582834, 77.178902, 28.707897)),
    ("gtfsrt_usf_bullrunner_vehicle_positions.pb", {}, 10, (1505314375, -82.417694, 28.066221)),
    ("marinecadastre_noaa_2023.csv", {}, 1000, (1673395200, -70.75733, 43.07917)),
    ("movebank_fisher_leroy.csv", {}, 919, (1234354605, -73.898795, 42.7437)),
    ("owntracks_demo-iphone.rec", {}, 8, (1440401122, 11.817577, 51.656654)),
    ("owntracks_demo-iphone.rec", {"accuracy": ""}, 23, (1440395361, 10.027857, 52.378886)),
    ("porto_train_first100.csv", {}, 3708, (1372636858 + 15, -8.618499, 41.141376)),
    ("suez_ever_given_boat-positions.csv", {}, 22287, (1616199720, 32.32925, 31.4386)),
    ("tdrive_1.txt", TAXIS, 588, (1201937768, 116.51172, 39.92123)),
    (
        "warsaw_api_poll_10.json",
        {"timezone": "Europe/Warsaw"},
        1774,
        (1708353815, 21.091666, 52.223438),
    ),
]


@pytest.mark.parametrize(("name", "settings", "count", "one"), FILES, ids=[f[0] for f in FILES])
def test_the_file_is_read(name, settings, count, one):
    rows = read(real_file(f"data/raw/{name}"), **settings).rows
    assert len(rows) == count
    assert one in [(time, round(lon, 6), round(lat, 6)) for _, time, lon, lat in rows]
