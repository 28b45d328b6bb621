"""Writes the sheets of an Excel workbook as CSV, a row at a time, for the reader of tables."""

import csv
import warnings
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from stream_engine.core.errors import InputError
from stream_engine.core.extras import require_extra
from stream_engine.feeds.limits import MAX_FIELDS
from stream_engine.feeds.values.conversion import as_text

_MAX_SHEET_ROWS = 1 << 20
"""Excel's own limit."""


def save_sheets(path: Path, folder: Path, only: str | None) -> dict[str, Path | None]:
    """Each sheet by name. With `only`, the others are listed and not saved."""
    # With defusedxml installed, openpyxl refuses entities.
    require_extra("xlsx", "Reading a workbook", "openpyxl", "defusedxml")
    import openpyxl

    saved: dict[str, Path | None] = {}
    try:
        with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                for number, sheet in enumerate(book.worksheets):
                    saved[sheet.title] = None
                    if only in (None, sheet.title):
                        saved[sheet.title] = target = folder / f"{number}.csv"
                        with target.open("w", encoding="utf-8", newline="") as text:
                            csv.writer(text, delimiter="\t").writerows(_rows(sheet))
    except Exception as error:  # openpyxl has no type of its own for a damaged file.
        cause = error.strerror if isinstance(error, OSError) else None
        raise InputError(f"{cause or 'It is no whole Excel workbook'}. Save it as CSV.") from None
    return saved


def _rows(sheet: Any) -> Iterator[list[str | None]]:
    """All as wide as the sheet, as Excel saves them: a note beside a row does not break it."""
    width = min(sheet.max_column or 0, MAX_FIELDS)
    sheet.reset_dimensions()  # Some programs state too few rows, and the rest would be lost.
    for row in islice(sheet.iter_rows(values_only=True), _MAX_SHEET_ROWS):
        cells = [*map(as_text, row[:MAX_FIELDS])]
        yield cells + [None] * (width - len(cells)) if cells else []
