"""The versions of what the decoders and the ticks unit store, and of every unit's cursor."""

from typing import Any

import numpy as np

from stream_engine.core.times import NO_TIME
from stream_engine.core.versions import StoredFormat
from stream_engine.kafka.storage.frames import Frame


def _with_no_votes(progress: list[Any]) -> list[Any]:
    return [*progress, False, 0, [], []]


def _add_votes_to_cursor(frame: Frame) -> Frame:
    unit = dict(frame.header["unit"])
    if "progress" in unit:
        unit |= {"progress": _with_no_votes(unit["progress"]), "mark": None}
    if "partitions" in unit:
        unit["partitions"] = list(map(_with_no_votes, unit["partitions"]))
    return Frame(frame.header | {"unit": unit}, {})


def _add_votes_and_arrivals(frame: Frame) -> Frame:
    header = frame.header | {"progress": _with_no_votes(frame.header["progress"])}
    return Frame(header, frame.arrays | {"arrival_us": np.full(len(frame.arrays["early"]), -1)})


def _add_lateness(frame: Frame) -> Frame:
    lateness = {
        "lateness/delays": np.zeros(1024 * 6, np.int64),
        "lateness/status": np.array([NO_TIME, 30_000_000, NO_TIME, NO_TIME]),
    }
    return Frame(frame.header, frame.arrays | lateness)


def _add_fleets_to_cursor(frame: Frame) -> Frame:
    """The one fleet's cursor is `unwritten` until the next commit gives it a record of its own."""
    unit = dict(frame.header["unit"])
    spans = [[offset, offset] for offset, _ in unit.get("places", ())]
    if "progress" in unit:  # A decoder.
        own = {"progress": unit.pop("progress"), "age_s": 0}
    elif "partitions" in unit:  # The ticks unit.
        own, unit = unit, {"spans": spans}
    else:  # A stage, whose checkpoint says from where it replays.
        own, unit = unit | {"since": [[0, 0]] * len(spans)}, {"spans": spans}
    fixed = frame.header["fixed"] | {"input.fleet": "unset", "kafka.lanes": 1}
    added = {"unit": unit, "fleets": [0, 0], "unwritten": {"": own}, "fixed": fixed}
    return Frame(frame.header | added, {})


def _add_newest_timestamp(frame: Frame) -> Frame:
    return Frame(frame.header | {"newest_s": 0}, frame.arrays)


def _allow_no_delays(frame: Frame) -> Frame:
    """From version 3, the table of delays is empty until some ping lags."""
    return frame


CURSOR = StoredFormat("a unit's cursor", (_add_votes_to_cursor, _add_fleets_to_cursor))
FLEET_CURSOR = StoredFormat[Frame]("a fleet's cursor")
BLOCK = StoredFormat("a block of pings", (_add_votes_and_arrivals, _add_newest_timestamp))
DECODER_CHECKPOINT = StoredFormat("a decoder's checkpoint", (_add_lateness, _allow_no_delays))
TICKS_CHECKPOINT = StoredFormat[Frame]("the checkpoint of the ticks unit")
