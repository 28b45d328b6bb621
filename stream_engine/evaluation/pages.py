"""Scores incidents against known events.

A *page* is the moment at which an incident of any kind, once started, first is `unusual`. It counts
for every known event that holds its time and its centre.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypedDict

from stream_engine.analyzers.incidents.events import ENDED, STARTED, UPDATED
from stream_engine.core.analyzer import Selection
from stream_engine.core.errors import InputError
from stream_engine.core.events import Event
from stream_engine.core.settings import Settings
from stream_engine.core.times import iso_time
from stream_engine.engine.pipeline import Engine
from stream_engine.evaluation.known_events import KnownEvent
from stream_engine.feeds.files import FileFeed

_DAY_S = 86_400
_LONGEST_PAUSE_S = 8 * 3600
"""A fleet may rest for a night. A longer silence is a hole in the data."""


class Page(TypedDict):
    time: str
    incident: str
    kind: str
    center: list[float]
    summary: str | None


class EventScore(TypedDict):
    name: str
    start: str
    end: str
    in_data: Literal["wholly", "partly", "no"]
    paged: bool
    delay_s: float | None
    """From its start to its first page."""
    pages: list[Page]


class PageScores(TypedDict):
    events: list[EventScore]
    other_pages: list[Page]
    days: float
    other_pages_per_day: float | None
    learning_incidents: int
    """Those that started before their time of day was known."""


class PageScorer:
    """Give it each tick's events with `observe`, and then read `scores`."""

    def __init__(self, known: Sequence[KnownEvent]) -> None:
        self._known = known
        self._pages: list[tuple[int, Page]] = []
        self._paged: set[str] = set()
        self._spans_s: list[tuple[float, float]] = []
        self._learning = 0

    def cover(self, start_s: float, end_s: float) -> None:
        """Note that there is data for this time. Calls come in time order."""
        if self._spans_s and start_s - self._spans_s[-1][1] <= _LONGEST_PAUSE_S:
            start_s = self._spans_s.pop()[0]
        self._spans_s.append((start_s, end_s))

    def observe(self, events: Iterable[Event]) -> None:
        """In time order. Those that are not about incidents are passed over."""
        for name, subject, time_s, data in events:
            if name == ENDED:
                self._paged.discard(subject)
            elif name in (STARTED, UPDATED) and subject not in self._paged:
                self._learning += name == STARTED and data["assessment"] == "learning"
                if data["assessment"] == "unusual":
                    self._paged.add(subject)
                    page = Page(
                        time=iso_time(time_s),
                        incident=subject,
                        kind=data["kind"],
                        center=list(data["center"]),
                        summary=data.get("summary"),
                    )
                    self._pages.append((time_s, page))

    def scores(self) -> PageScores:
        others = [
            page
            for time_s, page in self._pages
            if not any(event.holds(time_s, page["center"]) for event in self._known)
        ]
        days = sum(end_s - start_s for start_s, end_s in self._spans_s) / _DAY_S
        return {
            "events": [self._score(event) for event in self._known],
            "other_pages": others,
            "days": days,
            "other_pages_per_day": len(others) / days if days else None,
            "learning_incidents": self._learning,
        }

    def _score(self, event: KnownEvent) -> EventScore:
        own = [(at_s, page) for at_s, page in self._pages if event.holds(at_s, page["center"])]
        spans_s = self._spans_s
        wholly = any(
            start_s <= event.start_s and event.end_s <= end_s for start_s, end_s in spans_s
        )
        partly = any(start_s < event.end_s and event.start_s < end_s for start_s, end_s in spans_s)
        return {
            "name": event.name,
            "start": iso_time(event.start_s),
            "end": iso_time(event.end_s),
            "in_data": "wholly" if wholly else "partly" if partly or own else "no",
            "paged": bool(own),
            "delay_s": own[0][0] - event.start_s if own else None,
            "pages": [page for _, page in own],
        }


def score_pages(
    settings: Settings,
    known: Sequence[KnownEvent],
    feed: FileFeed,
    on_progress: Callable[[int], None],
) -> tuple[PageScores, list[str]]:
    """Runs the engine over the feed. Also gives notes. `on_progress` is told the pings done."""
    engine, scorer = Engine(settings, Selection(("incident",))), PageScorer(known)
    rejected, taken = Counter(feed.rejects.counts()), 0
    for step in engine.run(feed.batches()):
        if step.tick and len(step.tick.snapshot):
            scorer.cover(step.tick.time_s, step.tick.time_s + settings.snapshot.interval_s)
        scorer.observe(step.events)
        rejected.update(step.rejects.counts())
        on_progress(taken := engine.builder.accepted + engine.builder.duplicates)
    if diagnosis := feed.diagnose(taken, rejected):
        raise InputError(diagnosis)
    scores, notes = scorer.scores(), []
    if rejected:
        notes.append(f"Rejected {rejected.total():,} pings. `inspect` says why.")
    if learning := scores["learning_incidents"]:
        notes.append(
            f"Incidents that started as `learning`, which is not scored: {learning:,}. "
            "Add earlier days, or set incidents.routine to a file from `learn`."
        )
    return scores, notes
