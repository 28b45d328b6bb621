"""Fleets: parts of one input whose objects never meet.

Readers give each ping's fleet as the attribute `FLEET`. It is taken off before the pings reach a
fleet's stages, and put into the events that come out, so analyzers know nothing of fleets. Without
`input.fleet` there is one fleet, named "".
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import orjson

from stream_engine.core.arrays import Array, Ints, Texts, stable_order
from stream_engine.core.errors import InputError
from stream_engine.core.events import Event, EventColumns, Events, JoinedEvents
from stream_engine.core.identity import keys_of
from stream_engine.core.pings import FLEET as FLEET
from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.core.settings.base import Section
from stream_engine.core.settings.input import InputSettings

MAX_FLEETS = 10_000
"""At once. The pings of further ones are rejected."""
_NAMES_SHOWN = 10


class PerFleet(Section):
    """A section whose values differ from fleet to fleet."""

    def for_fleet(self, fleet: str) -> Self:
        """With nothing of other fleets. Doing it twice changes nothing more."""
        return self


def rows_by_fleet(fleets: Texts) -> list[tuple[str, Ints]]:
    """Each name with its rows, both in order."""
    if not len(fleets):
        return []
    fleets = np.asarray(fleets)
    order = stable_order(keys_of(fleets))  # Numbers sort much faster than texts.
    starts = _run_starts(fleets[order])
    if len(set(fleets[order[starts]].tolist())) < len(starts):  # Two names share a hash.
        order = np.argsort(fleets, kind="stable")
        starts = _run_starts(fleets[order])
    runs = (order[start:stop] for start, stop in pairwise([*starts, len(order)]))
    return sorted(((fleets[rows[0]].decode(), rows) for rows in runs), key=lambda run: run[0])


def split_by_fleet(pings: Pings) -> Iterator[tuple[str, Pings]]:
    """By name. Each fleet's pings keep their order, and share no memory with another's."""
    return ((fleet, own) for fleet, _, own in split_with_rows(pings))


def split_with_rows(pings: Pings) -> Iterator[tuple[str, Ints | slice, Pings]]:
    """The same, with the rows that each fleet's pings had."""
    if FLEET not in pings.attributes:
        yield from [("", slice(None), pings)] if len(pings) else []
        return
    others = {name: texts for name, texts in pings.attributes.items() if name != FLEET}
    unnamed = replace(pings, attributes=others)
    for fleet, rows in rows_by_fleet(pings.attributes[FLEET]):
        own = unnamed[rows]
        attributes = {name: _narrowed(texts) for name, texts in own.attributes.items()}
        yield fleet, rows, replace(own, id=_narrowed(own.id), attributes=attributes)


def settings_for(settings: Settings, fleet: str) -> Settings:
    """What one fleet's stages run with: the settings that it would have alone."""
    if not fleet:
        return settings
    own = {name: each.for_fleet(fleet) for name, each in settings if isinstance(each, PerFleet)}
    reading = settings.input.model_copy(update={"only_fleet": fleet})
    return settings.model_copy(update={**own, "input": reading})


def require_one_fleet(reading: InputSettings, job: str, found: Iterable[str] = ()) -> None:
    """For a job that cannot keep fleets apart."""
    if reading.fleet and not reading.only_fleet:
        names = sorted(found)
        listed = ", ".join(map(repr, names[:_NAMES_SHOWN])) + ", ..." * (len(names) > _NAMES_SHOWN)
        raise InputError(
            f"{job} is of one fleet. Choose it with --fleet NAME, or the setting input.only_fleet."
            + f" The input has {listed}." * bool(names)
        )


def of_fleet(pings: Pings, fleet: str) -> Pings:
    """As a reader would give them."""
    named = {FLEET: np.full(len(pings), fleet.encode())} if fleet else {}
    return replace(pings, attributes={**pings.attributes, **named})


def in_fleet(events: Events, fleet: str) -> Events:
    """With `fleet` as the first field of each event's data."""
    if not fleet:
        return events
    if isinstance(events, JoinedEvents):
        return JoinedEvents([in_fleet(part, fleet) for part in events.parts if len(part)])
    if isinstance(events, EventColumns):
        return _FleetColumns(events.time_s, events, fleet)
    named = {"fleet": fleet}
    return [Event(*event[:3], named | dict(event.data) | named) for event in events]


@dataclass(frozen=True)
class _FleetColumns(EventColumns):
    events: EventColumns
    fleet: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.events.name)

    def __len__(self) -> int:
        return len(self.events)

    def encoded(self) -> Iterator[tuple[str, bytes]]:
        opening = b'{"fleet":%b' % orjson.dumps(self.fleet)
        for subject, data in self.events.encoded():
            yield subject, opening + (b"}" if data == b"{}" else b"," + data[1:])

    def arrays(self) -> Mapping[str, Array] | None:
        arrays = self.events.arrays()
        return arrays and {**arrays, "fleet": np.full(len(self), self.fleet.encode())}


def _run_starts(texts: Texts) -> list[int]:
    return [0, *(np.flatnonzero(texts[1:] != texts[:-1]) + 1).tolist()]


def _narrowed(texts: Texts) -> Texts:
    """One fleet's long texts must not widen the others' state."""
    texts = np.asarray(texts)
    if texts.itemsize <= 8:
        return texts
    return texts.astype(f"S{max(1, np.strings.str_len(texts).max())}", copy=False)
