"""How full each zone is at one tick, and what will arrive there. Namesakes count as one."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from stream_engine.analyzers.arrivals.values import ExpectedArrivals
from stream_engine.analyzers.incidents.zone_counts import ZoneCounts
from stream_engine.analyzers.places.values import Visits
from stream_engine.analyzers.routine import local_timezone
from stream_engine.core.analyzer import Values
from stream_engine.core.object_table import find_keys
from stream_engine.core.settings import Settings
from stream_engine.core.tick import Tick
from stream_engine.web.arrivals import zone_keys
from stream_engine.web.zones import MAX_ZONES

MAX_ARRIVALS = 5
"""Of one zone. The soonest are listed, and the rest counted."""


class ZoneBoard:
    def __init__(self, settings: Settings) -> None:
        self._counts = ZoneCounts(settings)
        self._timezone = local_timezone(settings)
        self._name_keys = zone_keys(self._counts.index.names[:MAX_ZONES]).tolist()

    def rows(self, values: Values) -> list[dict[str, Any]]:
        """Those with a capacity come first. The order is otherwise the file's, so that it holds."""
        if (visits := values.of(Visits)) is None:
            return []
        tick, index = values[Tick], self._counts.index
        visits = self._counts.counted(tick, visits)  # As an incident of the zone counts them.
        local = datetime.fromtimestamp(tick.time_s, self._timezone or UTC)
        numbers = index.numbers_of(visits.zone_key[visits.is_open])
        counts = np.bincount(numbers[numbers >= 0], minlength=len(index.zones)).tolist()
        coming = _arrivals_by_zone(tick, values.of(ExpectedArrivals))
        rows: dict[str, dict[str, Any]] = {}
        for number, key in enumerate(self._name_keys):
            zone, name = index.zones[number], index.names[number]
            row = rows.setdefault(name, {"name": name, "occupancy": 0, "capacity": None})
            row["occupancy"] += counts[number]
            if zone.capacity is not None and zone.has_rule_at(local):
                row["capacity"] = (row["capacity"] or 0) + zone.capacity
            if zone.arrivals:
                row["expected"], row["arrivals"] = coming.get(key, (0, []))
        return sorted(rows.values(), key=lambda row: row["capacity"] is None)


def _arrivals_by_zone(
    tick: Tick, expected: ExpectedArrivals | None
) -> dict[int, tuple[int, list[list[int]]]]:
    """By the key of a zone's name, how many are expected, and the soonest of them.

    Each is its object's row in the snapshot, its three times from the tick, and its probability.
    """
    if expected is None:
        return {}
    rows, is_present = find_keys(tick.snapshot.key, expected.key)
    table = np.column_stack(
        (np.where(is_present, rows, -1), expected.times_s - tick.time_s, expected.percent)
    )
    order = np.lexsort((expected.times_s[:, 1], expected.zone_key))
    zones = np.unique(expected.zone_key[order], return_index=True, return_counts=True)
    return {
        key: (count, table[order[first : first + min(count, MAX_ARRIVALS)]].tolist())
        for key, first, count in zip(*(each.tolist() for each in zones), strict=True)
    }
