"""A process that compiles on a second core, as numba compiles on only one.

It runs the analyzers on made-up pings, and so leaves their kernels in the cache, where the first
process finds them. Nothing depends on it: whatever it has not compiled, the first process does.
"""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from numba.core import event

from stream_engine.configuration import engine_values, validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.settings import Settings
from stream_engine.engine.warm_up import warm_up_analyzers
from stream_engine.runners.second_process import start_python


@contextmanager
def second_compiler(settings: Settings, selection: Selection) -> Iterator[None]:
    """Starts when the first kernel is missing from the cache, and ends with the block."""
    running = ExitStack()
    with running, event.install_listener("numba:compile", _Starter(running, settings, selection)):
        yield


class _Starter(event.Listener):  # type: ignore[misc]
    def __init__(self, running: ExitStack, settings: Settings, selection: Selection) -> None:
        self._running, self._settings, self._selection = running, settings, selection
        self._has_started = False

    def on_start(self, compiling: Any) -> None:
        cache = compiling.data["dispatcher"].stats.cache_path
        if not self._has_started and cache and os.access(cache, os.W_OK) and _cores() > 1:
            self._has_started = True
            with suppress(OSError):
                self._start()

    def on_end(self, _: Any) -> None:
        pass

    def _start(self) -> None:
        process = start_python(
            "-m", __name__, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, bufsize=0
        )
        self._running.enter_context(process)
        self._running.callback(process.kill)
        job = pickle.dumps((engine_values(self._settings), self._selection))
        threading.Thread(target=_attend, args=(process, job), daemon=True).start()


def _attend(process: subprocess.Popen[bytes], job: bytes) -> None:
    """A job with a routine or a model fills the pipe, which nobody reads for a second."""
    assert process.stdin
    with suppress(OSError, ValueError):
        process.stdin.write(job)
    process.wait()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _exit_with_parent() -> None:
    """However that ends, the pipe from it closes."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    gc.disable()  # It lives for seconds, and the compiler keeps most of what it makes.
    values, selection = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    warm_up_analyzers(validate_settings(values), selection)
    os._exit(0)  # Spares it the last sweep of numba's modules.
