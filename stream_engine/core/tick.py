"""A tick: all that the analyzers are told. Everything they do is a function of the ticks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from stream_engine.core.arrays import Floats
from stream_engine.core.columns import Columns
from stream_engine.core.doubts import NO_DOUBTS, Doubt, Doubts
from stream_engine.core.pings import Pings
from stream_engine.core.state import State, nest, section


@dataclass(frozen=True)
class Snapshot(Columns):
    """Where every present object is at one tick, in key order."""

    xyz: Floats
    """Unit vectors, one row each. Most are held at an old ping: never learn motion from them."""
    age_s: Floats
    """The time since the object's last ping at or before the tick, which gave the attributes."""


@dataclass(frozen=True)
class Tick:
    """Ticks come one interval apart, except that an empty one may be followed by a gap."""

    time_s: int
    snapshot: Snapshot
    pings: Pings
    """Those accepted since the last tick, up to `lookahead_s` past this one, by key and time."""
    rejected: Mapping[str, int] = field(default_factory=dict)
    """How many were rejected since the last tick, by reason."""
    doubts: Doubts = NO_DOUBTS
    drawn_zones: bytes = b""
    """All that were drawn on the map and are in force, as a JSON list of GeoJSON features."""

    def trusted(self) -> "Tick":
        """Without the doubted objects, as if they were silent."""
        if not len(self.doubts.key):
            return self
        snapshot = self.snapshot[self.doubts.of(self.snapshot.key) == Doubt.NONE]
        pings = self.pings[self.doubts.of(self.pings.key) == Doubt.NONE]
        return replace(self, snapshot=snapshot, pings=pings)

    def save(self) -> State:
        return {
            "time_s": np.array(self.time_s),
            **nest("snapshot", self.snapshot.save()),
            **nest("pings", self.pings.save()),
            **nest("doubts", self.doubts._asdict()),
            "drawn_zones": np.frombuffer(self.drawn_zones, np.uint8),
        }

    @staticmethod
    def restore(state: State) -> "Tick":
        return Tick(
            int(state["time_s"]),
            Snapshot.restore(section(state, "snapshot")),
            Pings.restore(section(state, "pings")),
            doubts=Doubts(**section(state, "doubts")),
            drawn_zones=state["drawn_zones"].tobytes(),
        )
