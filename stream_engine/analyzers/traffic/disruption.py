"""A disruption, as the analyzer reports it. It holds no object ids."""

from dataclasses import dataclass

import numpy as np

from stream_engine.analyzers.traffic.signals import Facts, Kind
from stream_engine.core.arrays import Floats
from stream_engine.core.geo.sphere import mean_direction


@dataclass(frozen=True)
class Disruption:
    id: str
    kind: Kind
    kinds: tuple[Kind, ...]
    """All that it has shown, with `kind` first."""
    start_s: int
    """When its evidence began, which is before it was opened."""
    last_seen_s: int
    """The last tick with evidence. It stays open for a while after that, in case more comes."""
    peak_xyz: Floats
    """Where the evidence of its `kind` was strongest, as a unit vector."""
    xyz: Floats
    """The centres of the cells that show its `kind`, one row each."""
    score: float
    """The highest so far. It opens at 1, whatever its kind."""
    facts: Facts
    merged_from: tuple[str, ...]
    standing: tuple[int, ...] = ()
    """The keys of the objects that are seen to stall in it at this tick."""

    @property
    def center_xyz(self) -> Floats:
        return np.array(mean_direction(self.xyz))

    @property
    def seen(self) -> int:
        """Objects that passed, or in a slowdown were slow, or in a stall stand."""
        return round(self.facts.seen)

    @property
    def expected(self) -> int:
        return round(self.facts.expected)

    @property
    def summary(self) -> str:
        seen, among, window = self.seen, round(self.facts.among), _duration(self.facts.window_s)
        objects = f"{seen} objects" if seen > 1 else "1 object" if seen else "No object"
        usual = f"about {self.expected}" if self.expected else "none"
        stood = f"{seen} objects have stood for up to" if seen > 1 else "An object has stood for"
        sentence = {
            "closure": f"{objects} passed in {window}, against {usual} usually",
            "surge": f"{objects} came in {window}, against {usual} on a busy day",
            "slowdown": f"{seen} of {among} objects passed at under half the usual speed in "
            f"{window}, against {usual} usually",
            "stall": f"{stood} {window} where about {among} have passed and hardly any has stood",
        }[self.kind]
        others = " and ".join(f"a {kind}" for kind in self.kinds[1:])
        return f"{sentence}, with {others} nearby." if others else f"{sentence}."


class Disruptions(list[Disruption]):
    """Those that are open, the oldest first. One that is no longer listed has ended, or is in
    another's `merged_from`."""


def _duration(seconds: float) -> str:
    minutes = max(round(seconds / 60), 1)
    if minutes >= 120:
        return f"{round(minutes / 60)} hours"
    return f"{minutes} minute{'s' * (minutes != 1)}"
