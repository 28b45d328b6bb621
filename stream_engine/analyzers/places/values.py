"""What visits provide to the other analyzers."""

from typing import NamedTuple

from stream_engine.core.arrays import Bools, Floats, Ints, Keys


class Visits(NamedTuple):
    """Each visit that was open at any time since the last tick, in order of its object's key."""

    key: Keys
    zone_key: Keys
    """One of `ZoneIndex.keys`, which `ZoneIndex.numbers_of` turns into the zone's number."""
    start_us: Ints
    is_new: Bools
    """It started since the last tick."""
    is_open: Bools
    is_lost: Bools
    """It ended because its object fell silent."""
    occupancy: Ints
    """For a new visit, its zone's as it started. Otherwise 0."""
    lon: Floats
    """Of its last ping."""
    lat: Floats


class FleetVisits(Visits):
    """Those of all objects, whichever shard answers for them. An object's are oldest first."""
