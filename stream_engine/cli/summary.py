"""The closing summary of a replay."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

import numpy as np
from rich.table import Table

from stream_engine.analyzers.prediction.scores import scores_of
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.analyzers.traffic.signals import KINDS as DISRUPTION_KINDS
from stream_engine.cli.place_summary import PlaceSummary, fleet_cell, fleet_header
from stream_engine.cli.terminal import console, plain_table, printable, results
from stream_engine.cli.timezone import shown_timezone
from stream_engine.core.analyzer import Selection
from stream_engine.core.arrays import Floats
from stream_engine.core.events import Event
from stream_engine.core.fleets import settings_for
from stream_engine.core.geo.sphere import lon_lat
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings import Settings
from stream_engine.core.times import local_time
from stream_engine.engine import hints
from stream_engine.engine.pipeline import Step
from stream_engine.engine.tally import Tally

SHOWN = 5
SHOWN_FLEETS = 10
_SAMPLED_PLACES = 100


class Summary:
    def __init__(
        self, settings: Settings, selection: Selection, paths: Sequence[Path] = ()
    ) -> None:
        self._settings, self._selection, self._paths = settings, selection, paths
        self.tally = Tally(settings, selection)
        self._first_reject: dict[Reason, tuple[int, int]] = {}
        self._ticks = 0
        self._span_s: tuple[int, int] | None = None
        self._largest: list[Event] = []
        self._incidents: list[Event] = []
        self._assessments: Counter[str] = Counter()
        self._withdrawn = 0
        self._score_totals: list[Floats] = []
        self._places = PlaceSummary(settings)
        self._whereabouts: dict[str, Floats] = {}
        """By fleet, where some of its objects were. They give its time zone, if none is set."""

    def add_rejects(self, rejects: Rejects) -> None:
        self.tally.add_rejects(rejects)
        self._note_first(rejects)

    def _note_first(self, rejects: Rejects) -> None:
        for reason in rejects.counts().keys() - self._first_reject.keys():
            row = np.argmax(rejects.reason == reason)
            self._first_reject[reason] = rejects.source[row], rejects.offset[row]

    def observe(self, step: Step) -> None:
        self.tally.observe(step)
        self._note_first(step.rejects)
        if not step.tick and (predicted := step.values.of(PredictedPaths)):
            self._score_totals.append(predicted.totals)
        if step.tick and len(step.tick.snapshot):
            self._ticks += not self._span_s or step.tick.time_s > self._span_s[1]
            self._span_s = (self._span_s or (step.tick.time_s,))[0], step.tick.time_s
            xyz = step.tick.snapshot.xyz[:_SAMPLED_PLACES]
            if len(xyz) > len(self._whereabouts.get(step.fleet, ())):
                self._whereabouts[step.fleet] = lon_lat(xyz)
        self._places.observe(step.events)
        if closed := [event for event in step.detected if event.name == "gathering.closed"]:
            self._largest = heapq.nlargest(
                SHOWN, self._largest + closed, key=lambda event: event.data["peak_size"]
            )

        for event in step.detected:
            if event.name != "incident.ended":
                continue
            if event.data["reason"] == "withdrawn":
                self._withdrawn += 1
            else:
                self._assessments[_assessment(event)] += 1
                self._incidents = heapq.nlargest(SHOWN, [*self._incidents, event], key=_urgency)

    def print(self, notes: Sequence[str] = ()) -> None:
        """After the last step."""
        tally = self.tally
        for line in (*self._input_lines(), *notes):
            console.print(line)
        for line in tally.health_lines():
            console.print(f"Feed:   {line}")
        if self._settings.input.fleet:
            self._show(self._fleet_table())
        if self._largest:
            self._show(self._gathering_table())
        if lines := tally.no_gathering():
            console.print("", *lines, sep="\n")
        if incidents := self._incident_table():
            self._show(incidents)
        for table in self._places.tables():
            self._show(table)
        if scores := self._score_table():
            console.print(scores)
        for hint in (*hints.switched_off(self._settings, self._selection), *tally.shortfalls()):
            console.print(hint)

    def _show(self, table: Table) -> None:
        if self._settings.input.fleet:  # One more column must not cut the times short.
            table.width = results.measure(table).maximum
        console.print(table)

    def local(self, time: int | str, fleet: str = "") -> str:
        settings, places = settings_for(self._settings, fleet), self._whereabouts.get(fleet, ())
        return local_time(time, shown_timezone(settings, places))

    def _input_lines(self) -> Iterator[str]:
        facts, rejected = self.tally.facts.values(), self.tally.all_rejects
        yield (
            f"Pings:  {sum(each.accepted for each in facts):,} taken, "
            f"{sum(each.duplicates for each in facts):,} repeated, {rejected.total():,} rejected"
        )
        for reason, count in rejected.most_common():
            source, offset = self._first_reject[reason]
            name = printable(str(self._paths[source])) if self._paths else ""
            yield f"        {count:,} {reason.label}{name and f', such as {name}:{offset}'}"
        span = ", from {} to {}".format(*map(self.local, self._span_s)) if self._span_s else ""
        yield f"Ticks:  {self._ticks:,}{span}"
        counts = [f"{count:,} {name}" for name, count in sorted(self.tally.all_events.items())]
        yield f"Events: {', '.join(counts) or 'none'}"
        if self._withdrawn and self.tally.all_events["incident.ended"]:
            yield f"        incident.ended counts forecasts that never started: {self._withdrawn:,}"

    def _fleet_table(self) -> Table:
        tally, headers = self.tally, ("Taken", "Rejected", "Events", "Gatherings", "Incidents")
        table = plain_table("Fleet", *headers, title=f"Largest fleets (of {len(tally.facts):,})")
        by_size = sorted(tally.facts.items(), key=lambda each: (-each[1].accepted, each[0]))
        for fleet, facts in by_size[:SHOWN_FLEETS]:
            events, rejected = tally.events[fleet], tally.rejects[fleet].total()
            found = events.total(), events["gathering.closed"], events["incident.started"]
            table.add_row(printable(fleet), *(f"{n:,}" for n in (facts.accepted, rejected, *found)))
        return table

    def _gathering_table(self) -> Table:
        headers = "Start", "End", "Peak", "Stayed", "Lon, lat"
        table = plain_table(*fleet_header(self._settings), *headers, title="Largest gatherings")
        for event in self._largest:
            data, fleet = event.data, event.data.get("fleet", "")
            stayed = len(data["participators"])
            table.add_row(
                *fleet_cell(fleet),
                self.local(data["start"], fleet),
                self.local(data["end"], fleet),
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
        table = plain_table(*fleet_header(self._settings), *headers, title=f"Incidents ({counts})")
        for event in self._incidents:
            data = event.data
            where = printable(data["zone"] or data["place"] or "") or place(data["center"])
            shared = "".join(f", {name} {value}" for name, value in data["shared"].items())
            peak = "" if data["kind"] in DISRUPTION_KINDS else str(data["peak_size"])
            lasted = datetime.fromisoformat(data["end"]) - datetime.fromisoformat(data["start"])
            minutes = f"{lasted.total_seconds() / 60:,.0f}"
            start = self.local(data["start"], fleet := data.get("fleet", ""))
            cells = (
                start,
                minutes,
                data["kind"] + printable(shared),
                peak,
                _assessment(event),
                where,
            )
            table.add_row(*fleet_cell(fleet), *cells)
        return table

    def _score_table(self) -> Table | None:
        scores = scores_of(np.concatenate(self._score_totals)) if self._score_totals else []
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
