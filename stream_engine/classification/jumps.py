"""Drops the jumps that the stream would drop, so that files and topics give the same tracks."""

from dataclasses import replace

import numpy as np

from stream_engine.classification.tracks import MIN_PINGS, TOO_SHORT
from stream_engine.core.cleaning import Cleaner
from stream_engine.core.errors import InputError
from stream_engine.core.settings import Settings
from stream_engine.core.times import US_PER_S
from stream_engine.core.trajectories import Trajectories


def fit_to_judge(trajectories: Trajectories, settings: Settings) -> tuple[Trajectories, list[str]]:
    """Without jumps, and a note on those. At least one trajectory is long enough to judge."""
    kept = without_jumps(trajectories, settings)
    if kept.lengths.max() < MIN_PINGS:
        raise InputError(
            f"Every trajectory is {TOO_SHORT}. Check input.id, trajectory.trip and "
            "trajectory.gap_s, which say what a trajectory is."
        )
    jumps = len(trajectories.pings) - len(kept.pings)
    return kept, [f"Rejected {jumps:,} as jumps."] if jumps else []


def without_jumps(trajectories: Trajectories, settings: Settings) -> Trajectories:
    pings = trajectories.pings
    order = np.argsort(pings.time_us, kind="stable")
    numbered = replace(pings[order], offset=order)
    accepted = Cleaner(settings).clean(numbered, int(numbered.time_us[0]) // US_PER_S).pings
    kept = np.zeros(len(pings), np.bool_)
    kept[accepted.offset] = True
    return trajectories.keep_pings(kept)
