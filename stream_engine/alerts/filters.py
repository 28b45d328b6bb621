"""Tells of mistakes in the hooks' filters, which would otherwise just page nobody.

An unknown value is only a warning: a zone may be drawn later, and a line may not have run yet.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache

from stream_engine.alerts.incident_event import IncidentFacts
from stream_engine.alerts.settings import AlertSettings, HookSettings
from stream_engine.analyzers.incidents.census import Attributes
from stream_engine.analyzers.incidents.value_names import value_name
from stream_engine.analyzers.watches.routes import read_routes
from stream_engine.analyzers.watches.settings import WatchSettings
from stream_engine.analyzers.zones import ZoneSettings
from stream_engine.core.errors import InputError
from stream_engine.core.settings import Settings
from stream_engine.core.zones.index import ZoneIndex
from stream_engine.core.zones.zone_file import read_zones

log = logging.getLogger(__name__)

_REMEMBERED_VALUES = 10_000


def check_filters(settings: Settings) -> None:
    """At the start, against what the settings hold."""
    attributes, watch = Attributes.of(settings).candidates, settings[WatchSettings]
    known = {}
    if file := settings[ZoneSettings].zones:
        known["zones"] = (
            "incidents.zones",
            set(ZoneIndex(read_zones(file, has_timezone=True)).names),
        )
    if watch.routes:
        known["routes"] = "watch.routes", {route.name for route in read_routes(watch)}
    for name, hook in settings[AlertSettings].hooks.items():
        if unknown := sorted(hook.shared.keys() - attributes):
            raise InputError(
                f"alerts.hooks.{name}.shared names {unknown[0]!r}, but incidents can share only "
                f"{', '.join(attributes)}. Name any other attribute in input.attributes, for this "
                "command as for the workers."
            )
        for field, value in _values_of(hook):
            if field in known and value not in known[field][1]:
                setting, names = known[field]
                hint = f" Did you mean {like!r}?" if (like := _nearest(value, names)) else ""
                line = "alerts.hooks.%s.%s has %r, which is not in %s.%s"
                log.warning(line, name, field, value, setting, hint)


class NearMisses:
    """Warns once of each value of a filter that no event has had, when one has a value like it."""

    def __init__(self, hooks: Mapping[str, HookSettings]) -> None:
        self._asked = {name: set(_values_of(hook)) for name, hook in hooks.items()}
        self._unmet = {name: set(asked) for name, asked in self._asked.items()}
        self._compare_once = lru_cache(_REMEMBERED_VALUES)(self._compare)

    def see(self, facts: IncidentFacts) -> None:
        values = {"fleets": facts.fleet, "zones": facts.zone, "routes": facts.route}
        values |= {f"shared.{name}": value for name, value in facts.shared.items()}
        for field, value in values.items():
            if value:
                self._compare_once(field, value)

    def _compare(self, field: str, value: str) -> None:
        for name, unmet in self._unmet.items():
            if (field, value) in self._asked[name]:
                unmet.discard((field, value))
            elif typed := _nearest(value, (each for its, each in unmet if its == field)):
                unmet.remove((field, typed))
                line = "alerts.hooks.%s.%s has %r, which no event has had yet. Did you mean %r?"
                log.warning(line, name, field, typed, value)


def _values_of(hook: HookSettings) -> Iterator[tuple[str, str]]:
    """Each value that it asks for, after the name of its filter."""
    for field in ("fleets", "zones", "routes"):
        yield from ((field, value) for value in getattr(hook, field))
    for name, values in hook.shared.items():
        yield from ((f"shared.{name}", value_name(name, value)) for value in values)


def _nearest(value: str, names: Iterable[str]) -> str | None:
    by_folded = {name.casefold(): name for name in names}
    close = get_close_matches(value.casefold(), by_folded, n=1)
    return by_folded[close[0]] if close else None
