"""The engine's clustering (`core/clusters.py`) as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import validate_data

from stream_engine.core.clusters import NOISE, cluster
from stream_engine.core.geo.sphere import unit_vectors
from stream_engine.core.pings import Pings
from stream_engine.core.settings.input import InputSettings
from stream_engine.core.settings.snapshots import ClusterSettings
from stream_engine.core.tick import Snapshot
from stream_engine.feeds.routes import read_positions

_DEFAULTS = ClusterSettings()


class GeoDBSCAN(ClusterMixin, BaseEstimator):  # type: ignore[misc]
    """Exact DBSCAN on the sphere. The parameters are the `cluster` settings of the same names.

    `X` is rows that begin with longitude and latitude in degrees, or a frame whose column names
    or geometry tell where those are. After `fit`, `labels_` has each row's cluster, numbered in
    the order of their first rows, or -1 for noise. A frame's rows that a replay would reject, such
    as those at 0, 0, are noise.
    """

    def __init__(
        self, radius_m: float = _DEFAULTS.radius_m, *, min_points: int = _DEFAULTS.min_points
    ) -> None:
        self.radius_m = radius_m
        self.min_points = min_points

    def fit(self, X: Any, y: object = None) -> Self:  # noqa: N803
        rules = ClusterSettings(**self.get_params())
        X = X.to_frame("geometry") if hasattr(X, "geom_type") and X.ndim == 1 else X  # noqa: N806
        reading = InputSettings().with_cluster_radius(rules.radius_m)
        if (points := read_positions(X, reading)) is not None:
            validate_data(self, X, skip_check_array=True)
            points = points[np.argsort(points.offset)]
        elif len(names := list(getattr(X, "columns", []))) > 2 and isinstance(names[0], str):
            raise ValueError("The frame should have points, or columns such as lon and lat.")
        else:
            X = validate_data(self, X, dtype=np.float64, ensure_min_features=2)  # noqa: N806
            if not (np.abs(X[:, :2]) <= (180, 90)).all():
                raise ValueError("Each row should begin with longitude and latitude, in degrees.")
            rows = np.arange(1, len(X) + 1)
            points = Pings.of(np.zeros(len(X), "S1"), 0, X[:, 0], X[:, 1], offset=rows)
        xyz = unit_vectors(points.lon, points.lat)
        snapshot = Snapshot(points.key, np.asarray(points.id), xyz, np.zeros(len(points)))
        self.labels_ = np.full(len(X), NOISE, np.int64)
        self.labels_[points.offset - 1] = cluster(snapshot, rules.radius_m, rules.min_points).label
        return self
