"""Single values of any type, and columns of them, as text and numbers."""

from array import array
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from typing import Any, cast
from uuid import UUID

import numpy as np
import polars as pl

from stream_engine.core.arrays import Floats, Texts
from stream_engine.core.packed_texts import PackedTexts, is_worth_packing

NOT_TEXT = "\N{REPLACEMENT CHARACTER}"

_EXACT_INTEGERS = 2**53
_NONE = type(None)


def as_text(value: object) -> str | None:
    """12, 12.0 and "12" are all "12". What is not Unicode becomes U+FFFD."""
    if isinstance(value, str):
        return value if value.isascii() else as_text(value.encode(errors="surrogatepass"))
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        if value.is_integer() and abs(value) < _EXACT_INTEGERS:
            return str(int(value))
        return str(value) if value == value else None
    if isinstance(value, int | Decimal | UUID):
        return str(value)
    if isinstance(value, date | time):
        return value.isoformat()
    return value.decode(errors="replace") if isinstance(value, bytes) else None


def number_or_text_column(values: Sequence[Any]) -> pl.Series:
    """A bool may pass for 0 or 1."""
    try:
        return pl.Series(np.frombuffer(array("d", values)))
    except (TypeError, ValueError, OverflowError):
        return text_column(values)


def text_column(values: Sequence[Any]) -> pl.Series:
    kinds = set(map(type, values))
    with suppress(TypeError, ValueError, OverflowError):  # Not Unicode, or over 64 bits.
        if kinds <= {str, _NONE}:
            return pl.Series(values, dtype=pl.String)
        if kinds <= {int, _NONE}:
            return pl.Series(values, dtype=pl.Int64).cast(pl.String)
    return pl.Series(list(map(as_text, values)), dtype=pl.String)


def to_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String:
        return column
    return column.cast(pl.String) if column.dtype.is_integer() else text_column(column.to_list())


def to_numbers(column: pl.Series) -> Floats:
    """NaN where there is no number. A decimal comma and a typeset minus are understood."""
    if column.dtype == pl.Float64:
        return column.to_numpy()
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).to_numpy()
    text = to_text(column)
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        plain = text.str.strip_chars().str.replace_many([",", "\N{MINUS SIGN}"], [".", "-"])
        numbers = plain.cast(pl.Float64, strict=False)
    return numbers.to_numpy()


def to_utf8(text: pl.Series, max_bytes: int) -> Texts:
    """At a fixed width or, if that is smaller, packed, with no Python object per value.

    Empty where a value is null, has over `max_bytes`, or holds NUL or U+FFFD.
    """
    if text.is_empty():
        return np.empty(0, "S1")
    joined = text.str.join("\0").item() + "\0"
    encoded = np.frombuffer(joined.encode(), np.uint8)
    ends = np.flatnonzero(encoded == 0)
    sizes = ends.copy()
    sizes[1:] -= ends[:-1] + 1
    width = max(1, int(sizes.max()))
    if text.has_nulls() or len(ends) != len(text) or width > max_bytes or NOT_TEXT in joined:
        is_bad = (text.str.len_bytes() > max_bytes) | text.str.contains(f"[\\x00{NOT_TEXT}]")
        return to_utf8(text.set(is_bad.fill_null(True), ""), max_bytes)
    packed = cast(Texts, PackedTexts(encoded.copy(), ends - sizes, sizes))
    is_smaller = is_worth_packing(len(text), width, len(encoded) - len(text))
    return packed if is_smaller else np.asarray(packed)
