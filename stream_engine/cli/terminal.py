"""Text for people: results on standard output, and all else on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event
from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskID,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Column, Table

# Without markup, a file or a zone named "[red]" stays text.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
results = Console(markup=False, highlight=False, emoji=False, width=10_000)


def printable(text: str) -> str:
    """Users' text, with nothing that a terminal would act on."""
    return text if text.isprintable() else repr(text)


def plain_table(*headers: str, title: str = "") -> Table:
    """Where it is too wide, the columns of times are the last to give way."""
    columns = (Column(header, no_wrap=header in ("Start", "End")) for header in headers)
    return Table(
        *columns, title=title and f"\n{title}", title_justify="left", box=None, pad_edge=False
    )


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Bars that vanish when done, and that show when a kernel is being compiled."""
    with (
        Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        ) as progress,
        event.install_listener("numba:compile", _CompileNotice(progress)),
    ):
        yield progress


def share_shown(progress: Progress, task: TaskID) -> Callable[[float], None]:
    return lambda share: progress.update(task, total=1, completed=share)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._task = progress.add_task("", total=None, visible=False)
        self._depth = self._count = 0

    def on_start(self, _: Any) -> None:
        if not self._count:
            console.print("Compiling kernels for this machine. Later runs reuse them.")
        self._depth, self._count = self._depth + 1, self._count + 1
        self._progress.update(self._task, description=f"Compiling ({self._count})", visible=True)

    def on_end(self, _: Any) -> None:
        self._depth -= 1
        self._progress.update(self._task, visible=self._depth > 0)
