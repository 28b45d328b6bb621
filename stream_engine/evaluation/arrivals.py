"""Scores the published arrivals against the published visits.

The accuracy is the ETA Accuracy Benchmark of Transit and IBI Group. At each tick in the 15 minutes
before a visit starts, the answer that stands is right if the visit starts within a row's bounds of
it. No answer is a wrong one, and the four rows count alike.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from statistics import fmean, median
from typing import NamedTuple, TypedDict

from stream_engine.analyzers.arrivals.calibration import CAME_WITHIN_S, has_lapsed
from stream_engine.analyzers.arrivals.events import CANCELLED, EXPECTED
from stream_engine.analyzers.arrivals.zones import arrival_names
from stream_engine.analyzers.places.events import VISIT_STARTED
from stream_engine.core.analyzer import Selection
from stream_engine.core.events import Event
from stream_engine.core.settings import Settings
from stream_engine.core.tick import Tick

SCORED_EVENTS = Selection(("arrival", VISIT_STARTED))
_ROWS = ((0, 180, 30, 90), (180, 360, 60, 150), (360, 600, 60, 210), (600, 900, 90, 270))
"""From and to how many seconds ahead, and how early and how late the arrival may be."""
_HORIZON_S = _ROWS[-1][1]


class LeadScore(TypedDict):
    from_s: int
    to_s: int
    cases: int
    answered: float | None
    accuracy: float | None
    median_error_s: float | None
    """Of the answered cases, either way."""


class ArrivalScores(TypedDict):
    zones: int
    arrivals: int
    benchmark: float | None
    leads: list[LeadScore]
    announced: int
    came: float | None
    """Of the announced arrivals, within `CAME_WITHIN_S` of the time that was first told."""
    coverage: float | None
    """Of the events whose arrival came, those whose interval held it."""


class _Answer(NamedTuple):
    told_s: float
    expected_s: float | None = None
    """None where the arrival was cancelled or fulfilled."""
    earliest_s: float = 0
    latest_s: float = 0
    is_first: bool = False


class ArrivalScorer:
    """Give it each tick's events with `observe`, and then read `scores`."""

    def __init__(self, settings: Settings) -> None:
        self._zones, self._interval_s = set(arrival_names(settings)), settings.snapshot.interval_s
        self._answers = defaultdict[tuple[str, str], list[_Answer]](list)
        """For each object and zone, those that may still stand before a visit."""
        self._unsettled = defaultdict[tuple[str, str], list[_Answer]](list)
        self._from_s: int | None = None
        self._time_s = self._swept_s = self._present = self._arrivals = 0
        self._cases = [Counter[str]() for _ in _ROWS]
        self._errors_s = [Counter[int]() for _ in _ROWS]
        self._outcomes = Counter[str]()
        self._recent: list[tuple[float, list[str]]] = []
        """Outcomes that count once the data go on so far that a failure would have shown too."""

    def observe(self, tick: Tick, events: Iterable[Event], *, scored: bool) -> None:
        """Ticks are scored from the first one that is `scored`."""
        self._time_s = time_s = tick.time_s
        if scored and self._from_s is None:
            self._from_s = time_s
        for name, subject, _, data in events:
            if name not in (EXPECTED, CANCELLED, VISIT_STARTED) or data["zone"] not in self._zones:
                continue
            pair = subject, data["zone"]
            answers = self._answers[pair]
            if name == EXPECTED:
                is_first = not answers or answers[-1].expected_s is None
                times_s = (_seconds(data[key]) for key in ("expected_time", "earliest", "latest"))
                answers.append(_Answer._make((time_s, *times_s, is_first)))
                if self._from_s is not None:
                    self._unsettled[pair].append(answers[-1])
            elif name == CANCELLED:
                answers.append(_Answer(time_s))
            else:
                start_s = _seconds(data["start"])
                self._score_ticks_before(start_s, answers)
                self._settle(self._unsettled.pop(pair, ()), start_s)
                answers.append(_Answer(max(start_s, time_s)))
        if has_lapsed(self._present, len(tick.snapshot)):
            self._sweep()
            self._unsettled.clear()
            self._recent.clear()
        elif time_s - self._swept_s >= _HORIZON_S:
            self._sweep()
        self._present = len(tick.snapshot)

    def _score_ticks_before(self, start_s: float, answers: list[_Answer]) -> None:
        if self._from_s is None or start_s <= self._from_s:
            return
        self._arrivals += 1
        first_s = math.ceil((start_s - _HORIZON_S) / self._interval_s) * self._interval_s
        for tick_s in range(max(first_s, self._from_s), math.ceil(start_s), self._interval_s):
            row = sum(start_s - tick_s >= from_s for from_s, *_ in _ROWS[1:])
            self._cases[row]["all"] += 1
            told = [answer for answer in answers if answer.told_s <= tick_s]
            if told and (expected_s := told[-1].expected_s) is not None:
                *_, early_s, late_s = _ROWS[row]
                self._cases[row]["right"] += -early_s <= start_s - expected_s <= late_s
                self._errors_s[row][round(abs(start_s - expected_s))] += 1

    def _settle(self, answers: Iterable[_Answer], start_s: float) -> None:
        for _, expected_s, earliest_s, latest_s, is_first in answers:
            assert expected_s is not None
            outcomes = ["announced"] * is_first
            if abs(start_s - expected_s) <= CAME_WITHIN_S:
                outcomes += ["came"] * is_first + ["timed"]
                outcomes += ["held"] * (earliest_s <= start_s <= latest_s)
            self._recent.append((expected_s + CAME_WITHIN_S, outcomes))

    def _sweep(self) -> None:
        """Counts what is decided, and forgets what no visit can ask about."""
        self._swept_s = now_s = self._time_s
        for pair, answers in list(self._unsettled.items()):
            overdue = [each for each in answers if (each.expected_s or 0) + CAME_WITHIN_S <= now_s]
            self._settle(overdue, math.inf)
            self._unsettled[pair] = [each for each in answers if each not in overdue]
            if not self._unsettled[pair]:
                del self._unsettled[pair]
        self._outcomes.update(n for due_s, names in self._recent if due_s <= now_s for n in names)
        self._recent = [each for each in self._recent if each[0] > now_s]
        for pair, answers in list(self._answers.items()):
            old = sum(answer.told_s <= now_s - _HORIZON_S for answer in answers)
            del answers[: max(old - 1, 0)]
            if old and len(answers) == 1 and answers[0].expected_s is None:
                del self._answers[pair]

    def scores(self) -> ArrivalScores:
        self._sweep()
        leads = [
            LeadScore(
                from_s=from_s,
                to_s=to_s,
                cases=cases["all"],
                answered=_share(errors_s.total(), cases["all"]),
                accuracy=_share(cases["right"], cases["all"]),
                median_error_s=median(errors_s.elements()) if errors_s else None,
            )
            for (from_s, to_s, *_), cases, errors_s in zip(
                _ROWS, self._cases, self._errors_s, strict=True
            )
        ]
        accuracies = [lead["accuracy"] for lead in leads if lead["accuracy"] is not None]
        return {
            "zones": len(self._zones),
            "arrivals": self._arrivals,
            "benchmark": fmean(accuracies) if accuracies else None,
            "leads": leads,
            "announced": self._outcomes["announced"],
            "came": _share(self._outcomes["came"], self._outcomes["announced"]),
            "coverage": _share(self._outcomes["held"], self._outcomes["timed"]),
        }


@lru_cache(maxsize=4096)
def _seconds(iso_time: str) -> float:
    return datetime.fromisoformat(iso_time).timestamp()


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
