"""Events, and their form as CloudEvents 1.0 JSON."""

import hashlib
from abc import ABC, abstractmethod
from binascii import hexlify
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol

import orjson
from pydantic import Field

from stream_engine.core.arrays import Array
from stream_engine.core.times import iso_time

TYPE_PREFIX = "stream_engine."

Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]
"""A field of an event's data that holds what `iso_time` gives. In a table it is a time."""
Position = Annotated[list[float], Field(json_schema_extra={"format": "lon-lat"})]
"""A field that holds `[lon, lat]`. In a table it is two columns, and a point."""


@dataclass(frozen=True)
class EventType:
    name: str
    """Such as `gathering.closed`."""
    data: type
    """A `TypedDict`, from which the event's JSON Schema follows."""
    topic: str = "patterns"
    """The part of the topic's name that follows the pipeline's."""
    holds_ids: bool = True
    """Whether its subject or its data may hold an object's id."""


class Event(NamedTuple):
    name: str
    subject: str
    time_s: int
    """The tick at which it became known."""
    data: Mapping[str, Any]

    def to_json(self, pipeline: str) -> bytes:
        data = orjson.dumps(self.data, option=orjson.OPT_SERIALIZE_NUMPY)
        return _envelope(self.name, self.time_s, pipeline)(self.subject, data)


@lru_cache(maxsize=64)
def _envelope(name: str, time_s: int, pipeline: str) -> Callable[[str, bytes], bytes]:
    """Puts a subject and encoded data in a CloudEvent. The id is a hash of the content, so a rerun
    gives the same ids."""
    opening, closing = f"{name}\0".encode(), f"\0{time_s}\0".encode()
    source, kind, time = map(orjson.dumps, (f"/{pipeline}", TYPE_PREFIX + name, iso_time(time_s)))
    before_subject = b'","source":%b,"type":%b,"subject":' % (source, kind)
    before_data = b',"time":%b,"data":' % time

    def enclose(subject: str, data: bytes) -> bytes:
        digest = hashlib.sha256(b"".join((opening, subject.encode(), closing, data))).digest()
        start, id_hex = b'{"specversion":"1.0","id":"', hexlify(digest[:16])
        return b"".join(
            (start, id_hex, before_subject, orjson.dumps(subject), before_data, data, b"}")
        )

    return enclose


class Events(Protocol):
    """A list, `EventColumns` or `JoinedEvents`.

    They can be read any number of times, and later ticks do not change them.
    """

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Event]: ...


@dataclass(frozen=True)
class EventColumns(ABC):
    """Many small events of one name, which are made only when they are read."""

    name: ClassVar[str]
    time_s: int

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def encoded(self) -> Iterator[tuple[str, bytes]]:
        """Each event's subject, and its data as JSON."""

    def arrays(self) -> Mapping[str, Array] | None:
        """A faster way into a table, if there is one: `subject` and each field, with the values
        that the JSON has. A LineString is its coordinates."""
        return None

    def __iter__(self) -> Iterator[Event]:
        for subject, data in self.encoded():
            yield Event(self.name, subject, self.time_s, orjson.loads(data))

    def to_json(self, pipeline: str) -> Iterator[tuple[str, bytes]]:
        """Each event's subject, and what its `to_json` gives."""
        enclose = _envelope(self.name, self.time_s, pipeline)
        return ((subject, enclose(subject, data)) for subject, data in self.encoded())


@dataclass(frozen=True)
class JoinedEvents:
    parts: Sequence[Events]

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __iter__(self) -> Iterator[Event]:
        for part in self.parts:
            yield from part


def parts_of(events: Iterable[Event]) -> Iterator[Event | EventColumns]:
    if isinstance(events, JoinedEvents):
        for part in events.parts:
            yield from parts_of(part)
    else:
        yield from [events] if isinstance(events, EventColumns) else events


def count_by_name(events: Events) -> Counter[str]:
    counts = Counter[str]()
    for part in parts_of(events):
        counts[part.name] += len(part) if isinstance(part, EventColumns) else 1
    return counts


def json_of(events: Events, pipeline: str) -> Iterator[bytes]:
    for part in parts_of(events):
        if isinstance(part, EventColumns):
            yield from (text for _, text in part.to_json(pipeline))
        else:
            yield part.to_json(pipeline)
