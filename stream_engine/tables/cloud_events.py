"""Published events, read back."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import orjson

from stream_engine.core.errors import InputError
from stream_engine.core.events import TYPE_PREFIX, Event


def events_from_json(lines: Iterable[bytes | str]) -> Iterator[Event]:
    """An event that was cut into parts for Kafka is whole again, in the place of its last part."""
    begun: dict[tuple[str, str, int], list[Event]] = {}
    for event in map(_parsed, lines):
        if not {"part", "parts"} <= event.data.keys():
            yield event
            continue
        begun.setdefault(event[:3], []).append(event)
        if event.data["part"] == event.data["parts"]:
            yield _joined(begun.pop(event[:3]))
    yield from map(_joined, begun.values())


def _parsed(line: bytes | str) -> Event:
    try:
        event = orjson.loads(line)
        name, time = event["type"].removeprefix(TYPE_PREFIX), datetime.fromisoformat(event["time"])
        return Event(name, event["subject"], int(time.timestamp()), dict(event["data"]))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError("A record is not one of stream-engine's events.") from None


def _joined(parts: list[Event]) -> Event:
    """The parts differ only in the list that was cut."""
    data = {name: value for name, value in parts[0].data.items() if name not in ("part", "parts")}
    for name, value in data.items():
        if isinstance(value, list) and value != parts[-1].data[name]:
            data[name] = [each for part in parts for each in part.data[name]]
    return parts[0]._replace(data=data)
