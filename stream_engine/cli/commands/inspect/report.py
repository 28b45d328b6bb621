"""The text of `inspect`: a settings file, with the findings as its opening comment."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from datetime import tzinfo
from typing import NamedTuple

import numpy as np

from stream_engine.cli.commands.inspect.sample import Sample
from stream_engine.cli.commands.inspect.settings_file import settings_lines
from stream_engine.cli.commands.inspect.suggestions import (
    is_in_arrival_order,
    motion_of,
    suggest,
    with_max_gap,
)
from stream_engine.cli.timezone import shown_timezone
from stream_engine.core.analyzer import Selection
from stream_engine.core.arrays import Floats
from stream_engine.core.events import Event
from stream_engine.core.health.faults import Fault, Sighting
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings import Settings
from stream_engine.core.times import US_PER_S, local_time
from stream_engine.engine.diagnosis import Problem, bridging_gap_s
from stream_engine.engine.pipeline import Engine
from stream_engine.feeds.fields.mapping import quoted

_SAMPLE_LINES = 5
_SHOWN_FLEETS = 20
_WIDTH = 100


class Inspection(NamedTuple):
    text: str
    failure: str | None
    """Why the input is of no use as it is read."""


class _Trial(NamedTuple):
    gatherings: list[Event]
    duplicates: int
    rejects: Rejects
    health: list[Problem]
    pauses: Sighting | None


def inspect_sample(sample: Sample, settings: Settings) -> Inspection:
    motion = motion_of(sample.tracks)
    suited = suggest(sample, motion, settings)
    trial = _try_out(sample.stretch, suited)
    health = trial.health
    if trial.pauses and any(problem.fault == Fault.SILENT_WHEN_PARKED for problem in health):
        patient = with_max_gap(suited, settings, bridging_gap_s(trial.pauses))
        if (second := _try_out(sample.stretch, patient)).gatherings:
            suited, trial = patient, second
    rejects = Rejects.concat([sample.rejects, trial.rejects])
    valid = sum(sample.pings_by_fleet.values()) if len(sample.pings_by_fleet) > 1 else sample.total
    failure = sample.findings.diagnose(valid - len(trial.rejects), rejects.counts())
    zone = shown_timezone(settings, np.column_stack((sample.stretch.lon, sample.stretch.lat)))
    sections = {
        "Mapping": [
            f"{text} ({n:,} records)" for text, n in sample.findings.mappings.most_common()
        ],
        "Fleets": _fleet_lines(sample),
        "Pings as understood": _ping_lines(sample.stretch, zone),
        "Amount": _amount_lines(sample, trial, zone),
        "Rejects": _reject_lines(sample, rejects),
        "Health": _health_lines(health, failure, rejects),
        "Gaps between an object's pings": [_spread(motion.gaps_s)],
        "Lateness": _lateness_lines(sample, suited),
        "Notes": sample.notes,
        "A trial of the settings below": _trial_lines(sample, trial, zone),
    }
    comment = []
    for title, paragraphs in sections.items():
        if lines := [line for text in paragraphs for line in _wrap(text)]:
            comment += [f"# {title}", *lines, ""]
    text = "\n".join([*comment, *settings_lines(suited)])
    return Inspection(text, failure or (None if sample.total else "The input holds no pings."))


def _try_out(pings: Pings, settings: Settings) -> _Trial:
    engine = Engine(settings, Selection(("gathering.closed",)))
    gatherings, rejects = [], []
    for step in engine.run([pings]):
        gatherings += [event for event in step.events if event.name == "gathering.closed"]
        rejects.append(step.rejects)
    pauses = engine.builder.monitor.worst.get(Fault.SILENT_WHEN_PARKED)
    duplicates = engine.builder.duplicates
    return _Trial(gatherings, duplicates, Rejects.concat(rejects), engine.health(), pauses)


def _wrap(text: str) -> list[str]:
    """No character of the input can end the comment, or reach the terminal as a command."""
    shown = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return textwrap.wrap(
        shown, _WIDTH, initial_indent="#   ", subsequent_indent="#     ", break_on_hyphens=False
    )


def _fleet_lines(sample: Sample) -> Iterator[str]:
    by_size = sorted(sample.pings_by_fleet.items(), key=lambda each: (-each[1], each[0]))
    for fleet, pings in by_size[:_SHOWN_FLEETS]:
        if fleet:
            yield f"{fleet!r}: {pings:,} valid pings"
    if len(by_size) > 1:
        yield (
            f"There are {len(by_size):,} fleets. All that follows is of the largest, but for the "
            "rejects and the notes. --fleet NAME shows another."
        )


def _ping_lines(pings: Pings, zone: tzinfo | None) -> Iterator[str]:
    rows = np.linspace(0, len(pings) - 1, min(len(pings), _SAMPLE_LINES)).astype(np.int64)
    for row in rows.tolist():
        attributes = "".join(
            f"  {name} {quoted(column[row].decode())}" for name, column in pings.attributes.items()
        )
        yield (
            f"{local_time(int(pings.time_us[row]) / US_PER_S, zone)}  lon {pings.lon[row]:.6f}  "
            f"lat {pings.lat[row]:.6f}  id {quoted(pings.id[row].decode())}{attributes}"
        )


def _amount_lines(sample: Sample, trial: _Trial, zone: tzinfo | None) -> Iterator[str]:
    yield f"{sample.total:,} valid pings of {sample.objects:,} objects"
    if sample.total:
        first, last = (local_time(time_us // US_PER_S, zone) for time_us in sample.span_us)
        yield f"From {first} to {last}"
        west, east = np.percentile(sample.stretch.lon, (1, 99))
        south, north = np.percentile(sample.stretch.lat, (1, 99))
        yield f"Mostly at longitude {west:.2f} to {east:.2f}, latitude {south:.2f} to {north:.2f}"
        yield f"{trial.duplicates / len(sample.stretch):.1%} repeat an id and time, and count once"


def _reject_lines(sample: Sample, rejects: Rejects) -> Iterator[str]:
    counts: Counter[Reason] = rejects.counts()
    if not counts:
        yield "None"
    for reason, count in counts.most_common():
        first = int(np.argmax(rejects.reason == reason))
        is_partial = reason in (Reason.JUMP, Reason.CONFLICT) and len(sample.stretch) < sample.total
        yield (
            f"{reason.label}: {count:,}{' in the trial' * is_partial}, such as "
            f"{sample.places[int(rejects.source[first])]} {rejects.offset[first]}. "
            f"{sample.findings.cause(reason, count)} {sample.findings.examples.get(reason, '')}"
        )


def _health_lines(health: list[Problem], failure: str | None, rejects: Rejects) -> list[str]:
    lines = [*filter(None, [failure]), *map(str, health)]
    return lines or [f"No fault of the feed was found{', beyond the rejects' * bool(rejects)}."]


def _lateness_lines(sample: Sample, settings: Settings) -> Iterator[str]:
    if not sample.is_topic:
        yield "Files are sorted, so nothing in them is late."
    if is_in_arrival_order(sample, settings):
        order = "Behind the partition's clock" if sample.is_topic else "If sent in row order"
        yield f"{order}: {_spread(sample.lateness_s)}"


def _trial_lines(sample: Sample, trial: _Trial, zone: tzinfo | None) -> Iterator[str]:
    if not sample.total:
        return
    count = len(trial.gatherings)
    yield f"{count:,} gathering{'s' * (count != 1)} in {len(sample.stretch):,} pings"
    by_size = sorted(trial.gatherings, key=lambda event: -event.data["peak_size"])
    for data in (event.data for event in by_size[:_SAMPLE_LINES]):
        lon, lat = data["center"]
        yield (
            f"{data['peak_size']:,} objects at lon {lon:.4f}, lat {lat:.4f}, "
            f"{local_time(data['start'], zone)} to {local_time(data['end'], zone)}"
        )


def _spread(seconds: Floats) -> str:
    if not len(seconds):
        return "None: no object has two pings."
    half, most, nearly_all = map(_duration, np.percentile(seconds, (50, 90, 99)))
    return f"median {half}, 90% within {most}, 99% within {nearly_all}"


def _duration(seconds: float) -> str:
    if seconds < 300:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.0f} min" if seconds < 10_800 else f"{seconds / 3600:,.0f} h"
