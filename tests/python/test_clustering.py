import geopandas as gpd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from stream_engine import GeoDBSCAN
from stream_engine.core.analyzer import Selection
from stream_engine.core.clusters import ClusteredTick
from stream_engine.core.pings import Pings
from stream_engine.engine.pipeline import Engine
from tests.support.scenes import settings_with

OFF_THE_EARTH = dict.fromkeys(
    ("check_fit_idempotent", "check_fit_check_is_fitted", "check_n_features_in"),
    "Its latitudes are near 100.",
)


# The checks' blobs are about a degree wide.
@parametrize_with_checks([GeoDBSCAN(50_000)], expected_failed_checks=lambda _: OFF_THE_EARTH)
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


def groups(ids, labels):
    return {frozenset(ids[labels == label]) for label in set(labels) - {-1}}


def test_every_form_gives_the_clusters_of_the_engine():
    rows = np.random.default_rng(0).normal((21, 52), 0.01, (400, 2))
    ids = np.array([f"cab-{n}" for n in range(len(rows))])
    engine = Engine(settings_with(cluster={"radius_m": 150}), Selection(("crowd",)))
    found = next(engine.run([Pings.of(ids, 0, *rows.T)])).values[ClusteredTick]
    expected = groups(found.tick.snapshot.id.astype(str), found.clusters.label)
    assert len(expected) > 3
    frame = pd.DataFrame({"id": ids, "Latitude": rows[:, 1], "Longitude": rows[:, 0]})
    points = gpd.GeoSeries.from_xy(*rows.T, crs=4326).to_crs(32634)
    timed = frame.assign(time=1.7e9 - np.arange(len(rows)))
    labels = GeoDBSCAN(150).fit_predict(rows)
    assert groups(ids, labels) == expected
    for form in (frame, timed, pl.DataFrame(frame), pd.DataFrame(rows), points, points.to_frame()):
        assert np.array_equal(GeoDBSCAN(150).fit_predict(form), labels)


def test_rows_that_a_replay_rejects_are_noise():
    frame = pd.DataFrame({"lat": [0, 0, None, 52, 52, 52, 52], "lon": [0, 0, 21, 21, 21, 21, 21]})
    assert GeoDBSCAN(min_points=2).fit_predict(frame).tolist() == [-1, -1, -1, 0, 0, 0, 0]


def test_metres_and_wrong_parameters_are_refused():
    with pytest.raises(ValueError, match="in degrees"):
        GeoDBSCAN().fit([[500_000, 5_000_000]])
    with pytest.raises(ValueError, match="columns such as"):
        GeoDBSCAN().fit(pd.DataFrame({"cab": [7], "a": [21], "b": [52]}))
    with pytest.raises(ValueError, match="radius_m"):
        GeoDBSCAN(0).fit([[21, 52]])
