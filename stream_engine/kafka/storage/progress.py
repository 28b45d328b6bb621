"""The record in which the detector tells the alerts worker how far each fleet has come."""

from typing import Any

import msgspec

from stream_engine.core.versions import StoredFormat

PROGRESS_FORMAT = StoredFormat[dict[str, Any]]("the detector's progress")


def progress_key(fleet: str) -> bytes:
    """A record without a value says that the fleet has gone."""
    return f"detector/{fleet}".encode() if fleet else b"detector"


def fleet_of_progress(key: bytes | None) -> str:
    return (key or b"").partition(b"/")[2].decode(errors="replace")


def progress_record(time_s: int, incidents_since_s: int) -> bytes:
    fields = {"time_s": time_s, "incidents_since_s": incidents_since_s}
    return msgspec.json.encode({"version": PROGRESS_FORMAT.version, **fields})


def upgrade_progress(record: bytes) -> bytes:
    """In the present version. A damaged record stays as it is, for its reader to count."""
    try:
        fields = msgspec.json.decode(record, type=dict[str, Any])
        version = msgspec.convert(fields.pop("version", 1), int)
        return msgspec.json.encode(PROGRESS_FORMAT.upgrade(fields, version))
    except ValueError:
        return record
