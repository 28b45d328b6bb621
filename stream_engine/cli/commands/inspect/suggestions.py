"""Settings that suit a sample. A value that the user has set is kept.

Time follows the gaps between an object's pings. Size follows how many objects are present at once.
Distance follows how far apart objects stand: a taxi rank is metres wide, an anchorage kilometres.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from stream_engine.analyzers.comovement.settings import ConvoySettings, SwarmSettings
from stream_engine.analyzers.gatherings.settings import CrowdSettings
from stream_engine.cli.commands.inspect.sample import Sample
from stream_engine.core.arrays import Floats
from stream_engine.core.clusters import cluster
from stream_engine.core.geo.sphere import distances_m, unit_vectors
from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.core.tick import Snapshot
from stream_engine.core.times import US_PER_S
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.kafka.watermarks.lateness import MAX_WAIT_S

_DURATIONS_S = (30, 60, 120, 180, 300, 360, 600, 900, 1200, 1800, 2700, 3600, 5400, 7200, 10_800)
_LONG_DURATIONS_S = tuple(3600 * hours for hours in (4, 6, 8, 12, 24, 48, 96, 168))
_RADII_M = (200, 300, 500, 750, 1000, 1500, 2000, 2500, 3000, 4000, 5000)
_SLOW_GAP_S = 300
"""Up to this median gap, the default tick serves."""
_STANDING_M_S = 0.25
_GATHERED_SHARE = 1 / 4
"""Of the objects that stand still, so many are taken to stand in crowds."""
_NEIGHBOUR_STEPS = 2
"""A radius of more steps than this, from one standing object to the next, joins separate places."""
_SNAPSHOTS = 40


class Motion(NamedTuple):
    gaps_s: Floats
    """Between an object's consecutive pings, without repeats."""
    speeds_m_s: Floats


def motion_of(pings: Pings) -> Motion:
    pings = pings[np.lexsort((pings.time_us, pings.key))]
    gaps_s = np.diff(pings.time_us) / US_PER_S
    is_step = (pings.key[1:] == pings.key[:-1]) & (gaps_s > 0)
    xyz = unit_vectors(pings.lon, pings.lat)
    return Motion(gaps_s[is_step], distances_m(xyz[:-1], xyz[1:])[is_step] / gaps_s[is_step])


def suggest(sample: Sample, motion: Motion, settings: Settings) -> Settings:
    if not len(motion.gaps_s):
        return settings
    settings = _with_times(settings, motion.gaps_s)
    if is_in_arrival_order(sample, settings):
        # A ping later than `max_gap_s` is stale: waiting for it would place no object.
        fresh_s = sample.lateness_s[sample.lateness_s <= settings.snapshot.max_gap_s]
        wait_s = _round_up_s(np.percentile(fresh_s, 99)) if len(fresh_s) else 30
        if wait_s >= MAX_WAIT_S:  # Below that, the worker finds the wait by itself.
            settings = _with(settings, "input", lateness_s=wait_s)
    snapshots = _snapshots(sample.stretch, settings)
    if not snapshots:
        return settings
    min_size = int(np.clip(np.median([len(each) for each in snapshots]) // 10, 4, 10))
    settings = _with(settings, "crowd", min_size=min_size)
    min_size = settings[CrowdSettings].min_size
    settings = _with_min_points(settings, min(max(3, min_size // 2 + 1), min_size))
    settings = _with(settings, "gathering", min_participators=math.ceil(0.6 * min_size))
    standing = float(np.mean(motion.speeds_m_s < _STANDING_M_S))
    settings = _with(settings, "cluster", radius_m=_radius_m(snapshots, standing, settings))
    return _with(settings, "crowd", max_shift_m=1.5 * settings.cluster.radius_m)


def with_max_gap(suited: Settings, given: Settings, max_gap_s: float) -> Settings:
    """In place of the suggested one."""
    if "max_gap_s" in given.snapshot.model_fields_set:
        return suited
    snapshot = suited.snapshot.model_copy(update={"max_gap_s": max_gap_s})
    return suited.model_copy(update={"snapshot": snapshot})


def _with_min_points(settings: Settings, min_points: int) -> Settings:
    """Once it is set, it binds convoys and swarms too. So it must not hide the ones asked for."""
    if min_points >= settings.cluster.min_points:
        return settings
    patterns = (settings[ConvoySettings], settings[SwarmSettings])
    sizes = [rules.min_objects for rules in patterns if rules.enabled]
    return _with(settings, "cluster", min_points=min([min_points, *sizes]))


def is_in_arrival_order(sample: Sample, settings: Settings) -> bool:
    """A file that is grouped by object says nothing of how late its feed is."""
    is_stale = sample.lateness_s > settings.snapshot.max_gap_s
    return len(is_stale) > 0 and (sample.is_topic or bool(is_stale.mean() < 0.1))


def _with_times(settings: Settings, gaps_s: Floats) -> Settings:
    median_s, long_s = np.percentile(gaps_s, (50, 95))
    interval_s = 60 if median_s <= _SLOW_GAP_S else _round_up_s(0.9 * median_s)
    settings = _with(settings, "snapshot", interval_s=interval_s)
    interval_s = settings.snapshot.interval_s
    # An object stays present through its usual gaps, but not through the night between trips.
    max_gap_s = _round_up_s(max(360, 3 * interval_s, min(1.5 * long_s, 6 * median_s)))
    settings = _with(settings, "snapshot", max_gap_s=max_gap_s, lookahead_s=interval_s / 2)
    return _with(settings, "input", idle_s=150 if interval_s <= 60 else 2.5 * interval_s)


def _snapshots(pings: Pings, settings: Settings) -> list[Snapshot]:
    """Spread evenly over the pings, so that busy hours weigh more than empty ones."""
    wanted_us = pings.time_us[np.linspace(0, len(pings) - 1, _SNAPSHOTS).astype(np.int64)]
    reach_us = round((settings.snapshot.max_gap_s + settings.snapshot.interval_s) * US_PER_S)
    snapshots = []
    for time_us in np.unique(wanted_us).tolist():
        start, stop = np.searchsorted(pings.time_us, (time_us - reach_us, time_us), "right")
        last = None
        for tick in TickBuilder(settings).ticks_of([pings[start:stop]]):
            last = tick.snapshot
        snapshots += [last] if last else []
    return snapshots


def _radius_m(snapshots: list[Snapshot], standing: float, settings: Settings) -> float:
    """The least that puts enough objects in crowds or, if none does, half as many as any does."""
    present = sum(map(len, snapshots))
    shares, min_size = [], settings[CrowdSettings].min_size
    widest_m = _NEIGHBOUR_STEPS * _spacing_m(snapshots, standing * present)
    radii_m = [radius_m for radius_m in _RADII_M if radius_m <= widest_m]
    for radius_m in radii_m:
        sizes = [cluster(each, radius_m, settings.cluster.min_points).sizes for each in snapshots]
        shares.append(sum(size[size >= min_size].sum() for size in sizes) / present)
        if shares[-1] >= _GATHERED_SHARE * standing:
            return radius_m
    return next(r for r, share in zip(radii_m, shares, strict=True) if share >= max(shares) / 2)


def _spacing_m(snapshots: list[Snapshot], standing_objects: float) -> float:
    """The least radius within which half as many objects as stand still have a neighbour."""
    for radius_m in _RADII_M:
        paired = sum(cluster(each, radius_m, 2).sizes.sum() for each in snapshots)
        if paired >= standing_objects / 2:
            return radius_m
    return _RADII_M[-1]


def _round_up_s(seconds: float) -> int:
    durations_s = (*_DURATIONS_S, *_LONG_DURATIONS_S)
    return next((each for each in durations_s if each >= seconds), durations_s[-1])


def _with(settings: Settings, name: str, **values: Any) -> Settings:
    section = getattr(settings, name)
    unset = {key: value for key, value in values.items() if key not in section.model_fields_set}
    return settings.model_copy(update={name: section.model_copy(update=unset)})
