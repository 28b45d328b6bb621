"""Records that were not taken, and why. A reject points at its record and never copies it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from typing_extensions import TypedDict

from stream_engine.core.arrays import Bools, Bytes, Ints, Ints32, Texts
from stream_engine.core.events import EventType


class Reason(IntEnum):
    """The numbers are stored: add new ones, and never renumber."""

    MALFORMED = 1
    BAD_ID = 2
    BAD_TIME = 3
    BAD_POSITION = 4
    OUT_OF_RANGE = 5
    NULL_ISLAND = 6
    JUMP = 7
    LATE = 8
    FUTURE = 9
    GPS_ROLLOVER = 10
    TOO_MANY_OBJECTS = 11
    TOO_LARGE = 12
    AMBIGUOUS_FIELD = 13
    UNKNOWN_SCHEMA = 14
    NO_FIX = 15
    OUTSIDE_AREA = 16
    CONFLICT = 17
    BAD_FLEET = 18
    TOO_MANY_FLEETS = 19

    @property
    def label(self) -> str:
        """The name in events, metrics and summaries."""
        return self.name.lower()


class PingRejected(TypedDict):
    reason: str
    topic: str
    partition: int
    offset: int
    count: int
    """How many of the record's pings were rejected for that reason."""


PING_REJECTED = EventType("ping.rejected", PingRejected, "rejects", holds_ids=False)
"""It points at a Kafka record, so a file's rejects are in its summary instead."""


@dataclass(frozen=True)
class Rejects:
    reason: Bytes
    source: Ints32
    offset: Ints
    """With `source`, the record, as in `Pings`."""
    fleet: Texts | None = None
    """With `input.fleet`. Empty text where the record did not tell."""

    def __len__(self) -> int:
        return len(self.reason)

    def __getitem__(self, rows: Bools | Ints) -> "Rejects":
        fleet = None if self.fleet is None else self.fleet[rows]
        return Rejects(self.reason[rows], self.source[rows], self.offset[rows], fleet)

    @property
    def fleets(self) -> Texts:
        return np.zeros(len(self), "S1") if self.fleet is None else self.fleet

    def of_fleet(self, fleet: str) -> "Rejects":
        return replace(self, fleet=np.full(len(self), fleet.encode())) if fleet else self

    @staticmethod
    def concat(parts: Sequence["Rejects"]) -> "Rejects":
        has_fleets = any(part.fleet is not None for part in parts)
        return Rejects(
            np.concatenate([np.empty(0, np.uint8), *(part.reason for part in parts)]),
            np.concatenate([np.empty(0, np.int32), *(part.source for part in parts)]),
            np.concatenate([np.empty(0, np.int64), *(part.offset for part in parts)]),
            np.concatenate([part.fleets for part in parts]) if has_fleets else None,
        )

    def counts(self) -> Counter[Reason]:
        totals = np.bincount(self.reason).tolist()
        return Counter({Reason(code): total for code, total in enumerate(totals) if total})

    def counts_by_label(self) -> dict[str, int]:
        return {reason.label: count for reason, count in self.counts().items()}
