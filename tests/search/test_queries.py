"""What `Archive.search` takes as a query."""

import geopandas as gpd
import pandas as pd
import polars as pl
import pytest
import shapely

from stream_engine import Archive, InputError

PINGS = pd.DataFrame(
    {"id": f"cab-{cab}", "time": 1_700_000_000 + 60 * n, "lon": 21 + n / 1e3, "lat": 52 + cab / 1e2}
    for cab in range(3)
    for n in range(9)
)
OWN = PINGS[PINGS.id == "cab-1"].iloc[2:7]
ROWS = OWN[["lon", "lat"]].to_numpy()
LINE = shapely.LineString(ROWS)
POINTS = gpd.GeoDataFrame(OWN[["time"]], geometry=shapely.points(ROWS), crs=4326)


@pytest.fixture(scope="module")
def archive():
    return Archive(PINGS)


QUERIES = {
    "latitude first": OWN[["lat", "lon"]],
    "other names": pl.DataFrame({"Latitude": ROWS[:, 1], "lng": ROWS[:, 0]}),
    "no names": pd.DataFrame(ROWS),
    "pings out of order": OWN.iloc[::-1],
    "shapely": LINE,
    "with heights": shapely.force_3d(LINE, 80),
    "GeoJSON": {"type": "Feature", "properties": {}, "geometry": LINE.__geo_interface__},
    "a projected line": gpd.GeoDataFrame(geometry=[LINE], crs=4326).to_crs(32634),
    "projected pings": POINTS.iloc[::-1].to_crs(32634),
    "a series of points": POINTS.geometry,
}


@pytest.mark.parametrize("kind", QUERIES)
def test_every_form_of_a_line_finds_its_own_stretch(archive, kind):
    (match,) = archive.search(QUERIES[kind], top=1)
    assert (match.id, match.points.tolist()) == ("cab-1", ROWS.tolist())
    assert match.distance < 0.01


def test_a_match_is_a_query(archive):
    matches = archive.search(ROWS)
    assert archive.search(matches[0]) == matches


def test_names_count_beside_settings_for_other_names():
    settings = {"input": {"lon": "east", "lat": "north"}}
    renamed = PINGS.rename(columns={"lon": "east", "lat": "north"})
    for query in (OWN[["lat", "lon"]], renamed.loc[OWN.index, ["north", "east"]]):
        assert Archive(renamed, settings).search(query)[0].distance == 0


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (PINGS, "one line, but the frame has 3"),
        (gpd.GeoSeries([LINE, LINE]), "one line, but this has 2"),
        (OWN[["lat", "time"]], "longitude"),
        (LINE.buffer(1), "should be a path"),
        (shapely.LineString([(500_000, 5_000_000), (500_100, 5_000_000)]), "in degrees"),
        ({"type": "Road"}, "should be a path"),
    ],
)
def test_what_is_not_one_line_is_refused(archive, query, message):
    with pytest.raises(InputError, match=message):
        archive.search(query)
