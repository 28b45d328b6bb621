"""Pings as columns. After decoding, nothing makes a Python object per ping."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike

from stream_engine.core.arrays import Bytes, Floats, Ints, Ints32, Texts, stable_order
from stream_engine.core.columns import Columns
from stream_engine.core.identity import keys_of
from stream_engine.core.packed_texts import PackedTexts
from stream_engine.core.rejects import Reason, Rejects

FLEET = "=fleet"
"""The attribute that holds each ping's fleet. No setting can give an attribute this name."""


@dataclass(frozen=True)
class Pings(Columns):
    time_us: Ints
    lon: Floats
    lat: Floats
    source: Ints32
    """The Kafka partition, or the index of the file."""
    offset: Ints
    """The Kafka offset, or the line or record number in the file."""

    @classmethod
    def of(
        cls,
        ids: ArrayLike,
        time_us: ArrayLike,
        lon: ArrayLike,
        lat: ArrayLike,
        *,
        source: ArrayLike = 0,
        offset: ArrayLike = 0,
        attributes: Mapping[str, Texts] | None = None,
    ) -> Self:
        """Build from ids in UTF-8. Any other column may be one value for all pings."""
        id_texts = cast(Texts, ids) if isinstance(ids, PackedTexts) else np.asarray(ids, np.bytes_)
        count = len(id_texts)
        return cls(
            keys_of(id_texts),
            id_texts,
            np.full(count, time_us, np.int64),
            np.full(count, lon, np.float64),
            np.full(count, lat, np.float64),
            np.full(count, source, np.int32),
            np.full(count, offset, np.int64),
            attributes=attributes or {},
        )

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        return super().concat(parts) if any(parts) else cls.of([], [], [], [])

    def in_time_order(self) -> Self:
        if (self.time_us[1:] >= self.time_us[:-1]).all():
            return self
        return self[stable_order(self.time_us - self.time_us.min())]

    def rejected(self, reason: Reason) -> Rejects:
        return self.judged(np.full(len(self), reason, np.uint8))

    def judged(self, reasons: Bytes) -> Rejects:
        """Those whose reason is not 0."""
        rows = np.flatnonzero(reasons)
        fleet = np.asarray(self.attributes[FLEET][rows]) if FLEET in self.attributes else None
        return Rejects(reasons[rows], self.source[rows], self.offset[rows], fleet)
