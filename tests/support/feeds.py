"""Decodes messages and reads files into plain rows."""

import csv
import io
import json
from typing import NamedTuple

from stream_engine.configuration import validate_settings
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Reason
from stream_engine.feeds.files import open_files
from stream_engine.feeds.messages import MessageDecoder

ISO = "2008-05-20T18:00:07Z"
EPOCH_S = 1_211_306_407
PING = {"id": "a", "time": ISO, "lon": -122.5, "lat": 37.75}
ROW = ("a", EPOCH_S, -122.5, 37.75)


class Message(NamedTuple):
    value: object
    key: bytes | None = None
    headers: tuple = ()
    offset: int = 0
    timestamp: int = -1


class Outcome(NamedTuple):
    rows: list
    """Each is (id, seconds, lon, lat)."""
    rejects: list
    """Each is (reason, offset)."""
    attributes: dict
    skipped: int
    notes: list = ()


def input_settings(**values):
    return validate_settings({"input": values}).input


def records(*values):
    """A value is a `Message`, bytes, None for a tombstone, or anything else to send as JSON."""
    messages = [each if isinstance(each, Message) else Message(each) for each in values]
    return [
        each._replace(offset=offset, value=_encode(each.value))
        for offset, each in enumerate(messages)
    ]


def _encode(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


def outcome(pings, rejects, skipped=0, notes=()):
    columns = ([text.decode() for text in pings.id], pings.time_us / 1e6, pings.lon, pings.lat)
    return Outcome(
        [(name, *map(float, numbers)) for name, *numbers in zip(*columns, strict=True)],
        [(Reason(r).label, int(at)) for r, at in zip(rejects.reason, rejects.offset, strict=True)],
        {name: [text.decode() for text in column] for name, column in pings.attributes.items()},
        skipped,
        notes,
    )


def decode(*values, **settings):
    decoder = MessageDecoder(input_settings(**settings), "pings")
    return outcome(*decoder.decode(records(*values), 0))


def diagnose(*values, **settings):
    decoder = MessageDecoder(input_settings(**settings))
    decoded = decoder.decode(records(*values), 0)
    return decoder.diagnose(len(decoded.pings), decoded.rejects.counts())


def read(*paths, **settings):
    with open_files(paths, input_settings(**settings)) as feed:
        return outcome(Pings.concat(list(feed.batches())), feed.rejects, feed.skipped, feed.notes)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_table(path, rows):
    """Dicts with the same keys, as CSV."""
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return write(path, text.getvalue())
