"""The events of arrivals. The subject is the object."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import orjson
from typing_extensions import TypedDict

from stream_engine.analyzers.arrivals.announcements import Announced
from stream_engine.core.arrays import Ints, Keys, Texts
from stream_engine.core.events import EventColumns, Time
from stream_engine.core.identity import strings
from stream_engine.core.object_table import find_keys
from stream_engine.core.times import iso_time

EXPECTED = "arrival.expected"
CANCELLED = "arrival.cancelled"

Reason = Literal["unlikely", "silence", "end_of_input", "zone_removed"]
UNLIKELY, SILENCE, END_OF_INPUT, ZONE_REMOVED = range(len(get_args(Reason)))

_PROBABILITIES = [orjson.dumps(percent / 100) for percent in range(101)]
_REASONS = [orjson.dumps(reason) for reason in get_args(Reason)]
_EXPECTED = b'{"zone":%b,"expected_time":"%b","earliest":"%b","latest":"%b","probability":%b}'
_CANCELLED = b'{"zone":%b,"reason":%b}'


class ArrivalExpectedData(TypedDict):
    """It replaces the last one for the same object and zone."""

    zone: str
    expected_time: Time
    """When the visit should start."""
    earliest: Time
    """Of the arrivals that come, 80% should do so from this time to `latest`."""
    latest: Time
    probability: float
    """That the arrival comes at all."""


class ArrivalCancelledData(TypedDict):
    zone: str
    reason: Reason


@dataclass(frozen=True)
class _ArrivalEvents(EventColumns):
    arrivals: Announced
    keys: Keys
    """Sorted, of at least their objects."""
    ids: Texts
    zone_json: Sequence[bytes]

    def __len__(self) -> int:
        return len(self.arrivals.key)

    def _encoded(self, form: bytes, *columns: Iterator[bytes]) -> Iterator[tuple[str, bytes]]:
        objects, rows = np.unique_inverse(find_keys(self.keys, self.arrivals.key)[0])
        subjects = map(strings(self.ids[objects]).__getitem__, rows.tolist())
        zones = map(self.zone_json.__getitem__, self.arrivals.zone.tolist())
        return zip(subjects, map(form.__mod__, zip(zones, *columns, strict=True)), strict=True)


@dataclass(frozen=True)
class ExpectedEvents(_ArrivalEvents):
    name = EXPECTED

    def encoded(self) -> Iterator[tuple[str, bytes]]:
        distinct, rows = np.unique_inverse(self.arrivals.times_s)
        texts = [iso_time(time_s).encode() for time_s in distinct.tolist()]
        earliest, expected, latest = (map(texts.__getitem__, each) for each in rows.T.tolist())
        chances = map(_PROBABILITIES.__getitem__, self.arrivals.percent.tolist())
        return self._encoded(_EXPECTED, expected, earliest, latest, chances)


@dataclass(frozen=True)
class CancelledEvents(_ArrivalEvents):
    name = CANCELLED
    reason: Ints

    def encoded(self) -> Iterator[tuple[str, bytes]]:
        return self._encoded(_CANCELLED, map(_REASONS.__getitem__, self.reason.tolist()))
