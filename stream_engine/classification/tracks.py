"""Tracks: trajectories unrolled onto a plane, in metres east and north of their first ping.

Each step keeps its great-circle length and its bearing at the midpoint, and the steps are laid end
to end. A shape therefore has the same coordinates anywhere on Earth, and a track can be continued
from its last ping alone.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from stream_engine.core.arrays import Array, Floats, Ints
from stream_engine.core.geo.sphere import EARTH_RADIUS_M, east_north, unit_vectors
from stream_engine.core.kernel import kernel
from stream_engine.core.pings import Pings
from stream_engine.core.settings.trajectory import TrajectorySettings
from stream_engine.core.times import US_PER_S
from stream_engine.core.trajectories import Trajectories

MIN_PINGS = 3
"""With fewer there is no turn and no change of speed, so a track is too short to judge."""
TOO_SHORT = f"too short to judge: under {MIN_PINGS} pings"

_BOUNDS = (1e11, 180, 90)


@dataclass(frozen=True)
class Tracks:
    """Ranges of rows over shared columns, so that subsets and pieces cost no copy.

    It can be the `X` of any scikit-learn pipeline or splitter.
    """

    time_us: Ints
    xyz: Floats
    xy_m: Floats
    start: Ints
    stop: Ints

    @staticmethod
    def of(trajectories: Trajectories) -> "Tracks":
        pings, bounds = trajectories.pings, trajectories.bounds
        xyz, xy_m = unit_vectors(pings.lon, pings.lat), np.zeros((len(pings), 2))
        tracks = Tracks(pings.time_us, xyz, xy_m, bounds[:-1].copy(), bounds[1:].copy())
        unroll(xyz, xy_m, tracks.start, tracks.stop)
        return tracks

    @staticmethod
    def of_arrays(arrays: Sequence[ArrayLike]) -> "Tracks":
        """From one array per track, whose rows are (epoch seconds, lon, lat). As in a file, they
        may be in any order, and of several at one time the least position counts."""
        tables = [np.asarray(_in_column_order(array), np.float64) for array in arrays]
        for index, table in enumerate(tables):
            if table.shape[1:] != (3,) or not len(table) or not (abs(table) <= _BOUNDS).all():
                raise ValueError(f"Track {index} is not rows of (epoch seconds, lon, lat).")
        time_s, lon, lat = np.concatenate([np.empty((0, 3)), *tables]).T
        # Trajectories are in the order of their ids, as text.
        ids = np.array([b"%012d" % index for index in range(len(tables))], "S12")
        lengths = [len(table) for table in tables]
        pings = Pings.of(ids.repeat(lengths), np.round(time_s * US_PER_S), lon, lat)
        return Tracks.of(Trajectories.of(pings, TrajectorySettings()))

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, which: Array | slice) -> "Tracks":
        return replace(self, start=self.start[which].copy(), stop=self.stop[which].copy())

    @property
    def shape(self) -> tuple[int]:
        """scikit-learn indexes whatever has one as an array."""
        return (len(self),)

    @property
    def lengths(self) -> Ints:
        return self.stop - self.start

    def rows(self) -> Ints:
        """Those of every track, end to end."""
        lengths = self.lengths
        shifts = self.stop - np.cumsum(lengths)
        return np.arange(lengths.sum()) + np.repeat(shifts, lengths)

    def prefixes(self, share: float | Floats) -> "Tracks":
        """The first share of each track's pings, rounded up."""
        lengths = np.minimum(np.ceil(self.lengths * share).astype(np.int64), self.lengths)
        return replace(self, stop=self.start + lengths)


def _in_column_order(track: Any) -> Any:
    """A frame that names its longitude and latitude may have them anywhere."""
    names = list(getattr(track, "columns", ()))
    lon = [name for name in names if str(name).lower().startswith(("lon", "lng"))]
    lat = [name for name in names if str(name).lower().startswith("lat")]
    if len(lon) == len(lat) == 1:
        return track[[name for name in names if name not in lon + lat] + lon + lat]
    return track


@kernel
def unroll(xyz: Floats, xy_m: Floats, known: Ints, stop: Ints) -> None:
    """Fill in `xy_m` for the rows that follow each `known` row, up to its `stop`."""
    for track in range(len(known)):
        for row in range(known[track] + 1, stop[track]):
            x, y, z = xyz[row - 1, 0], xyz[row - 1, 1], xyz[row - 1, 2]
            dx, dy, dz = xyz[row, 0] - x, xyz[row, 1] - y, xyz[row, 2] - z
            x, y, z = x + dx / 2, y + dy / 2, z + dz / 2
            size = max(math.sqrt(x * x + y * y + z * z), 1e-12)
            east_x, east_y, _, north_x, north_y, north_z = east_north(x / size, y / size, z / size)
            half_chord = min(math.sqrt(dx * dx + dy * dy + dz * dz) / 2, 1.0)
            scale_m = EARTH_RADIUS_M * (math.asin(half_chord) / half_chord if half_chord else 1.0)
            xy_m[row, 0] = xy_m[row - 1, 0] + scale_m * (dx * east_x + dy * east_y)
            xy_m[row, 1] = xy_m[row - 1, 1] + scale_m * (dx * north_x + dy * north_y + dz * north_z)
