"""What a feed says about its own records: no value, no fix, or no moving object."""

from functools import cache

import numpy as np
import polars as pl

from stream_engine.core.arrays import Bools, Ints, Keys
from stream_engine.core.identity import keys_of
from stream_engine.feeds.values.conversion import to_numbers, to_text
from stream_engine.feeds.values.raw import RawPings

_NO_VALUE_WORDS = (
    "n/a, n.a., n.a, #n/a, null, (null), <null>, none, undefined, unknown, unk, unassigned, "
    "not assigned, not available, not set, no id, missing, tbd, #value!, #ref!"
)
PLACEHOLDERS = frozenset(
    (
        *("NA", "na", "<NA>", "NaN", "nan", r"\N", "nil", "-", "--", "---", "?"),
        *("-1", "-999", "-9999"),
        "00000000-0000-0000-0000-000000000000",
        *("0" * digits for digits in range(9, 17)),
        *(
            spell(word)
            for word in _NO_VALUE_WORDS.split(", ")
            for spell in (str.lower, str.upper, str.title, str.capitalize)
        ),
    )
)
"""What programs and people write where they have no value. `Nan` and `Na` may be names."""

_NO_FIX_WORDS = ("v", "void", "invalid", "notvalid", "nofix", "nogps", "failed", "nosignal")
_FALSE_WORDS = ("0", "false", "f", "no", "n", "none")
_TRUE_WORDS = ("1", "true", "t", "yes", "y")
_AIDS_AND_STATIONS = r"^(?:99\d{6,7}|00[2-7]\d{6})$"
_LAST_SECOND_CODE = 63


def are_placeholders(keys: Keys) -> Bools:
    """By the ids' keys, whose first 16 bits rule out nearly all at once."""
    known, prefixes = _placeholder_keys()
    found: Bools = prefixes.take(keys.view(np.int64) >> 48)
    if found.any():
        found[found] = np.isin(keys[found], known)
    return found


@cache
def _placeholder_keys() -> tuple[Keys, Bools]:
    keys = keys_of(np.array(sorted(PLACEHOLDERS), np.bytes_))
    prefixes = np.zeros(1 << 16, np.bool_)
    prefixes[keys.view(np.int64) >> 48] = True
    return keys, prefixes


def are_missing(column: pl.Series) -> Bools:
    text = to_text(column).str.strip_chars().fill_null("")
    return text.is_in(["", *PLACEHOLDERS]).to_numpy()


def marked_invalid(raw: RawPings) -> Bools:
    is_invalid = np.zeros(len(raw.id), np.bool_)
    if (flags := raw.qualifiers.get("valid")) is not None:
        is_invalid |= _says(flags, (*_FALSE_WORDS, *_NO_FIX_WORDS), number=0)
    if (flags := raw.qualifiers.get("invalid")) is not None:
        is_invalid |= _says(flags, _TRUE_WORDS, number=1)
    if (status := raw.qualifiers.get("fix_status")) is not None:
        is_invalid |= _says(status, _NO_FIX_WORDS)  # A status of 0 is as often good as bad.
    return is_invalid


def marked_as_no_ping(raw: RawPings) -> Bools:
    """Deleted rows, and AIS's aids to navigation and base stations."""
    is_other = np.zeros(len(raw.id), np.bool_)
    if (deleted := raw.qualifiers.get("deleted")) is not None:
        is_other |= _says(deleted, _TRUE_WORDS, number=1)
    if (mmsi := raw.qualifiers.get("mmsi")) is not None:
        if mmsi.dtype.is_numeric():  # It has lost any leading zeros.
            numbers = to_numbers(mmsi)
            is_other |= ((numbers >= 99e7) & (numbers < 1e9)) | (
                (numbers >= 99e6) & (numbers < 1e8)
            )
        else:
            digits = to_text(mmsi).str.replace_all(r"\.0$|[\s.,]", "")  # As a spreadsheet has it.
            is_other |= digits.str.contains(_AIDS_AND_STATIONS).fill_null(False).to_numpy()
    return is_other


def are_seconds_of_a_minute(raw: RawPings, time_us: Ints) -> Bools:
    """An AIS report's own "time stamp" is the second, from 0 to 59, or a code up to 63."""
    is_second = np.asarray((time_us >= 0) & (time_us <= _LAST_SECOND_CODE * 1_000_000))
    if not is_second.any():
        return is_second
    is_ais = to_numbers(raw.qualifiers["mmsi"]) >= 1e8
    return np.asarray(is_second & is_ais & (to_numbers(raw.time) >= 0))


def _says(column: pl.Series, words: tuple[str, ...], number: float = np.nan) -> Bools:
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return np.asarray(column.to_numpy() == number)
    text = to_text(column)
    kinds = text.unique().drop_nulls()
    plain = kinds.str.to_lowercase().str.replace_all(r"[.,]0+$|[\s_-]", "")
    saying = kinds.filter(plain.is_in(words))
    return text.is_in(saying.implode()).fill_null(False).to_numpy()
