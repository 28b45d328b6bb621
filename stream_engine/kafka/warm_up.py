"""Compiles the kernels before the worker joins its group, so that a takeover never waits for it."""

from dataclasses import replace

import numpy as np

from stream_engine.analyzers.map_history.analyzer import MapHistory
from stream_engine.core.analyzer import Selection
from stream_engine.core.packed_texts import PackedTexts
from stream_engine.core.pings import Pings
from stream_engine.core.settings import Settings
from stream_engine.engine.pipeline import Engine
from stream_engine.engine.warm_up import made_up_pings
from stream_engine.kafka.watermarks.clock import PartitionClock


def warm_up(settings: Settings) -> None:
    pings = made_up_pings(settings)
    np.asarray(PackedTexts.of(pings.id))  # Ids of uneven length are packed.
    conflict = replace(pings[-1:], lon=pings.lon[-1:] + 1)
    pings = Pings.concat([pings, conflict])
    PartitionClock(settings).judge(pings, pings.time_us)
    for step in Engine(settings, Selection(values=(MapHistory,))).run([pings]):
        for event in step.events:
            event.to_json(settings.name)
