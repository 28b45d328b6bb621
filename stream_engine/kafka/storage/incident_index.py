"""Which incidents a run of the incidents topic tells of, and for which times.

Kafka can find a record only by when it was written. In a backfill, or with fleets whose clocks
differ, that says little about an incident's own time. So the topic is cut into *stretches* of
offsets, and each is read once and summed up.
"""

from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec
import numpy as np

from stream_engine.analyzers.incidents.events import FORECAST, NAMES
from stream_engine.core.arrays import Array
from stream_engine.core.events import TYPE_PREFIX

STRETCH_OFFSETS = 2048

SPAN = np.dtype([("fleet", "u8"), ("start_s", "i8"), ("first_s", "i8"), ("last_s", "i8")])
"""The earliest start, the time of the first event, and the latest time told of."""
INCIDENT = np.dtype([("key", "u8"), ("has_begun", "?"), *SPAN.descr])


class Stretch(NamedTuple):
    partition: int
    offsets: range


class _Data(msgspec.Struct):
    start: datetime
    end: datetime | None = None
    reason: str | None = None
    fleet: str = ""


class _Heading(msgspec.Struct):
    """What the index needs of an event. Skipping the rest is much quicker than decoding it."""

    type: str
    subject: str
    time: datetime
    data: _Data


_HEADINGS = msgspec.json.Decoder(_Heading)
_TYPES = {TYPE_PREFIX + name for name in NAMES}


def stretches_of(partition: int, kept: range) -> list[Stretch]:
    starts = range(kept.start - kept.start % STRETCH_OFFSETS, kept.stop, STRETCH_OFFSETS)
    runs = (range(max(n, kept.start), min(n + STRETCH_OFFSETS, kept.stop)) for n in starts)
    return [Stretch(partition, run) for run in runs if run]


@lru_cache(maxsize=1024)
def fleet_key(fleet: str) -> int:
    return incident_key(fleet, "")


def incident_key(fleet: str, incident: str) -> int:
    return int.from_bytes(blake2b(f"{fleet}\n{incident}".encode(), digest_size=8).digest())


def row_of(record: Any) -> tuple[int, bool, int, int, int, int] | None:
    """As `INCIDENT`. None if the record is no incident event."""
    try:
        event = _HEADINGS.decode(record.value or b"")
    except ValueError:
        return None
    if event.type not in _TYPES:
        return None
    data, times = event.data, (event.data.start, event.time, event.data.end or event.time)
    start_s, first_s, last_s = (int(time.timestamp()) for time in times)
    has_begun = event.type != TYPE_PREFIX + FORECAST and data.reason != "withdrawn"
    key = incident_key(data.fleet, event.subject)
    return key, has_begun, fleet_key(data.fleet), start_s, first_s, last_s


def rows_of(records: Iterable[Any]) -> Array:
    return merged(np.array(list(filter(None, map(row_of, records))), INCIDENT), "key")


def merged(rows: Array, by: str) -> Array:
    """One row for each value of that field."""
    _, firsts, group = np.unique(rows[by], return_index=True, return_inverse=True)
    result: Array = rows[firsts]
    for field in ("start_s", "first_s"):
        np.minimum.at(result[field], group, rows[field])
    for field in ("last_s", "has_begun"):
        np.maximum.at(result[field], group, rows[field])
    return result


def spans_of(incidents: Array) -> Array:
    """One row for each fleet."""
    spans: Array = merged(incidents, "fleet")[list(SPAN.names or ())].astype(SPAN)
    return spans


def overlapping(rows: Array, fleet: str, since_s: float, until_s: float) -> Array:
    is_in_time = (rows["start_s"] < until_s) & (rows["last_s"] >= since_s)
    found: Array = rows[is_in_time & (rows["fleet"] == fleet_key(fleet))]
    return found
