"""Counts a replay's steps by fleet, for its summary and for the Python API."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from stream_engine.core.analyzer import Selection
from stream_engine.core.events import count_by_name
from stream_engine.core.fleets import rows_by_fleet
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings import Settings
from stream_engine.engine import hints
from stream_engine.engine.diagnosis import Problem
from stream_engine.engine.facts import Facts
from stream_engine.engine.pipeline import Step

MAX_FLEETS_TOLD_OF = 5


class Tally:
    def __init__(self, settings: Settings, selection: Selection) -> None:
        self._settings, self._selection = settings, selection
        self.events: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By fleet and name."""
        self.rejects: defaultdict[str, Counter[Reason]] = defaultdict(Counter)
        """By fleet and reason. Those of no known fleet are under ""."""
        self.facts: dict[str, Facts] = {}
        """Of the fleets that have ended."""

    def add_rejects(self, rejects: Rejects) -> None:
        if rejects.fleet is None:
            self.rejects[""].update(rejects.counts())
            return
        unknown = rejects.reason == Reason.TOO_MANY_FLEETS  # There may be millions of names.
        self.rejects[""].update(rejects[unknown].counts())
        known = rejects[~unknown]
        for fleet, rows in rows_by_fleet(known.fleets):
            self.rejects[fleet].update(known[rows].counts())

    def observe(self, step: Step) -> None:
        if len(step.rejects):
            self.add_rejects(step.rejects)
        self.events[step.fleet].update(count_by_name(step.events))
        if step.facts:
            self.facts[step.fleet] = step.facts

    @property
    def all_events(self) -> Counter[str]:
        counts = sum(self.events.values(), Counter[str]())
        return Counter({name: n for name, n in counts.items() if self._selection.keeps(name)})

    @property
    def all_rejects(self) -> Counter[Reason]:
        """By reason, so that equal counts are listed alike in whatever parts they came."""
        return Counter(dict(sorted(sum(self.rejects.values(), Counter[Reason]()).items())))

    @property
    def health(self) -> list[Problem]:
        return [problem for _, facts in sorted(self.facts.items()) for problem in facts.health]

    def health_lines(self) -> list[str]:
        return self._told(lambda _, facts: (f"{p.description} {p.step}" for p in facts.health))

    def no_gathering(self) -> list[str]:
        asked = self._settings, self._selection
        return self._told(
            lambda fleet, facts: hints.no_gathering(facts, *asked, self.events[fleet])
        )

    def shortfalls(self) -> list[str]:
        return self._told(
            lambda fleet, facts: hints.shortfalls(facts, self._selection, self.events[fleet])
        )

    def _told(self, lines_of: Callable[[str, Facts], Iterable[str]]) -> list[str]:
        """Of the largest fleets."""
        by_size = sorted(self.facts.items(), key=lambda each: (-each[1].accepted, each[0]))
        found = [(fleet, own) for fleet, facts in by_size if (own := list(lines_of(fleet, facts)))]
        lines = [
            f"Fleet {fleet!r}: {line}" if fleet else line
            for fleet, own in found[:MAX_FLEETS_TOLD_OF]
            for line in own
        ]
        if more := len(found[MAX_FLEETS_TOLD_OF:]):
            lines.append(f"Further fleets with such notes: {more:,}. See one with --fleet NAME.")
        return lines
