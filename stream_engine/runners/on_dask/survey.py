"""What can be settled only when all files have been read: wrong clocks, the span and the fleets."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from stream_engine.core.arrays import Ints
from stream_engine.core.fleets import FLEET, MAX_FLEETS, rows_by_fleet
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings import Settings
from stream_engine.engine.fleet_ticks import Survey, survey_fleets
from stream_engine.feeds.eras import Eras
from stream_engine.runners.on_dask import sorting
from stream_engine.runners.on_dask.cluster import Cluster, Future
from stream_engine.runners.on_dask.parcel import Parcel
from stream_engine.runners.on_dask.sorting import Piece


class _Notes(NamedTuple):
    marks: Ints
    kept: int
    ends_us: list[int]
    """Of the pings with a sound clock, in the span or not."""
    strays: list[tuple[int, Counter[Reason]]]
    """For each part of the rejects, its first time and its count."""


class Trimmed:
    """The pieces without the strays of `eras`, and without the pings outside the span."""

    def __init__(
        self, cluster: Cluster, pieces: Sequence[Piece], eras: Eras, span_us: tuple[float, float]
    ) -> None:
        trim = partial(_trim, eras, span_us, sorting.CHUNK_PINGS)
        parts = [cluster.parts(cluster.submit("trim", trim, each.pings), 3) for each in pieces]
        notes: list[_Notes] = cluster.gather([each[2] for each in parts])
        both = list(zip(parts, notes, strict=True))
        self.pieces = [Piece(part[0], note.marks) for part, note in both if note.kept]
        self.total = sum(note.kept for note in notes)
        self.ends_us = [time_us for note in notes for time_us in note.ends_us]
        self.rejected = sum((counts for n in notes for _, counts in n.strays), Counter[Reason]())
        strays = [
            (first_us, part[1], place)
            for part, note in both
            for place, (first_us, _) in enumerate(note.strays)
        ]
        self._strays: list[tuple[int, Future, int]] = sorted(strays, key=lambda each: each[0])

    def rejects(self) -> Iterator[Rejects]:
        return (parcel.result()[place] for _, parcel, place in self._strays)


def _trim(
    eras: Eras, span_us: tuple[float, float], chunk_pings: int, piece: Parcel[Pings]
) -> tuple[Parcel[Pings], Parcel[Rejects], _Notes]:
    pings = sorting.joined(piece)
    reasons = eras.reasons(pings)
    rejects, strays = [], []
    for reason in np.unique(reasons[reasons != 0]):
        rejects.append(pings.judged(reasons * (reasons == reason)))
        strays.append((int(pings.time_us[reasons == reason][0]), rejects[-1].counts()))
    sound = pings[reasons == 0] if strays else pings
    ends_us = sound.time_us[[0, -1]].tolist() if len(sound) else []
    kept = sorting.within(sound, span_us)
    piece = sorting.packed([kept], chunk_pings)
    return piece, Parcel(rejects), _Notes(sorting.marks_of(piece), len(kept), ends_us, strays)


def survey(cluster: Cluster, pieces: Sequence[Piece], settings: Settings, fleets: int) -> Survey:
    """Each fleet's last ping is enough, unless there are too many fleets."""

    def batches() -> Iterator[Pings]:
        if fleets > MAX_FLEETS:
            blocks = sorting.blocks(cluster, pieces)
            yield from (sorting.joined(*cluster.gather(block)) for block in blocks)
            return
        lasts = Parcel[Pings]()
        for own in [cluster.submit("survey", _last_pings, piece.pings) for piece in pieces]:
            lasts = _last_pings(lasts, own.result())
        yield from lasts

    return survey_fleets(batches(), settings)


def _last_pings(*pieces: Parcel[Pings]) -> Parcel[Pings]:
    pings = sorting.joined(*pieces)
    rows = sorted(rows[-1] for _, rows in rows_by_fleet(pings.attribute(FLEET)))
    return Parcel([pings[np.array(rows, np.int64)]])
