"""Reads JSON files: one value a line, or values and arrays laid out in any way."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from stream_engine.core.errors import InputError
from stream_engine.feeds.fields.flattening import parse_json
from stream_engine.feeds.fields.mapping import Mapper
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.formats.documents import RowCollector
from stream_engine.feeds.formats.frames import BATCH_ROWS
from stream_engine.feeds.formats.payloads import PayloadReader
from stream_engine.feeds.formats.sources import Source
from stream_engine.feeds.formats.table_text import read_line
from stream_engine.feeds.limits import (
    MAX_DOCUMENT_BYTES,
    MAX_MESSAGE_BYTES,
    MAX_NESTING,
    RecordError,
)
from stream_engine.feeds.values.raw import RawPings

RECORDER_PREFIX = re.compile(r"(?m)^\d{4}-\d\d-\d\dT[\d:]{8}Z\t[^\t\n]*\t(?=\{)")
"""What the OwnTracks Recorder writes before each line's JSON."""

_BLOCK_CHARS = 4 << 20
_HEAD_LINES = 50
_BETWEEN_VALUES = re.compile(r"[\s,\x1e]*")
_MAX_TOKEN_CHARS = 16
"""A value that the end of a block cuts off fails within so many characters of that end."""


def read_json(source: Source, mapper: Mapper, findings: Findings) -> Iterator[RawPings]:
    rows = RowCollector(mapper, findings)
    with source.open_text() as stream:
        head = stream.read(MAX_MESSAGE_BYTES)
    with source.open_text() as stream:
        if mapper.settings.format == "jsonl" or _is_by_line(head, source.suffix):
            yield from _read_lines(stream, source, PayloadReader(mapper), rows)
            return
        for value in _values(stream):
            rows.add(value, None, source.outside)
            if len(rows) >= BATCH_ROWS:
                yield rows.take()
    yield rows.take()


def _is_by_line(head: str, suffix: str) -> bool:
    """Whether there are several lines, and the first or most of the first few are whole values."""
    lines = [line for line in head.split("\n", _HEAD_LINES)[:_HEAD_LINES] if line.strip()]
    if RECORDER_PREFIX.search(head, 0, 4096):
        return True
    if suffix in (".jsonl", ".ndjson") and any(map(_is_whole, lines)) and head[0] != "[":
        return True
    return len(lines) > 1 and (_is_whole(lines[0]) or 2 * sum(map(_is_whole, lines)) > len(lines))


def _is_whole(line: str) -> bool:
    try:
        return isinstance(parse_json(line), dict | list)
    except RecordError:
        return False


def _read_lines(
    stream: TextIO, source: Source, payloads: PayloadReader, rows: RowCollector
) -> Iterator[RawPings]:
    def read_one(index: int) -> object:
        try:
            document = parse_json(lines[index])
        except RecordError as error:
            rows.refuse(error, numbers[index])
            return None
        rows.add(document, numbers[index], source.outside)
        return document

    first = 1
    while text := stream.read(_BLOCK_CHARS) + read_line(stream):
        every_line = (RECORDER_PREFIX.sub("", text) if "Z\t" in text else text).split("\n")
        numbers = [number for number, line in enumerate(every_line, first) if line.strip()]
        lines = [every_line[number - first] for number in numbers]
        first += len(every_line) - 1
        payloads.read(lines, numbers, rows, read_one)
        yield rows.take()


def _values(stream: TextIO) -> Iterator[Any]:
    """Each outermost value or, of an outermost array, each item: it may not fit in memory."""
    decode = json.JSONDecoder().raw_decode
    text, at, lines_before, in_array, has_more = "", 0, 0, False, True
    while True:
        at = _BETWEEN_VALUES.match(text, at).end()  # type: ignore[union-attr]
        if text[at : at + 1] == ("]" if in_array else "["):
            in_array, at = not in_array, at + 1
            continue
        if at == len(text) and not has_more and not in_array:
            return
        try:
            value, at = decode(text, at)
        except json.JSONDecodeError as error:
            is_cut = error.pos > len(text) - _MAX_TOKEN_CHARS or "Unterminated" in error.msg
            if not (has_more and is_cut):
                place = f"line {lines_before + error.lineno}"
                raise InputError(f"The JSON is broken at {place}: {error.msg}.") from None
            lines_before += text.count("\n", 0, at)
            text, at = text[at:], 0
            more = _read_more(stream, len(text))
            text, has_more = text + more, bool(more)
        except (RecursionError, ValueError):
            raise InputError(
                f"The JSON is nested over {MAX_NESTING} levels deep, or has an endless number."
            ) from None
        else:
            yield value


def _read_more(stream: TextIO, held: int) -> str:
    if held > MAX_DOCUMENT_BYTES:
        raise InputError(
            f"One JSON value is over {MAX_DOCUMENT_BYTES >> 20} MiB. "
            "Save its records as JSON Lines or as one array, which may be of any size."
        )
    return stream.read(min(max(_BLOCK_CHARS, 3 * held), MAX_DOCUMENT_BYTES + 1 - held))
