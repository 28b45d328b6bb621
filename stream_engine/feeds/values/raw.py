"""What every reader gives: columns that have been mapped, but not yet judged."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from stream_engine.core.arrays import Ints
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
