"""Leaves object ids out of the rows of events that may hold them.

An id is text, so text goes unless its field is known to hold something else. That also covers a
user's own analyzers. An event's `id` and a pattern's `subject` are hashes of ids, against which a
guess could be checked, so the rows have hashes under a secret key in their place.
"""

import hmac

import polars as pl

_NEVER_IDS = frozenset(
    ("type", "fleet", "zone", "route", "group", "label", "previous", "reason", "measure", "method")
)


def keyed_hash(secret: bytes, content: bytes) -> str:
    return hmac.digest(secret, content, "sha256")[:16].hex()


def without_ids(rows: pl.DataFrame, secret: bytes, *, of_patterns: bool) -> pl.DataFrame:
    """A pattern's events keep a common subject. An object's do not, or it could be followed."""
    subjects = [keyed_hash(secret, s.encode()) if of_patterns else None for s in rows["subject"]]
    texts = {name for name, dtype in rows.schema.items() if _is_text(dtype)}
    rows = rows.drop(texts - _NEVER_IDS - {"subject"})
    return rows.with_columns(subject=pl.Series(subjects, dtype=pl.String))


def _is_text(dtype: object) -> bool:
    """Or has text anywhere in it."""
    if isinstance(dtype, pl.List):
        return _is_text(dtype.inner)
    if isinstance(dtype, pl.Struct):
        fields = dict(dtype.to_schema())
        if "coordinates" in fields:
            fields.pop("type", None)  # It names the kind of a GeoJSON shape.
        return any(map(_is_text, fields.values()))
    return dtype == pl.String
