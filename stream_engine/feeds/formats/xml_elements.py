"""Streams chosen elements out of XML of any size. It takes no entities, so it fetches nothing."""

from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from stream_engine.core.rejects import Reason
from stream_engine.feeds.limits import MAX_NESTING, RecordError

MAX_ELEMENT_BYTES = 64 << 20
"""Of one chosen element, and of one tag or comment anywhere."""
MAX_INNER_ELEMENTS = 2_000_000

_BLOCK_BYTES = 1 << 20


def root_name(start: bytes) -> str | None:
    """The outermost element's name without its prefix, if these bytes begin XML."""
    names: list[str] = []
    with suppress(RecordError):
        parser = _parser()
        parser.StartElementHandler = lambda tag, _attributes: names.append(_local(tag))
        parser.StartDoctypeDeclHandler = lambda tag, *_rest: names.append(_local(tag))
        _feed(parser, start.lstrip(), is_last=False)
    return names[0] if names else None


def read_elements(stream: BinaryIO, name: str) -> Iterator[tuple[int, Element]]:
    """Each element of that name, with its line. Tags lose their prefixes."""
    handler, fed = _Handler(name), 0
    block = stream.read(_BLOCK_BYTES).lstrip()
    while True:
        _feed(handler.parser, block, is_last=not block)
        fed += len(block)
        if fed - handler.held_since() > MAX_ELEMENT_BYTES:
            raise _too_large(f"has an element of over {MAX_ELEMENT_BYTES >> 20} MiB")
        yield from handler.elements
        handler.elements.clear()
        if not block:
            return
        block = stream.read(_BLOCK_BYTES)


def _parser() -> expat.XMLParserType:
    def refuse(*_declaration: object) -> None:
        raise RecordError(Reason.MALFORMED, "The XML declares entities or attributes of its own.")

    parser = expat.ParserCreate()
    parser.buffer_text = True
    parser.EntityDeclHandler = parser.AttlistDeclHandler = refuse
    return parser


def _feed(parser: expat.XMLParserType, block: bytes, *, is_last: bool) -> None:
    try:
        parser.Parse(block, is_last)
    except expat.ExpatError as error:
        raise RecordError(Reason.MALFORMED, f"The XML is broken: {error}.") from None
    except (ValueError, LookupError):
        raise RecordError(Reason.MALFORMED, "The XML should be in UTF-8.") from None


def _local(tag: str) -> str:
    return tag.rpartition(":")[2]


def _too_large(cause: str) -> RecordError:
    return RecordError(Reason.TOO_LARGE, f"The XML {cause}.")


class _Handler:
    def __init__(self, name: str) -> None:
        self.elements: list[tuple[int, Element]] = []
        self.parser = _parser()
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self._name = name
        self._builder: TreeBuilder | None = None
        self._depth = self._first_depth = self._first_line = self._first_byte = self._inner = 0

    def held_since(self) -> int:
        """The first byte that is still in memory."""
        return self._first_byte if self._builder else self.parser.CurrentByteIndex

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise _too_large(f"is nested over {MAX_NESTING} levels deep")
        if self._builder is None:
            if _local(tag) != self._name:
                return
            self._builder = TreeBuilder()
            self.parser.CharacterDataHandler = self._builder.data
            self._first_depth, self._inner = self._depth, 0
            self._first_line = self.parser.CurrentLineNumber
            self._first_byte = self.parser.CurrentByteIndex
        self._inner += 1
        if self._inner > MAX_INNER_ELEMENTS:
            raise _too_large(f"has a {self._name} of over {MAX_INNER_ELEMENTS:,} elements")
        self._builder.start(_local(tag), attributes)

    def _end(self, tag: str) -> None:
        if self._builder:
            element = self._builder.end(_local(tag))
            if self._depth == self._first_depth:
                self.elements.append((self._first_line, element))
                self._builder = self.parser.CharacterDataHandler = None
        self._depth -= 1
