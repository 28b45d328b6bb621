"""The closing summary of a replay."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
from rich.table import Table

from stream_engine.analyzers.prediction.scores import read_scores
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.analyzers.routine import local_timezone
from stream_engine.analyzers.traffic.signals import KINDS as DISRUPTION_KINDS
from stream_engine.cli.place_summary import PlaceSummary
from stream_engine.cli.terminal import console, plain_table, printable
from stream_engine.core.analyzer import Selection
from stream_engine.core.events import Event, count_by_name
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings import Settings
from stream_engine.core.times import local_time
from stream_engine.engine import hints
from stream_engine.engine.pipeline import Engine, Step

SHOWN = 5


class Summary:
    def __init__(
        self, settings: Settings, selection: Selection, paths: Sequence[Path] = ()
    ) -> None:
        self._settings, self._selection, self._paths = settings, selection, paths
        self.rejected: Counter[Reason] = Counter()
        self._first_reject: dict[Reason, tuple[int, int]] = {}
        self._local = partial(local_time, zone=local_timezone(settings))
        self._ticks = 0
        self._span_s: tuple[int, int] | None = None
        self._events: Counter[str] = Counter()
        self._largest: list[Event] = []
        self._incidents: list[Event] = []
        self._assessments: Counter[str] = Counter()
        self._predicted: PredictedPaths | None = None
        self._places = PlaceSummary(settings)

    def add_rejects(self, rejects: Rejects) -> None:
        for reason, count in rejects.counts().items():
            self.rejected[reason] += count
            row = np.argmax(rejects.reason == reason)
            self._first_reject.setdefault(reason, (rejects.source[row], rejects.offset[row]))

    def observe(self, step: Step) -> None:
        self.add_rejects(step.rejects)
        self._predicted = step.values.of(PredictedPaths)
        if step.tick and len(step.tick.snapshot):
            self._ticks += 1
            self._span_s = (self._span_s or (step.tick.time_s,))[0], step.tick.time_s
        self._events.update(count_by_name(step.events))
        self._places.observe(step.events)
        if closed := [event for event in step.detected if event.name == "gathering.closed"]:
            self._largest = heapq.nlargest(
                SHOWN, self._largest + closed, key=lambda event: event.data["peak_size"]
            )

        for event in step.detected:
            if event.name == "incident.ended" and event.data["reason"] != "withdrawn":
                self._assessments[_assessment(event)] += 1
                self._incidents = heapq.nlargest(SHOWN, [*self._incidents, event], key=_urgency)

    def print(self, engine: Engine, notes: Sequence[str] = ()) -> None:
        for line in (*self._input_lines(engine), *notes):
            console.print(line)
        asked = self._settings, self._selection
        for problem in engine.health():
            console.print(f"Feed:   {problem}")
        if self._largest:
            console.print(self._gathering_table())
        elif hint := hints.no_gathering(engine, *asked, self._events):
            console.print(f"\n{hint}")
        if incidents := self._incident_table():
            console.print(incidents)
        for table in self._places.tables():
            console.print(table)
        if scores := self._score_table():
            console.print(scores)
        for hint in (*hints.switched_off(*asked), *hints.shortfalls(engine, *asked, self._events)):
            console.print(hint)

    def _input_lines(self, engine: Engine) -> Iterator[str]:
        builder = engine.builder
        yield (
            f"Pings:  {builder.accepted:,} taken, {builder.duplicates:,} repeated, "
            f"{self.rejected.total():,} rejected"
        )
        for reason, count in self.rejected.most_common():
            source, offset = self._first_reject[reason]
            name = printable(str(self._paths[source])) if self._paths else ""
            yield f"        {count:,} {reason.label}{name and f', such as {name}:{offset}'}"
        span = ", from {} to {}".format(*map(self._local, self._span_s)) if self._span_s else ""
        yield f"Ticks:  {self._ticks:,}{span}"
        counts = [f"{count:,} {name}" for name, count in sorted(self._events.items()) if count]
        yield f"Events: {', '.join(counts) or 'none'}"

    def _gathering_table(self) -> Table:
        table = plain_table(
            "Start", "End", "Peak", "Stayed", "Lon, lat", title="Largest gatherings"
        )
        for event in self._largest:
            data = event.data
            stayed = len(data["participators"])
            table.add_row(
                self._local(data["start"]),
                self._local(data["end"]),
                str(data["peak_size"]),
                str(stayed),
                place(data["center"]),
            )
        return table

    def _incident_table(self) -> Table | None:
        if not self._incidents:
            return None
        counts = ", ".join(f"{count:,} {name}" for name, count in self._assessments.most_common())
        headers = "Start", "Minutes", "Kind", "Peak", "As", "Where"
        table = plain_table(*headers, title=f"Incidents ({counts})")
        for event in self._incidents:
            data = event.data
            where = printable(data["zone"] or "") or place(data["center"])
            peak = "" if data["kind"] in DISRUPTION_KINDS else str(data["peak_size"])
            lasted = datetime.fromisoformat(data["end"]) - datetime.fromisoformat(data["start"])
            minutes = f"{lasted.total_seconds() / 60:,.0f}"
            start = self._local(data["start"])
            table.add_row(start, minutes, data["kind"], peak, _assessment(event), where)
        return table

    def _score_table(self) -> Table | None:
        scores = read_scores(self._predicted)
        if not scores:
            return None
        headers = "Ahead", "Mean error", "Constant velocity", "Ratio", "Within radius"
        table = plain_table(*headers, title="Predictions for moving objects")
        for score in scores:
            if score.ticks in (1, 5, 10, scores[-1].ticks):
                baseline_m = score.constant_velocity_error_m
                table.add_row(
                    f"{score.ticks * self._settings.snapshot.interval_s / 60:g} min",
                    f"{score.error_m:,.0f} m",
                    f"{baseline_m:,.0f} m",
                    f"{score.error_m / baseline_m:.2f}" if baseline_m else "",
                    f"{score.coverage:.0%}",
                )
        return table


def _assessment(ended: Event) -> str:
    """A depot that was unusual for an hour counts as unusual."""
    return "unusual" if ended.data["was_unusual"] else str(ended.data["assessment"])


def _urgency(incident: Event) -> tuple[bool, float, int]:
    return incident.data["was_unusual"], incident.data["score"], incident.data["peak_size"]


def place(center: Iterable[float]) -> str:
    return "{:.4f}, {:.4f}".format(*center)
