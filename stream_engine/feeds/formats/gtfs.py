"""GTFS-Realtime's protobuf form, as the document that its JSON form is."""

import re
from typing import Any

from stream_engine.core.rejects import Reason
from stream_engine.feeds.limits import RecordError


def looks_like_gtfs(start: bytes) -> bool:
    """A feed opens with its header (field 1), and that with its version (field 1), such as 2.0."""
    return re.match(rb"\n[\x80-\xff]{0,3}[\x00-\x7f]\n[\x01-\x08]\d", start) is not None


def parse_gtfs(payload: bytes) -> dict[str, Any]:
    """A whole `FeedMessage`, or one `FeedEntity` as bridges that split the feed send it."""
    from google.protobuf.message import DecodeError
    from google.transit import gtfs_realtime_pb2 as gtfs

    for kind in (gtfs.FeedMessage, gtfs.FeedEntity):
        try:
            message: Any = kind.FromString(payload)
        except (DecodeError, UnicodeError):
            continue
        if kind is gtfs.FeedMessage and message.header.gtfs_realtime_version:
            return {"entity": []} | _as_dict(message)
        if kind is gtfs.FeedEntity and message.id:
            return _as_dict(message)
    raise RecordError(Reason.MALFORMED, "The records are not whole GTFS-Realtime messages.")


def _as_dict(message: Any) -> dict[str, Any]:
    """Only the fields that are present: an absent position must not read as 0."""
    fields = {}
    for field, value in message.ListFields():
        if field.message_type is None:
            fields[field.name] = value
        elif hasattr(value, "ListFields"):
            fields[field.name] = _as_dict(value)
        else:
            fields[field.name] = [_as_dict(item) for item in value]
    return fields
