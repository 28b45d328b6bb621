"""Ctrl-C or SIGTERM removes the temporary files, ends the process at once, and raises nothing.

KeyboardInterrupt would wait for a running kernel and for other threads, and numba and LLVM turn it
into errors of their own, or swallow it.
"""

import os
import signal
import threading
import time
from contextlib import suppress
from typing import NoReturn

from stream_engine.core.temporary import remove_temporary_paths

_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_MAIN_THREAD_WAIT_S = 0.1
"""The main thread goes first if it can, since it then makes no file after the clean-up."""
_SHOW_CURSOR = b"\x1b[?25h\n"


def exit_on_interrupt() -> None:
    """Call it from the main thread, and again after an event loop has handled signals."""
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in _ENDING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # As Ctrl-C is in a shell's background job.
            signal.signal(number, _exit)
    threading.Thread(target=_watch, args=(signals,), name="interrupt", daemon=True).start()


def _watch(signals: int) -> None:
    """Python runs a handler only in the main thread, and not while that is in compiled code."""
    while (number := os.read(signals, 1)[0]) not in _ENDING_SIGNALS:
        pass
    time.sleep(_MAIN_THREAD_WAIT_S)
    _exit(number)


def _exit(number: int, *_: object) -> NoReturn:
    remove_temporary_paths()
    if os.isatty(2):
        with suppress(OSError):
            os.write(2, _SHOW_CURSOR)  # Progress bars hide it.
    os._exit(128 + number)
