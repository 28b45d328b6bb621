"""Reads pings as trajectories."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from stream_engine.core.attributes import attribute_paths
from stream_engine.core.errors import InputError
from stream_engine.core.packed_texts import sizes_of
from stream_engine.core.pings import Pings
from stream_engine.core.settings.input import InputSettings
from stream_engine.core.settings.trajectory import TrajectorySettings
from stream_engine.core.trajectories import Trajectories
from stream_engine.feeds.files import open_pings


class Loaded(NamedTuple):
    trajectories: Trajectories
    notes: list[str]
    """Lines for the summary: what was read, and what was left out."""
    paths: Sequence[Path]
    """The files that `pings.source` counts."""


def load_trajectories(
    source: object,
    reading: InputSettings,
    grouping: TrajectorySettings,
    attributes: Sequence[str] = (),
) -> Loaded:
    """From paths or a frame. The pings carry the named columns, and the trip column."""
    trip = grouping.trip
    paths = attribute_paths(reading)
    names = dict.fromkeys([*attributes, *([trip] if trip else [])])
    wanted = tuple(f"{name}={paths[name]}" if name in paths else name for name in names)
    with open_pings(source, reading.model_copy(update={"attributes": wanted})) as feed:
        feed.require_one_fleet("A set of trajectories")
        pings = Pings.concat_compactly(list(feed.batches()))
        rejects = sorted(feed.rejects.counts().items())
        notes = [*feed.notes, *(f"Rejected {count:,} as {why.label}." for why, count in rejects)]
    if trip and not sizes_of(pings.attribute(trip)).any():
        raise InputError(f"Setting trajectory.trip: no ping has a value for {trip!r}.")
    trajectories = Trajectories.of(pings, grouping)
    kept = len(trajectories.pings)
    repeats = f", leaving out {len(pings) - kept:,} repeats" if kept < len(pings) else ""
    read = f"Read {kept:,} pings in {len(trajectories):,} trajectories{repeats}."
    return Loaded(trajectories, [read, *notes], feed.paths)
