"""The coming arrivals of every zone, in a form from which one zone's are quickly listed."""

from typing import Any, NamedTuple

import numpy as np

from stream_engine.analyzers.arrivals.values import ExpectedArrivals
from stream_engine.core.arrays import Array, Ints, Keys, Texts
from stream_engine.core.identity import keys_of, strings
from stream_engine.core.object_table import find_keys
from stream_engine.core.tick import Tick
from stream_engine.core.times import iso_time

MAX_ARRIVALS = 200_000
"""Of all zones together. The soonest are kept."""


class ArrivalBoard(NamedTuple):
    time_s: Ints
    zones: Keys
    """Of the names of all zones that ask for arrivals."""
    zone_key: Keys
    id: Texts
    ahead_s: Array
    """`[arrival, (earliest, expected, latest)]`, from `time_s`."""
    percent: Array

    @staticmethod
    def of(tick: Tick, zones: Keys, expected: ExpectedArrivals | None) -> "ArrivalBoard":
        if expected is None:
            return NO_ARRIVALS._replace(zones=zones)
        rows = np.arange(len(expected.key))
        if len(rows) > MAX_ARRIVALS:
            rows = np.sort(np.argsort(expected.times_s[:, 1], kind="stable")[:MAX_ARRIVALS])
        ids = tick.snapshot.id[find_keys(tick.snapshot.key, expected.key[rows])[0]]
        ahead_s = (expected.times_s[rows] - tick.time_s).astype(np.int32)
        columns = expected.zone_key[rows], np.asarray(ids), ahead_s, expected.percent[rows]
        return ArrivalBoard(np.array(tick.time_s), zones, *columns)

    def rows(self, zone: str) -> list[dict[str, Any]] | None:
        """Soonest first. None if no zone of that name asks for arrivals."""
        if (key := zone_keys([zone])[0]) not in self.zones:
            return None
        rows, time_s = np.flatnonzero(self.zone_key == key), int(self.time_s)
        rows = rows[np.argsort(self.ahead_s[rows, 1], kind="stable")]
        columns = strings(self.id[rows]), self.ahead_s[rows].tolist(), self.percent[rows].tolist()
        return [
            {
                "id": name,
                "zone": zone,
                "expected_time": iso_time(time_s + expected_s),
                "earliest": iso_time(time_s + earliest_s),
                "latest": iso_time(time_s + latest_s),
                "probability": percent / 100,
                "time": iso_time(time_s),
            }
            for name, (earliest_s, expected_s, latest_s), percent in zip(*columns, strict=True)
        ]


def zone_keys(names: list[str]) -> Keys:
    return keys_of(np.array([name.encode(errors="replace") for name in names], np.bytes_))


NO_ARRIVALS = ArrivalBoard(
    np.array(0),
    np.empty(0, np.uint64),
    np.empty(0, np.uint64),
    np.empty(0, np.bytes_),
    np.empty((0, 3), np.int32),
    np.empty(0, np.uint8),
)
