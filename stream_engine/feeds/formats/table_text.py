"""Splits delimited text into columns. A broken line costs only itself."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple, TextIO

import numpy as np
import polars as pl

from stream_engine.core.arrays import Ints
from stream_engine.core.errors import InputError
from stream_engine.core.rejects import Reason
from stream_engine.feeds.limits import MAX_MESSAGE_BYTES, RecordError

SEPARATORS = "\t;|, "
"""From the least likely to occur inside a value."""

_BLOCK_CHARS = 4 << 20
_REUSED_BYTES = 31 << 20
_MAX_LINES_IN_CELL = 100
_PADDING = " \t\xa0\0"

csv.field_size_limit(max(csv.field_size_limit(), MAX_MESSAGE_BYTES))


class Block(NamedTuple):
    cells: pl.DataFrame
    """Stripped text or null, with a column named by its index for each that is wanted."""
    lines: Ints
    broken_lines: list[int]
    has_exponents: bool


def split_line(line: str, separator: str) -> list[str]:
    line = line.strip() if separator == " " else line
    with suppress(csv.Error):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        return [cell.strip() for cell in cells]
    return []


def separator_for(lines: Iterable[str], columns: int) -> tuple[str, int] | None:
    """The separator that usually gives at least so many columns, and how many it gives."""
    filled = [line for line in lines if line.strip()][:20]
    for separator in SEPARATORS:
        if not any(separator in line for line in filled):
            continue
        widths = Counter(len(split_line(line, separator)) for line in filled)
        if widths and (width := widths.most_common(1)[0][0]) >= columns:
            return separator, width
    return None


def parse_row(line: str, columns: int) -> list[str]:
    found = separator_for([line], columns)
    if not found or found[1] != columns:
        raise RecordError(Reason.MALFORMED, "The messages do not have the fields of input.columns.")
    return split_line(line, found[0])


def read_line(stream: TextIO) -> str:
    line = stream.readline(MAX_MESSAGE_BYTES + 1)
    if len(line) > MAX_MESSAGE_BYTES:
        raise InputError(f"A line is over {MAX_MESSAGE_BYTES >> 20} MiB long.")
    return line


def read_blocks(
    stream: TextIO, first_line: int, separator: str, width: int, wanted: Sequence[int]
) -> Iterator[Block]:
    # Once it has freed so large a block, glibc reuses memory and spares each text its page faults.
    bytes(_REUSED_BYTES)
    for text, lines in _texts(stream, first_line, separator):
        split = _split_at_once(text, len(lines), separator, width, wanted)
        cells, broken = split or _split_by_line(text, separator, width, wanted)
        # Searching for one character is many times as fast as any other pass over the text.
        if not split or any(each in text for each in _PADDING + '"' if each != separator):
            cells = cells.select(pl.all().str.strip_chars(_PADDING).replace("", None))
        is_broken = broken.to_numpy()
        is_filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
        is_kept = is_filled & ~is_broken
        yield Block(
            cells if is_kept.all() else cells.filter(is_kept),
            lines[is_kept],
            lines[is_broken].tolist(),
            has_exponents="E" in text and "E+" in text,
        )


def _texts(stream: TextIO, first_line: int, separator: str) -> Iterator[tuple[str, Ints]]:
    """Whole lines and their numbers. A second core unpacks the next text meanwhile."""
    with ThreadPoolExecutor(1) as second_core:
        coming = second_core.submit(_next_text, stream)
        while text := coming.result():
            coming = second_core.submit(_next_text, stream)
            if separator == " ":
                text = re.sub(r"(?m)^ +| +(?= |$)", "", text)
            text = text if text.endswith("\n") else text + "\n"
            lines = np.arange(first_line, first_line + text.count("\n"))
            first_line += len(lines)
            yield text, lines


def _next_text(stream: TextIO) -> str:
    text = stream.read(_BLOCK_CHARS) + read_line(stream)
    quotes = text.count('"') if '"' in text else 0
    for _ in range(_MAX_LINES_IN_CELL):
        if quotes % 2 == 0 or not (line := read_line(stream)):
            break
        text, quotes = text + line, quotes + line.count('"')
    return text


def _split_at_once(
    text: str, lines: int, separator: str, width: int, wanted: Sequence[int]
) -> tuple[pl.DataFrame, pl.Series] | None:
    """None unless each line is one row. A row with a cell past the last column is broken."""
    if '"' in text and f'{separator} "' in text:
        return None
    names = [str(index) for index in range(width + 1)]
    try:
        table = pl.scan_csv(
            f"{separator.join(names)}\n{text}".encode(),
            separator=separator,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
        cells = table.select(*map(str, wanted), names[-1]).collect()
    except pl.exceptions.PolarsError:
        return None
    surplus = cells[names[-1]]
    is_broken = surplus.is_not_null()
    if is_broken.any():
        is_broken = surplus.str.strip_chars().fill_null("") != ""
    return (cells.drop(names[-1]), is_broken) if len(cells) == lines else None


def _split_by_line(
    text: str, separator: str, width: int, wanted: Sequence[int]
) -> tuple[pl.DataFrame, pl.Series]:
    """Gives a row for each line: an empty one for the further lines of a quoted cell."""
    lines = [line + "\n" for line in text.split("\n")[:-1]]
    rows: list[list[str]] = []
    is_broken = np.zeros(len(lines), np.bool_)
    while (start := len(rows)) < len(lines):
        row, taken = lines[start][:-1].split(separator), 1
        if '"' in lines[start]:
            following = lines[start : start + _MAX_LINES_IN_CELL]
            reader = csv.reader(following, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                row, taken = next(reader), reader.line_num
            except csv.Error:
                row = split_line(lines[start][:-1], separator)
                is_broken[start] = len(row) != width
            if taken > 1 and len(row) != width:
                taken, is_broken[start] = 1, True
        is_broken[start] |= any(map(str.strip, row[width:]))
        rows += [row, *[[]] * (taken - 1)]
    columns = {
        str(index): [row[index] if index < len(row) else None for row in rows] for index in wanted
    }
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String)), pl.Series(is_broken)
