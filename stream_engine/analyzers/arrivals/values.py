"""What arrivals provide to the other analyzers and to the map's server."""

from typing import NamedTuple

from stream_engine.core.arrays import Array, Ints, Keys


class ExpectedArrivals(NamedTuple):
    """Those that are neither fulfilled nor cancelled, as last told, in order of `key`."""

    key: Keys
    zone_key: Keys
    """`keys_of` the zone's name."""
    times_s: Ints
    """`[arrival, (earliest, expected, latest)]`."""
    percent: Array
    """The probability."""
