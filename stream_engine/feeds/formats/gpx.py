"""Reads GPX 1.0 and 1.1: the points of tracks, or else of routes, or else the waypoints."""

from collections.abc import Iterator
from typing import Any
from xml.parsers import expat

from stream_engine.core.errors import InputError
from stream_engine.feeds.fields.mapping import Mapper
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.formats.documents import RowCollector
from stream_engine.feeds.formats.frames import BATCH_ROWS, NoPositionsError
from stream_engine.feeds.formats.sources import Source
from stream_engine.feeds.limits import MAX_NESTING, MAX_VALUE_CHARS
from stream_engine.feeds.values.raw import RawPings

_POINTS = ("trkpt", "rtept", "wpt")
_BLOCK_BYTES = 1 << 20


def read_gpx(source: Source, mapper: Mapper, findings: Findings) -> Iterator[RawPings]:
    """A track is an object. Its id is the file's name, and then its number if it is not the first.

    Track names such as "Morning Ride" are no identity, but `input.id = "name"` selects them.
    """
    rows = RowCollector(mapper, findings)
    for kind in _POINTS:
        points = 0
        for line, point in _points(source, kind):
            number = point.pop("track")
            point["id"] = f"{source.outside('@device')}" + (f"/{number}" if number > 1 else "")
            rows.add(point, line, source.outside)
            points += 1
            if len(rows) >= BATCH_ROWS:
                yield rows.take()
        if points:
            yield rows.take()
            return
    raise NoPositionsError("It is XML, but holds no GPX points.")


def _points(source: Source, kind: str) -> Iterator[tuple[int, dict[str, Any]]]:
    handler = _Handler(kind)
    with source.open() as stream:
        try:
            while block := stream.read(_BLOCK_BYTES):
                handler.parser.Parse(block)
                yield from handler.points
                handler.points.clear()
            handler.parser.Parse(b"", True)
        except (expat.ExpatError, ValueError, LookupError) as error:
            raise InputError(f"The XML is broken: {error}.") from None
    yield from handler.points


class _Handler:
    def __init__(self, kind: str) -> None:
        self.points: list[tuple[int, dict[str, Any]]] = []
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.CharacterDataHandler = self._add_text
        self.parser.EntityDeclHandler = self._refuse_entity
        self._kind = kind
        self._open: list[str] = []
        self._text = ""
        self._track: dict[str, Any] = {"track": 0}
        self._point: dict[str, Any] = {}
        self._line = 0

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        name = tag.rpartition(":")[2]
        self._open.append(name)
        self._text = ""
        if len(self._open) > MAX_NESTING:
            raise InputError(f"The XML is nested over {MAX_NESTING} levels deep.")
        if name == self._kind[:3] != "wpt":
            self._track = {"track": self._track["track"] + 1}
        elif name == self._kind:
            self._line = self.parser.CurrentLineNumber
            position = {key: attributes.get(key) for key in ("lon", "lat")}
            self._point = {**self._track, **position, "time": None}

    def _end(self, _tag: str) -> None:
        name = self._open.pop()
        parent = self._open[-1] if self._open else ""
        if name == self._kind:
            self.points.append((self._line, self._point))
        elif parent == self._kind and name in ("time", "name", "type", "fix"):
            if name != "name" or name not in self._track:  # A point's name is not its track's.
                self._point[name] = self._text.strip()
        elif parent == self._kind[:3] and name in ("name", "type"):
            self._track[name] = self._text.strip()

    def _add_text(self, text: str) -> None:
        self._text = (self._text + text)[:MAX_VALUE_CHARS]

    def _refuse_entity(self, *_declaration: object) -> None:
        raise InputError("The XML declares entities, which GPX does not use.")
