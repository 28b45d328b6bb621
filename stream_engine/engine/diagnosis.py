"""A feed's faults in words, for `inspect`, `replay`, the Python API and the worker.

They quote no id and no other text of the input, so they may go into a log.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from stream_engine.analyzers.gatherings.settings import CrowdSettings
from stream_engine.analyzers.routine import local_timezone
from stream_engine.core.health.faults import Fault, Sighting
from stream_engine.core.settings import Settings
from stream_engine.core.times import local_time

SHARED_IDS_STEP = (
    "Join the id with a field that tells the devices apart, as in --set input.id=operator+id."
)
_ID_STEP = "Set input.id to a field that {}, or input.id_pattern to the part of the id that does."
_PAUSE_STEP_S = 300
_CAUSES = {Fault.COARSE, Fault.FALSE_PLACE}
"""Of pings that look like those of a second device."""

_WORDS = {
    Fault.FALSE_PLACE: (
        "{objects} leapt to {place} without travelling there, as to a default or spoofed "
        "position. They count in no incident there.",
        "Have the supplier leave out the pings that have no true fix.",
    ),
    Fault.FROZEN: (
        "The feed was frozen for {objects} at {time}: their last positions were repeated with "
        "new times. These open no incident.",
        "Check the supplier. If records also hold the time of the fix, set input.time to it.",
    ),
    Fault.COARSE: (
        "The positions of {objects} are cut to a grid, or snapped to fixed points, coarser than "
        "cluster.radius_m = {radius_m:g}. They count in no incident.",
        "Get positions that are not rounded: degrees need 4 decimals or more.",
    ),
    Fault.CHANGING_IDS: (
        "The ids of {objects} keep changing: a new one appears as an old one falls silent. "
        "Incidents count each object once, but patterns count every id.",
        _ID_STEP.format("stays the same"),
    ),
    Fault.DOUBLE_IDS: (
        "The positions of {objects} also come under another id. Incidents count each object "
        "once, but patterns count every id.",
        _ID_STEP.format("names the vehicle"),
    ),
    Fault.SHARED_IDS: (
        "Ids are shared: {objects} kept reporting from two places at once. Only one of each is "
        "followed, so events may be missed.",
        SHARED_IDS_STEP,
    ),
    Fault.SWAPPED: (
        "Longitude and latitude look swapped for {objects}, but not for the rest. Swapped "
        "positions count in no incident, so events may be missed.",
        "Swap them back at their source.",
    ),
    Fault.LOST_SIGN: (
        "Some positions of {objects} have the wrong sign, and are rejected as jumps.",
        "Have their source keep the sign of west and south.",
    ),
    Fault.SILENT_WHEN_PARKED: (
        "At one place, {objects} were silent while parked for longer than snapshot.max_gap_s = "
        "{max_gap_s:g}, so they were absent and could not gather.",
        "Use --set snapshot.max_gap_s={pause_s}.",
    ),
}


@dataclass(frozen=True)
class Problem:
    fault: str
    """Such as `frozen`."""
    objects: int
    """The most that it touched at once."""
    description: str
    step: str
    """What mends it."""
    fleet: str = ""
    """With `input.fleet`."""

    def __str__(self) -> str:
        return f"{self.description} {self.step}"


def diagnose(
    sightings: Mapping[Fault, Sighting], settings: Settings, *, found_no_gathering: bool = False
) -> list[Problem]:
    """Those that touch the most objects come first.

    Many a healthy fleet switches off at its depot, so that is told only to explain an empty result.
    """
    problems = []
    misplaced = max((sightings[cause].objects for cause in _CAUSES & sightings.keys()), default=0)
    for fault, sighting in sorted(sightings.items(), key=lambda pair: -pair[1].objects):
        if fault == Fault.SHARED_IDS and sighting.objects <= misplaced:
            continue
        is_crowd = sighting.objects >= settings[CrowdSettings].min_size
        if fault == Fault.SILENT_WHEN_PARKED and not (is_crowd and found_no_gathering):
            continue
        facts = {
            "objects": f"{sighting.objects:,} object{'s' * (sighting.objects != 1)}",
            "time": local_time(sighting.time_s, local_timezone(settings)),
            "place": "{:.4f}, {:.4f}".format(*sighting.place or (0, 0)),
            "pause_s": bridging_gap_s(sighting),
            "radius_m": settings.cluster.radius_m,
            "max_gap_s": settings.snapshot.max_gap_s,
        }
        description, step = (text.format(**facts) for text in _WORDS[fault])
        if sighting.area:
            area = ",".join(map(str, sighting.area))
            step += f" To reject them, give the fleet's area, such as --set input.area={area}."
        problems.append(Problem(fault.value, sighting.objects, description, step))
    return problems


def bridging_gap_s(sighting: Sighting) -> int:
    """A `snapshot.max_gap_s` under which the parked objects stay present."""
    return _PAUSE_STEP_S * math.ceil((sighting.pause_s or 0) / _PAUSE_STEP_S)
