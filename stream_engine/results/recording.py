"""A replay's events, kept on disk so that they can be read again.

The engine runs only as far as some reader has come. It is deterministic, so a run that Ctrl-C
broke off is begun anew, and every reader keeps its place.
"""

import itertools
import pickle
import tempfile
import weakref
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import Any

from stream_engine.core.analyzer import Selection
from stream_engine.core.errors import EngineError, InputError
from stream_engine.core.events import Event, Events, JoinedEvents, parts_of
from stream_engine.core.settings import Settings
from stream_engine.engine import hints
from stream_engine.engine.diagnosis import Problem
from stream_engine.engine.pipeline import Analysis, Step
from stream_engine.engine.tally import Tally
from stream_engine.results.warning import warn
from stream_engine.runners import Where, open_runner
from stream_engine.runners.runner import Use


class Recording:
    def __init__(
        self,
        pings: object,
        settings: Settings,
        selection: Selection,
        span_us: tuple[float, float],
        where: Where,
    ) -> None:
        self.settings, self.selection = settings, selection
        Analysis(settings, selection)  # Wrong settings are told before the input is read.
        resources = ExitStack()
        self.close = weakref.finalize(self, resources.close)
        self.runner = resources.enter_context(open_runner(pings, settings, span_us, where))
        self.pings, self.fleets = self.runner.pings, self.runner.fleets
        # No name leads to this file, so only what was pickled here is ever unpickled.
        self._file = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._running = resources.enter_context(ExitStack())
        """Ends the present run, which may have a process of its own."""
        self.hints = list(hints.switched_off(settings, selection))
        self._has_ended_before = False
        self._begin()
        warn(self.hints)

    @property
    def health(self) -> list[Problem]:
        findings = self.pings.feed.findings
        found = (
            findings.problem(self._offered[fleet] - rejected.total(), rejected, fleet)
            for fleet, rejected in sorted(self.tally.rejects.items())
        )
        return [*filter(None, found), *self.tally.health]

    def steps(self) -> Iterator[Events]:
        """Each step's events, from the first."""
        for index in itertools.count():
            self._require_open()
            if self._is_broken:
                self.restart()
            while index >= len(self._starts) and not self.is_complete:
                self._advance()
            if index >= len(self._starts):
                break
            self._file.seek(self._starts[index])
            yield JoinedEvents(pickle.load(self._file))
        self._require_usable()

    def restart(self, observe: Callable[[Step], None] | None = None) -> None:
        """With `observe`, which sees more than the events, it runs to the end."""
        self._require_open()
        self._begin(for_map=bool(observe))
        if observe:
            while not self.is_complete:
                observe(self._advance())
            self._require_usable()

    def _begin(self, *, for_map: bool = False) -> None:
        self._running.close()
        steps = self.runner.steps(self.selection, Use.READ, for_map=for_map)
        self._run = self._running.enter_context(closing(steps))
        self._starts, self._end = array("q"), 0
        self.tally = Tally(self.settings, self.selection)
        for rejects in self.runner.reading_rejects():
            self.tally.add_rejects(rejects)
        feed = self.pings.feed
        self._offered = Counter(feed.pings_by_fleet | {"": feed.total})
        """All pings of each fleet, valid or not."""
        self._offered.update({fleet: own.total() for fleet, own in self.tally.rejects.items()})
        self.is_complete = self._is_broken = False

    def _advance(self) -> Step:
        self._is_broken = True
        step = next(self._run)
        parts: list[Any] = [
            [part] if isinstance(part, Event) else part
            for part in parts_of(step.events)
            if self.selection.keeps(part.name)
        ]
        try:
            self._starts.append(self._file.seek(self._end))
            pickle.dump(parts, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        except OSError as error:
            raise EngineError(
                f"Cannot keep the events on disk: {error}. Set TMPDIR to a folder with more room."
            ) from None
        self._end = self._file.tell()
        self.tally.observe(step)
        self.is_complete, self._is_broken = len(self.tally.facts) == len(self.fleets), False
        if self.is_complete:
            self._running.close()
        if self.is_complete and not self._has_ended_before:
            self._has_ended_before = True
            self._add_closing_hints()
        return step

    def _add_closing_hints(self) -> None:
        closing = [*self.tally.health_lines(), *self.tally.no_gathering(), *self.tally.shortfalls()]
        self.hints += closing
        warn(closing)

    def _require_open(self) -> None:
        if not self.close.alive:
            raise EngineError("This replay is closed. Call `replay` again.")

    def _require_usable(self) -> None:
        if diagnosis := self.pings.diagnose(self.runner.taken, self.tally.all_rejects):
            raise InputError(diagnosis)
