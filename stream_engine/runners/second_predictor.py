"""Predicts in a second process, a run of ticks ahead of the rest of a replay.

Prediction is about half of the work, and needs nothing but the ticks. A thread would not do: for a
small fleet, both halves are mostly Python's work. The replay goes on alone unless and until the
process has started, and then hands each fleet's predictor over as it would to a checkpoint.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import IO, NamedTuple

from stream_engine.analyzers.prediction.analyzer import Answer, PathPrediction
from stream_engine.configuration import engine_values, validate_settings
from stream_engine.core.analyzer import Selection
from stream_engine.core.errors import EngineError
from stream_engine.core.settings import Settings
from stream_engine.core.state import State
from stream_engine.core.tick import Tick
from stream_engine.engine.ahead import Clustered, in_runs
from stream_engine.engine.declarations import load_declarations
from stream_engine.runners.second_process import start_python

_SECTIONS = ("snapshot", "prediction")
"""The settings that a predictor reads."""

_PredictionOf = Callable[[str], PathPrediction | None]


class _Request(NamedTuple):
    newcomers: dict[str, tuple[Selection, State]]
    """The predictors of the fleets that are in no earlier request."""
    ticks: list[tuple[str, Tick | None]]
    """With their fleets. None at a fleet's end."""


def can_predict_apart(settings: Settings) -> bool:
    """Not if a user's analyzer adds to those settings, as the process imports no user's module."""
    own = set(load_declarations(settings.analyzers)) - set(load_declarations())
    return not any(kind.section in _SECTIONS for each in own for kind in each.settings)


def predicted_ahead(
    ticks: Iterator[Clustered], settings: Settings, prediction_of: _PredictionOf
) -> Generator[Clustered, None, None]:
    """The same ticks, each after its fleet's analyzer has been given the answer to it."""
    with (
        ThreadPoolExecutor(1) as thread,
        start_python(
            "-c",
            f"from {__name__} import serve; serve()",
            stdout=subprocess.PIPE,
            start_new_session=True,  # Ctrl-C is for this process. That one ends with its pipes.
        ) as child,
    ):
        assert child.stdin
        try:
            values = engine_values(settings)
            own = {name: values.get(name, {}) for name in _SECTIONS}
            started = thread.submit(_exchange, child, pickle.dumps(own))
            for each in ticks:
                yield each
                if started.done() and not started.exception():
                    yield from _answered(ticks, prediction_of, child)
        finally:
            child.kill()
            with suppress(BrokenPipeError):
                child.stdin.close()


def _answered(
    ticks: Iterator[Clustered], prediction_of: _PredictionOf, child: subprocess.Popen[bytes]
) -> Iterator[Clustered]:
    handed_over: set[str] = set()
    asked: list[Clustered] = []
    for run in chain(in_runs(ticks), [[]]):
        newcomers = {
            fleet: (prediction.selection, prediction.save())
            for fleet in {built.fleet for built, _ in run} - handed_over
            if (prediction := prediction_of(fleet))
        }
        handed_over.update(newcomers)
        request = _Request(newcomers, [(built.fleet, built.tick) for built, _ in run])
        answers = pickle.loads(_exchange(child, pickle.dumps(request)))
        for (built, clustered), answer in zip(asked, answers, strict=True):
            if prediction := prediction_of(built.fleet):
                prediction.given = answer
            yield built, clustered
        asked = run


def _exchange(child: subprocess.Popen[bytes], request: bytes) -> bytes:
    """Gives the reply to the request before this one, so both processes then have work."""
    assert child.stdin
    assert child.stdout
    try:
        _send(request, child.stdin)
        reply: bytes = pickle.load(child.stdout)
    except (BrokenPipeError, EOFError, pickle.UnpicklingError):
        raise EngineError(
            f"The process that predicts has stopped with status {child.wait()}. "
            "If memory ran out, lower prediction.history_rows."
        ) from None
    return reply


def _send(message: bytes, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def serve() -> None:
    """The second process."""
    replies, sys.stdout = sys.stdout.buffer, sys.stderr  # A library's print would spoil a reply.

    def exchange(answers: list[Answer | None]) -> bytes:
        reply = pickle.dumps(answers)
        request: bytes = pickle.load(sys.stdin.buffer)
        _send(reply, replies)
        return request

    predictions: dict[str, PathPrediction] = {}
    answers: list[Answer | None] = []
    try:
        settings = validate_settings(pickle.loads(exchange(answers)))
        while True:
            newcomers, ticks = pickle.loads(exchange(answers))
            for fleet, (selection, state) in newcomers.items():
                predictions[fleet] = PathPrediction(settings, selection)
                predictions[fleet].restore(state)
            answers = []
            for fleet, tick in ticks:
                prediction = predictions.get(fleet) if tick else predictions.pop(fleet, None)
                answers.append(prediction.answer(tick) if prediction and tick else None)
    except (BrokenPipeError, EOFError, pickle.UnpicklingError):
        os._exit(0)  # The replay has gone, and a usual exit would try to flush the pipe.
