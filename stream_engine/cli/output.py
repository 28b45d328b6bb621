"""The files that commands write."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO

import orjson

from stream_engine.core.errors import EngineError, InputError
from stream_engine.core.events import Events, json_of
from stream_engine.core.settings import Settings
from stream_engine.core.temporary import replacing
from stream_engine.feeds.formats.listing import find_sources
from stream_engine.tables import ENDINGS, Table, check_table_path, is_table, table_writer


def check_output(path: Path | None, inputs: Sequence[Path] = ()) -> None:
    """Before the work, not after it."""
    if path is None or str(path) == "-":
        return
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
    changed = [path] * path.exists() + [path.resolve().parent] * (not _is_stream(path))
    if not all(os.access(each, os.W_OK) for each in changed):
        raise InputError(f"Cannot write {path}: permission denied. Name another file.")
    if path.is_file():
        stored = [each for each in inputs if each.is_file() or each.is_dir()]
        sources, _ = find_sources(stored, encoding=None, scratch=Path())  # No pipe needs a copy.
        if any(path.samefile(source.stored_at) for source in sources):
            raise InputError(f"{path} is an input. Write to another file.")


def check_outputs(out: Path | None, report: Path | None, inputs: Sequence[Path] = ()) -> None:
    for path in (out, report):
        check_output(path, inputs)
    if out and is_table(out):
        check_table_path(out)
    if out and report and out.resolve() == report.resolve() and not out.is_char_device():
        raise InputError(f"--out and --report both name {out}. Give each its own file.")


def table_for(
    path: Path | None,
    settings: Settings,
    only: Sequence[str] = (),
    view: str | None = None,
    on_bad_event: Callable[[str], object] | None = None,
) -> Table | None:
    """What `--out`, `--only` and `--view` ask for, if the path's ending is a table's."""
    if path and is_table(path):
        return Table(settings, only, view, on_bad_event)
    if view:
        raise InputError(f"--view needs --out FILE, with one of the endings {', '.join(ENDINGS)}.")
    return None


@contextmanager
def event_writer(
    path: Path | None, pipeline: str, table: Table | None, *, only_whole: bool = False
) -> Iterator[Callable[[Events], None]]:
    """Writes the table, or else JSON Lines: to the file, to standard output for `-`, or nowhere.

    A table appears only when it is whole. JSON Lines appear as they come, unless `only_whole`, or
    a failure would then cost an earlier file.
    """
    if path is None:
        yield lambda _: None
        return
    if table:
        with _failure_explained(path), table_writer(path, table) as write_rows:
            yield write_rows
        return
    with _opened(path, only_whole=only_whole or path.is_file()) as out:

        def write(events: Events) -> None:
            out.writelines(text + b"\n" for text in json_of(events, pipeline))
            out.flush()  # Ctrl-C does not.

        yield write


def write_json_lines(documents: Iterable[object]) -> None:
    sys.stdout.buffer.writelines(orjson.dumps(document) + b"\n" for document in documents)
    sys.stdout.buffer.flush()


def write_file(path: Path, content: bytes) -> None:
    """An earlier file stays whole until this one is, and passes on its permissions."""
    with _opened(path, only_whole=True) as out:
        out.write(content)


def _is_stream(path: Path) -> bool:
    """Standard output, a pipe or a device, which is written to and never replaced."""
    return str(path) == "-" or (path.exists() and not path.is_file())


@contextmanager
def _opened(path: Path, *, only_whole: bool) -> Iterator[BinaryIO]:
    is_stdout = str(path) == "-"
    with (
        _failure_explained(path),
        replacing(path) if only_whole and not is_stdout else nullcontext(path) as target,
        open(sys.stdout.fileno() if is_stdout else target, "wb", closefd=not is_stdout) as out,
    ):
        yield out


@contextmanager
def _failure_explained(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # The reader has seen enough, and the command ends quietly.
    except OSError as error:
        raise EngineError(f"Cannot write {path}: {error.strerror or error}.") from None
