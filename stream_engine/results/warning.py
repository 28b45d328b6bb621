"""The command's hints, as Python warnings."""

import warnings
from collections.abc import Iterable

_SET_IN_PYTHON = ' In Python, --set a.b=c is the settings {"a": {"b": c}}.'


class HintWarning(UserWarning):
    """Why the engine found less than was asked for, or what is wrong with the feed."""


def warn(hints: Iterable[str]) -> None:
    for hint in hints:
        advice = _SET_IN_PYTHON if "--set" in hint else ""
        # Unlike `warn`, this speaks again when a cell is run again.
        warnings.warn_explicit(hint + advice, HintWarning, "stream_engine", 0)
