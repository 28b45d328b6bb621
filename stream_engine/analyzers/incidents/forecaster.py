"""How likely each young crowd is to become a gathering, and when."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_engine.analyzers.gatherings.crowds import ChainHead
from stream_engine.analyzers.gatherings.settings import CrowdSettings
from stream_engine.analyzers.incidents.cells import Footprints
from stream_engine.analyzers.incidents.features import FeatureMaker, YoungCrowds
from stream_engine.analyzers.incidents.forecast_model import shipped_network
from stream_engine.analyzers.incidents.groups import NO_SETS, ObjectSets
from stream_engine.analyzers.incidents.presence import Presence
from stream_engine.analyzers.incidents.settings import IncidentSettings
from stream_engine.analyzers.incidents.track_record import TrackRecord
from stream_engine.analyzers.prediction.values import PredictedPaths
from stream_engine.core.arrays import Bools, Floats, Ints
from stream_engine.core.clusters import ClusteredTick
from stream_engine.core.doubts import Doubt
from stream_engine.core.settings import Settings

_YOUNGEST = 0.3
"""Of `min_ticks`. Nearly every younger chain breaks."""
_AMPLE_LEAD = 0.4
"""Of `min_ticks`. With more time than this in hand, waiting for more evidence costs little."""


class Candidate(NamedTuple):
    """A young crowd that is likely enough to keep a forecast alive. The best sorts last."""

    is_due: bool
    """Likely enough to make a forecast."""
    probability: float
    start_s: int
    expected_s: int


def is_due(probability: Floats, ticks_to_go: Ints, threshold: float, min_ticks: int) -> Bools:
    """A very early forecast needs a probability halfway from the threshold to 1."""
    is_early = ticks_to_go > _AMPLE_LEAD * min_ticks
    return np.asarray(probability >= np.where(is_early, (1 + threshold) / 2, threshold))


class ScoredCrowds(NamedTuple):
    """The crowds of one tick that are old enough to judge, and have held no gathering yet."""

    crowds: YoungCrowds
    presence: Presence
    features: Floats
    """Those from predicted paths come last, if there are any."""
    ticks_to_go: Ints
    probability: Floats
    is_due: Bools
    has_pinged: Bools
    """Whether any member has since the last tick. In an outage, every crowd seems to last."""
    is_real: Bools
    """Whether it is large enough without its misplaced and doubled members."""

    def sets(self, chosen: Bools, cell_m: float) -> ObjectSets:
        """Those who have been here as long as their crowd are taken to stay."""
        is_real = self.presence.is_real[self.crowds.rows]
        rows = self.crowds.rows[chosen[self.crowds.crowd] & is_real]
        size = np.bincount(self.crowds.crowd[is_real], minlength=len(chosen))[chosen]
        owner = np.repeat(np.arange(len(size)), size)
        ages = self.crowds.ages()[chosen]
        ticks_here, xyz = self.presence.ticks_here, self.presence.xyz[rows]
        is_staying = ticks_here[rows] >= np.minimum(ages, ticks_here.max())[owner]
        staying = np.bincount(owner[is_staying], minlength=len(size))
        footprints = Footprints.around(xyz, owner, cell_m)
        return ObjectSets(self.presence.key[rows], xyz, is_staying, size, staying, footprints)


class Forecaster:
    def __init__(self, settings: Settings) -> None:
        self._interval_s = settings.snapshot.interval_s
        self._min_ticks = settings[CrowdSettings].min_ticks
        self._min_age = math.ceil(_YOUNGEST * self._min_ticks)
        self._min_size = settings[CrowdSettings].min_size
        self._threshold = settings[IncidentSettings].forecast_probability
        self._features = FeatureMaker(settings)
        self.record = TrackRecord(2 * settings.cluster.radius_m, self._min_ticks)

    def advance(
        self,
        clustered: ClusteredTick,
        heads: Sequence[ChainHead],
        presence: Presence,
        is_counted: Bools,
        paths: PredictedPaths | None,
    ) -> ScoredCrowds | None:
        record = self.record.advance(heads)
        is_young = [
            head.chains[0].length >= self._min_age and not any(chain.spans for chain in head.chains)
            for head in heads
        ]
        young = [head for head, chosen in zip(heads, is_young, strict=True) if chosen]
        if not young:
            return None
        members = [head.node.members for head in young]
        rows = np.searchsorted(presence.key, np.concatenate(members))
        sizes = [len(keys) for keys in members]
        crowd = np.repeat(np.arange(len(young)), sizes)
        crowds = YoungCrowds(young, rows, np.cumsum([0, *sizes]), crowd)
        own, from_paths, ticks_to_go = self._features.describe(
            crowds, clustered, presence, is_counted, paths
        )
        own = np.hstack((own, record[is_young]))
        features = own if from_paths is None else np.hstack((own, from_paths))
        probability = shipped_network(with_paths=from_paths is not None).probability(features)
        due = is_due(probability, ticks_to_go, self._threshold, self._min_ticks)
        is_fresh = clustered.tick.snapshot.age_s[presence.row[rows]] < self._interval_s
        has_pinged = np.bincount(crowd, is_fresh & (presence.doubt[rows] == Doubt.NONE)) > 0
        is_real = np.bincount(crowd, presence.is_real[rows]) >= self._min_size
        return ScoredCrowds(
            crowds, presence, features, ticks_to_go, probability, due, has_pinged, is_real
        )

    def candidates(
        self, time_s: int, scored: ScoredCrowds | None, cell_m: float
    ) -> tuple[list[Candidate], ObjectSets]:
        """A forecast is kept at half the probability that it is made at."""
        if not scored:
            return [], NO_SETS
        if not (likely := scored.is_real & (scored.probability >= self._threshold / 2)).any():
            return [], NO_SETS
        candidates = [
            Candidate(
                bool(scored.is_due[index] and scored.has_pinged[index]),
                float(scored.probability[index]),
                scored.crowds.heads[index].chains[0].start * self._interval_s,
                time_s + int(scored.ticks_to_go[index]) * self._interval_s,
            )
            for index in np.flatnonzero(likely).tolist()
        ]
        return candidates, scored.sets(likely, cell_m)
