"""Published events, read back."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import orjson

from stream_engine.core.errors import InputError
from stream_engine.core.events import TYPE_PREFIX, Event


class EventDecoder:
    """An event that was cut into parts for Kafka is whole again, in the place of its last part."""

    def __init__(self) -> None:
        self._begun: dict[tuple[object, ...], dict[int, Event]] = {}

    @property
    def awaits_parts(self) -> bool:
        return bool(self._begun)

    def add(self, line: bytes | str) -> Event | None:
        """A part may come twice. An event whose first parts never came is passed over."""
        event = _parsed(line)
        part, parts = event.data.get("part"), event.data.get("parts")
        if not (isinstance(part, int) and isinstance(parts, int)):
            return event
        whole = (*event[:3], str(event.data.get("fleet")))
        self._begun.setdefault(whole, {})[part] = event
        if part != parts:
            return None
        found = self._begun.pop(whole)
        try:
            return _joined([found[n + 1] for n in range(parts)]) if len(found) == parts else None
        except (KeyError, TypeError):
            raise InputError("The parts of an event do not fit together.") from None


def events_from_json(lines: Iterable[bytes | str]) -> Iterator[Event]:
    return filter(None, map(EventDecoder().add, lines))


def _parsed(line: bytes | str) -> Event:
    try:
        event = orjson.loads(line)
        name, time = event["type"].removeprefix(TYPE_PREFIX), datetime.fromisoformat(event["time"])
        time_s = int(time.astimezone(UTC).timestamp())
        return Event(name, str(event["subject"]), time_s, dict(event["data"]))
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise InputError("A record is not one of stream-engine's events.") from None


def _joined(parts: list[Event]) -> Event:
    """The parts differ only in the list that was cut."""
    data = {name: value for name, value in parts[0].data.items() if name not in ("part", "parts")}
    for name, value in data.items():
        if isinstance(value, list) and value != parts[-1].data[name]:
            data[name] = [each for part in parts for each in part.data[name]]
    return parts[0]._replace(data=data)
