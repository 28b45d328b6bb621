"""The frames of the tick log and of the summaries. Everything downstream is a function of them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from enum import StrEnum
from itertools import pairwise, takewhile

import numpy as np

from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.core.tick import Snapshot, Tick
from stream_engine.core.times import US_PER_S
from stream_engine.core.versions import StoredFormat
from stream_engine.engine.tick_builder import TickBuilder
from stream_engine.kafka.storage.frames import Frame, stamp_frame


def _add_doubts(frame: Frame) -> Frame:
    none = {f"doubts/{name}": np.empty(0, np.uint64) for name in ("key", "old_key", "new_key")}
    return Frame(frame.header, frame.arrays | none | {"doubts/doubt": np.empty(0, np.uint8)})


def _add_drawn_zones(frame: Frame) -> Frame:
    return Frame(frame.header, frame.arrays | {"drawn_zones": np.empty(0, np.uint8)})


TICK_FORMAT = StoredFormat("a tick", (_add_doubts, _add_drawn_zones))
SUMMARY_FORMAT = StoredFormat[Frame]("a shard's summary")


class Phase(StrEnum):
    HISTORY = "history"
    """Learn from it, and publish nothing."""
    HISTORY_END = "history_end"
    """The same, and then close all that is open, so that none of it reaches the live events."""
    LIVE = "live"
    GONE = "gone"
    """The fleet has been silent for long: close all that is open, publish that, and forget it."""


def tick_frame(tick: Tick, phase: Phase, rejected: Mapping[str, int]) -> Frame:
    """`rejected` counts the pings since the last tick, by reason."""
    return stamp_frame(TICK_FORMAT, Frame({"phase": phase, "rejected": rejected}, tick.save()))


def read_tick(frame: Frame) -> tuple[Tick, Phase]:
    """From a frame of the present version."""
    return replace(Tick.restore(frame.arrays), rejected=frame.header["rejected"]), Phase(
        frame.header["phase"]
    )


def empty_tick(time_s: int) -> Tick:
    pings = Pings.concat([])
    return Tick(time_s, Snapshot(pings.key, pings.id, np.empty((0, 3)), np.empty(0)), pings)


def history_ticks(batches: Iterable[Pings], settings: Settings, before_us: int) -> Iterator[Tick]:
    """All but the last, whose place the empty `HISTORY_END` tick takes."""
    ticks = TickBuilder(settings).ticks_of(batches)
    earlier = takewhile(lambda tick: tick.time_s * US_PER_S < before_us, ticks)
    return (tick for tick, _ in pairwise(earlier))
