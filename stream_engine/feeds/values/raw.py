"""What every reader gives: columns that have been mapped, but not yet judged."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from stream_engine.core.arrays import Bools, Ints
from stream_engine.core.rejects import Reason
from stream_engine.feeds.fields.mapping import FieldMapping, Notation
from stream_engine.feeds.fields.qualifiers import Qualifier


@dataclass(frozen=True)
class RawPings:
    """Mapped, but with values of whatever type the source had."""

    id: pl.Series
    time: pl.Series
    lon: pl.Series
    lat: pl.Series
    offset: Ints
    attributes: dict[str, pl.Series] = field(default_factory=dict)
    delay_us: Ints | int = 0
    """After `time`, for the points of a polyline."""
    refused: Sequence[tuple[Reason, int]] = ()
    """The offsets of records that gave no row."""
    skipped: int = 0
    qualifiers: dict[Qualifier, pl.Series] = field(default_factory=dict)
    notations: dict[Notation, Ints] = field(default_factory=dict)
    """The rows whose mapping knows how their values are written."""
    mapping: FieldMapping | None = None
    """That of most rows."""

    def kept(self, is_kept: Bools) -> "RawPings":
        """Only those rows."""
        new_rows = np.cumsum(is_kept) - 1
        return replace(
            self,
            id=self.id.filter(is_kept),
            time=self.time.filter(is_kept),
            lon=self.lon.filter(is_kept),
            lat=self.lat.filter(is_kept),
            offset=self.offset[is_kept],
            attributes={name: each.filter(is_kept) for name, each in self.attributes.items()},
            delay_us=np.broadcast_to(self.delay_us, len(is_kept))[is_kept],
            qualifiers={kind: each.filter(is_kept) for kind, each in self.qualifiers.items()},
            notations={
                notation: new_rows[rows[is_kept[rows]]] for notation, rows in self.notations.items()
            },
        )
