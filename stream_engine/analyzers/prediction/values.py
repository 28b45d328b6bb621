"""What prediction provides to the other analyzers and to the map, and what it lends."""

from typing import NamedTuple

import numpy as np

from stream_engine.core.arrays import Bools, Floats, Floats32, Ints, Keys, Texts

LENT_REFERENCES = 10


class PredictedPaths(NamedTuple):
    """A row for each object under way, in key order, and a column for each step from now."""

    key: Keys
    path: Floats32
    """Longitude and latitude."""
    radius_m: Floats32
    probability: Floats32
    totals: Floats
    """The scores so far, for `read_scores`."""
    routes: Floats32 | None = None
    """With `prediction.routes`: `[object, route]`, each like a path, and the likeliest first."""
    route_probability: Floats32 | None = None
    """0 where there is no route."""


class Moments(NamedTuple):
    """`[object, reference]`, heaviest first: who was once where the object is, and when."""

    key: Keys
    time_s: Ints
    """When that one was as far along its way as the object is at its last ping."""
    weight: Floats32
    """0 where there is no reference."""
    wait_s: Floats32
    """How long that one then took to get 100 m away."""
    doubt: Floats32
    """For each object, the weight of the chance that it does as none of them did."""

    @staticmethod
    def blank(objects: int) -> "Moments":
        kinds = (np.uint64, np.int64, np.float32, np.float32)
        columns = [np.zeros((objects, LENT_REFERENCES), kind) for kind in kinds]
        return Moments._make((*columns, np.zeros(objects, np.float32)))


class References(NamedTuple):
    """A row for each object that this shard has predicted, in key order."""

    key: Keys
    id: Texts
    ping_s: Ints
    in_panel: Bools
    """Every shard has these rows, so all can learn the same from them."""
    moments: Moments
    under_way: Keys
    """In the whole fleet."""
    oldest_s: int
    """No later tick has a reference from before then."""
