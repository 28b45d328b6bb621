"""Reads CSV and TSV as programs and spreadsheets save them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from stream_engine.core.errors import InputError
from stream_engine.core.rejects import Reason
from stream_engine.feeds.fields.mapping import FieldMapping, Mapper, quoted
from stream_engine.feeds.fields.presets import Preset
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.formats.frames import NoPositionsError, map_frame, require_mapping
from stream_engine.feeds.formats.points import choose_with_points, is_point, is_read
from stream_engine.feeds.formats.sources import Source
from stream_engine.feeds.formats.table_text import (
    SEPARATORS,
    read_blocks,
    read_line,
    separator_for,
    split_line,
)
from stream_engine.feeds.limits import MAX_FIELDS, MAX_PATH_CHARS
from stream_engine.feeds.values.raw import RawPings

_MAX_TITLE_LINES = 100
_ROUNDED = r"^\d([.,]\d{1,6})?E\+\d\d$"


class _Layout(NamedTuple):
    lines_before_rows: int
    separator: str
    names: tuple[str, ...]
    mapping: FieldMapping


def read_csv(
    source: Source, mapper: Mapper, findings: Findings, preset: Preset
) -> Iterator[RawPings]:
    with source.open_text() as stream:
        head = [read_line(stream).rstrip("\n") for _ in range(_MAX_TITLE_LINES)]
    if not any(map(str.strip, head[preset.title_lines :])):
        return
    columns = mapper.settings.columns or preset.columns
    layout = _given_layout(head, columns, mapper, preset) if columns else _find_header(head, mapper)
    require_mapping(layout.mapping, layout.names)
    names = {str(i): name for i, name in enumerate(layout.names) if is_read(name, layout.mapping)}
    with source.open_text() as stream:
        for _ in range(layout.lines_before_rows):
            stream.readline()
        first_line, wanted = layout.lines_before_rows + 1, list(map(int, names))
        for block in read_blocks(stream, first_line, layout.separator, len(layout.names), wanted):
            cells, lines = block.cells, block.lines
            cells.columns = list(names.values())
            raw = map_frame(cells, lines, layout.mapping, mapper, findings, source.outside)
            if block.has_exponents:
                ids = _unless_rounded(raw.id, Reason.BAD_ID, findings)
                raw = replace(
                    raw, id=ids, time=_unless_rounded(raw.time, Reason.BAD_TIME, findings)
                )
            if broken := [(Reason.MALFORMED, line) for line in block.broken_lines]:
                cause = "Rows have more cells than the header, or a quote that is not closed."
                findings.note_cause(Reason.MALFORMED, cause, len(broken))
            yield replace(raw, refused=[*raw.refused, *broken])


def _given_layout(
    head: Sequence[str], columns: Sequence[str], mapper: Mapper, preset: Preset
) -> _Layout:
    found = separator_for(head[preset.title_lines :], len(columns))
    if found is None:
        raise NoPositionsError(f"Its rows have fewer than the {len(columns)} of input.columns.")
    separator, width = found
    names = distinct_names([*columns, *[""] * (width - len(columns))])
    # The columns may rename those of a header, which is a first line without a number.
    cells = split_line(head[0], separator)
    has_header = not any(cell.lstrip("+-")[:1].isdigit() for cell in cells)
    skipped = preset.title_lines or int(has_header)
    layout = _Layout(skipped, separator, names, mapper.choose(names, (), preset))
    return _with_points(layout, head, mapper)


def _with_points(layout: _Layout, head: Sequence[str], mapper: Mapper) -> _Layout:
    if not layout.mapping.problem:
        return layout
    rows = [split_line(line, layout.separator) for line in head[layout.lines_before_rows :]]
    columns = {index for cells in rows for index, cell in enumerate(cells) if is_point(cell)}
    if not (points := [name for index, name in enumerate(layout.names) if index in columns]):
        return layout
    return layout._replace(mapping=choose_with_points(mapper, layout.names, points))


def _find_header(head: Sequence[str], mapper: Mapper) -> _Layout:
    """The first line that names a whole ping or, for the error, the one that comes nearest."""
    layouts = []
    for separators in (SEPARATORS.strip(" "), " "):  # Any title splits at spaces: try them last.
        for number, line in enumerate(head, 1):
            for separator in separators:
                if separator in line and len(cells := split_line(line, separator)) <= MAX_FIELDS:
                    names = distinct_names(cells)
                    layouts.append(_Layout(number, separator, names, mapper.choose(names)))
                    if not layouts[-1].mapping.problem:
                        return layouts[-1]
    best = max(layouts, key=_promise, default=None)
    if best is not None and _promise(best):
        best = _with_points(best, head, mapper)
    if best is not None and _promise(best) > 1:
        return best
    if row := _row_with_point(head):
        roles = ["point" if is_point(cell) else "?" for cell in row]
        example = (
            ",".join(roles).replace("?", "id", 1).replace("?", "time", 1).replace("?", "other")
        )
        raise InputError(
            "It has WKT or WKB points, but no header names an id and a time. Name the columns, as "
            f"in --set input.columns={example}. If the points have the latitude first, add "
            f"--set input.lon=point.y --set input.lat=point.x. The first line is {quoted(head[0])}."
        )
    has_numbers = separator_for(head, 3) and sum(map(str.isdigit, head[0])) > len(head[0]) / 2
    raise (InputError if has_numbers else NoPositionsError)(
        "No header names a longitude and a latitude. If there is no header, name the columns, as "
        "in --set input.columns=id,time,lon,lat. Otherwise set input.lon and input.lat. "
        f"The first line is {quoted(head[0])}."
    )


def _row_with_point(head: Sequence[str]) -> list[str] | None:
    rows = (split_line(line, separator) for line in head[:3] for separator in SEPARATORS)
    return next((cells for cells in rows if len(cells) > 1 and any(map(is_point, cells))), None)


def _promise(layout: _Layout) -> int:
    """Prose that mentions a latitude is no header."""
    is_prose = max(map(len, layout.names), default=0) == MAX_PATH_CHARS or (
        layout.separator == " " and len(layout.names) > 12
    )
    return 0 if is_prose else len(layout.mapping.fields)


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """A repeated name gets a number, and so is still a candidate, and one that can be set."""
    seen: Counter[str] = Counter()
    distinct = []
    for name in (name[:MAX_PATH_CHARS] for name in names):
        seen[name] += 1
        distinct.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return tuple(distinct)


def _unless_rounded(column: pl.Series, reason: Reason, findings: Findings) -> pl.Series:
    """A spreadsheet saves long numbers as 3.56938E+14, which would merge objects or times."""
    if column.dtype != pl.String:
        return column
    is_rounded = column.str.contains(_ROUNDED).fill_null(False)
    if count := int(is_rounded.sum()):
        cause = "A spreadsheet rounded them, as in 3.5E+14. Export that column as text."
        findings.note_cause(reason, cause, count)
    return column.set(is_rounded, "")
