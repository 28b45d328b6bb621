"""The part of a replay's summary that lists the busiest zones, and co-movement by group."""

import heapq
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime

import numpy as np
from rich.table import Table

from stream_engine.analyzers.places.events import VISIT_ENDED
from stream_engine.cli.terminal import plain_table, printable
from stream_engine.core.events import Event, Events, parts_of
from stream_engine.core.settings import Settings

SHOWN = 8

_InFleet = tuple[str, str]
"""A fleet, and a name in it."""


def fleet_header(settings: Settings) -> list[str]:
    return ["Fleet"] if settings.input.fleet else []


def fleet_cell(fleet: str) -> list[str]:
    return [printable(fleet)] if fleet else []


class PlaceSummary:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._dwells_s: defaultdict[_InFleet, array[float]] = defaultdict(lambda: array("f"))
        self._peaks = Counter[_InFleet]()
        self._together_s: dict[str, defaultdict[_InFleet, list[float]]] = {
            f"{kind}.closed": defaultdict(list) for kind in ("convoy", "flock", "swarm")
        }
        """By the event's name and the group, how long each pattern lasted."""

    def observe(self, events: Events) -> None:
        for event in parts_of(events):
            if not isinstance(event, Event):
                continue
            data, fleet = event.data, event.data.get("fleet", "")
            if event.name == VISIT_ENDED:
                zone = fleet, data["zone"]
                self._dwells_s[zone].append(data["dwell_s"])
                # Every visit ends, so some end comes straight after the zone's peak.
                self._peaks[zone] = max(self._peaks[zone], data["occupancy"] + 1)
            elif event.name in self._together_s and data["group"]:
                lasted = datetime.fromisoformat(data["end"]) - datetime.fromisoformat(data["start"])
                self._together_s[event.name][fleet, data["group"]].append(lasted.total_seconds())

    def tables(self) -> Iterator[Table]:
        if self._dwells_s:
            yield self._zone_table()
        for name, groups in self._together_s.items():
            if groups:
                yield self._group_table(name.removesuffix(".closed"), groups)

    def _zone_table(self) -> Table:
        title = f"Busiest zones (of {len(self._dwells_s):,} visited)"
        headers = "Zone", "Visits", "Most at once", "Median wait", "9 in 10 within", "Longest"
        table = plain_table(*fleet_header(self._settings), *headers, title=title)
        for zone, dwells_s in heapq.nlargest(SHOWN, self._dwells_s.items(), lambda z: len(z[1])):
            waits = map(_duration, np.quantile(dwells_s, (0.5, 0.9, 1)))
            counts = f"{len(dwells_s):,}", f"{self._peaks[zone]:,}"
            table.add_row(*fleet_cell(zone[0]), printable(zone[1]), *counts, *waits)
        return table

    def _group_table(self, kind: str, groups: dict[_InFleet, list[float]]) -> Table:
        attribute, plural = printable(getattr(self._settings, kind).group_by), f"{kind.title()}s"
        title = f"{plural} by {attribute} (of {len(groups):,})"
        headers = attribute.capitalize(), plural, "Median", "Longest"
        table = plain_table(*fleet_header(self._settings), *headers, title=title)
        for (fleet, group), lasted_s in heapq.nlargest(SHOWN, groups.items(), lambda g: len(g[1])):
            durations = map(_duration, np.quantile(lasted_s, (0.5, 1)))
            table.add_row(*fleet_cell(fleet), printable(group), f"{len(lasted_s):,}", *durations)
        return table


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"
