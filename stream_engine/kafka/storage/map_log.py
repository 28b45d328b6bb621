"""The map's topic, from which any worker can serve any fleet's live map.

Each lane writes to its own partition: the last view of each of its fleets, in chunks, and
every few seconds the pulses of them all.
"""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np
import orjson

from stream_engine.analyzers.map_history.migrations import with_told
from stream_engine.analyzers.map_history.packing import pack, unpack
from stream_engine.core.state import nest
from stream_engine.core.versions import StoredFormat
from stream_engine.kafka.client.batches import Batch, Destination
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.frames import (
    Frame,
    pack_frame,
    stamp_frame,
    unpack_frame,
    upgrade_frame,
)
from stream_engine.web.arrivals import NO_ARRIVALS
from stream_engine.web.live import View
from stream_engine.web.status import Pulse

PULSES_KEY = b"pulses"
_PULSES_PER_RECORD = 2000


def _add_arrivals(frame: Frame) -> Frame:
    return Frame(frame.header, frame.arrays | nest("arrivals", NO_ARRIVALS._asdict()))


def _add_time(frame: Frame) -> Frame:
    ((time_s, _),) = orjson.loads(frame.arrays["document"].tobytes())["frames"]
    return Frame(frame.header, frame.arrays | {"time_s": np.array(time_s)})


def _add_what_was_told(frame: Frame) -> Frame:
    document = orjson.loads(frame.arrays["document"].tobytes())
    document["histories"] = pack([with_told(each) for each in unpack(document["histories"])])
    document["feed"]["last"] = int(frame.arrays["time_s"])
    document |= {"version": 2, "total_withdrawn": 0, "left_out": 0, "outages": [], "land": []}
    document["memory_s"] = 180 * document["interval_s"]
    content = np.frombuffer(orjson.dumps(document), np.uint8)
    return Frame(frame.header, frame.arrays | {"document": content})


VIEW_FORMAT = StoredFormat[Frame](
    "the map's last view", (_add_arrivals, _add_time, _add_what_was_told)
)
PULSES_FORMAT = StoredFormat[object]("the fleets' pulses")


def view_key(fleet: str, chunk: int = 0) -> bytes:
    return (f"{chunk}/{fleet}" if fleet else str(chunk)).encode()


def view_batches(layout: Layout, views: Mapping[str, View | None], lane: int) -> Iterator[Batch]:
    """`views` is by fleet, with None for one that has gone."""
    return Destination(layout.map, [lane]).batches(
        (view_key(fleet, number), chunk)
        for fleet, view in views.items()
        for number, chunk in enumerate(_chunks_of(view) if view else [None])
    )


def _chunks_of(view: View) -> Iterator[bytes]:
    return pack_frame(stamp_frame(VIEW_FORMAT, Frame({}, view.save())))


def read_view(chunks: Sequence[bytes]) -> View:
    return View.restore(upgrade_frame(VIEW_FORMAT, unpack_frame(chunks)).arrays)


def pulses_key(part: int) -> bytes:
    return b"%b/%d" % (PULSES_KEY, part)


def pulse_batches(layout: Layout, pulses: Mapping[str, Pulse], lane: int) -> Iterator[Batch]:
    fleets, starts = list(pulses.items()), range(0, max(len(pulses), 1), _PULSES_PER_RECORD)
    heading = {"version": PULSES_FORMAT.version, "parts": len(starts)}
    parts = (heading | {"fleets": dict(fleets[n : n + _PULSES_PER_RECORD])} for n in starts)
    compression = layout.settings[KafkaSettings].compression
    return Destination(layout.map, [lane], compression, transactional=False).batches(
        (pulses_key(number), msgspec.json.encode(part)) for number, part in enumerate(parts)
    )


def read_pulses(record: bytes) -> tuple[dict[str, Pulse], int]:
    """With the number of records that the lane's pulses take. A damaged one has no pulse."""
    try:
        fields = msgspec.json.decode(record)
        fleets = PULSES_FORMAT.upgrade(fields["fleets"], fields["version"])
        return msgspec.convert(fleets, dict[str, Pulse]), int(fields["parts"])
    except (ValueError, KeyError, TypeError):
        return {}, 1
