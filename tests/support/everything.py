"""Settings under which every analyzer has events in the simulated city."""

import json
from functools import cache

import numpy as np

from stream_engine.classification.model_file import write_model
from stream_engine.classification.settings import ClassificationSettings
from stream_engine.classification.tracks import Tracks
from stream_engine.classification.training import train
from stream_engine.core.settings.base import FileContent
from stream_engine.simulation.city import City
from tests.support.places import circle, zone_file


@cache
def speed_model():
    steps = np.arange(12.0)[:, None] * (25, 1e-3, 0)
    arrays = [steps * (1, pace, 1) + (0, 11, 48) for pace in (0, 0.01, 0.02, 0.03, 2, 3, 4, 5)]
    labels = np.repeat([b"parked", b"moving"], 4)
    model = train(Tracks.of_arrays(arrays), labels, ClassificationSettings(features="motion"))
    return FileContent("model", write_model(model))


def everything_on(only=None):
    """With the name of an analyzer, only that one is added to the defaults."""
    streets = [
        {"type": "Feature", "geometry": {"type": "LineString", "coordinates": ends.tolist()}}
        for ends in (a + np.outer((0.4, 0.5), b - a) for a, b in City(200).roads)
    ]
    routes = json.dumps({"type": "FeatureCollection", "features": streets}).encode()
    sections = {
        "watch": {"routes": FileContent("routes.json", routes)},
        "prediction": {"explain": True, "routes": True},
        "classification": {"model": speed_model()},
        **{kind: {"enabled": True} for kind in ("convoy", "flock", "swarm")},
    }
    chosen = {name: keys for name, keys in sections.items() if not only or only.startswith(name)}
    if only in (None, "visits", "arrivals"):
        centre = circle("Centre", 1000, max_stay_s=90, arrivals=True)
        chosen["incidents"] = {"zones": zone_file(centre)}
    return chosen
