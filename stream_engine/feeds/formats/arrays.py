"""Pings that the Python API is given as arrays: one for each object, whose id is its place."""

from typing import Any

import numpy as np
import polars as pl

from stream_engine.core.arrays import Floats
from stream_engine.core.errors import InputError
from stream_engine.core.settings.input import InputSettings
from stream_engine.core.times import US_PER_S


def tracks_in(pings: Any) -> list[Floats] | None:
    """Each object's rows of (epoch seconds, lon, lat). None unless the pings are arrays."""
    if not isinstance(pings, np.ndarray | list | tuple) or not len(pings):
        return None
    if not isinstance(pings[0], np.ndarray | list | tuple):
        return None
    try:
        is_one_track = np.ndim(pings[0]) == 1
        tracks = [np.asarray(each, np.float64) for each in ([pings] if is_one_track else pings)]
    except (TypeError, ValueError):
        tracks = [np.empty(0)]
    if any(track.shape[1:] != (3,) for track in tracks):
        raise InputError("An array of pings should have rows of (epoch seconds, lon, lat).")
    return tracks


def frame_of(tracks: list[Floats], settings: InputSettings) -> tuple[pl.DataFrame, InputSettings]:
    time_s, lon, lat = np.concatenate(tracks).T
    time_us = pl.Series(np.round(time_s * US_PER_S)).cast(pl.Int64, strict=False)
    ids = np.repeat(np.arange(len(tracks)), [len(track) for track in tracks])
    columns = {"id": ids, "time": time_us.cast(pl.Datetime("us", "UTC")), "lon": lon, "lat": lat}
    return pl.DataFrame(columns), settings.model_copy(update={name: name for name in columns})
