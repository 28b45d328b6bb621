"""The live map's views, which the detector writes to a topic so that any worker can serve them."""

import asyncio
import time
from collections.abc import Iterator

from stream_engine.core.errors import EngineError
from stream_engine.core.state import nest
from stream_engine.core.versions import StoredFormat
from stream_engine.kafka.client.batches import Batch, Destination
from stream_engine.kafka.client.cluster import Cluster
from stream_engine.kafka.client.reader import open_reader
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.frames import (
    DamagedFrameError,
    Frame,
    pack_frame,
    read_label,
    stamp_frame,
    unpack_frame,
    upgrade_frame,
)
from stream_engine.web.arrivals import NO_ARRIVALS
from stream_engine.web.live import View

FRESH_S = 0.5


def _add_arrivals(frame: Frame) -> Frame:
    return Frame(frame.header, frame.arrays | nest("arrivals", NO_ARRIVALS._asdict()))


VIEW_FORMAT = StoredFormat[Frame]("the map's last view", (_add_arrivals,))


def view_batches(layout: Layout, view: View) -> Iterator[Batch]:
    chunks = enumerate(pack_frame(stamp_frame(VIEW_FORMAT, Frame({}, view.save()))))
    return Destination(layout.map, [0]).batches((b"%d" % n, chunk) for n, chunk in chunks)


class MapSource:
    """Reads the topic only while someone is looking."""

    def __init__(self, layout: Layout) -> None:
        self.cluster: Cluster | None = None
        """Set once the topics exist."""
        self._layout = layout
        self._lock = asyncio.Lock()
        self._view: View | None = None
        self._end = 0
        self._checked_s = -float("inf")

    async def latest(self) -> View | None:
        async with self._lock:
            if self.cluster and time.monotonic() - self._checked_s > FRESH_S:
                kept = await self.cluster.offset_range(self._layout.map, 0)
                if kept.stop != self._end:
                    self._view, self._end = await self._read(kept), kept.stop
                self._checked_s = time.monotonic()
            return self._view

    async def _read(self, kept: range) -> View | None:
        kafka, topic = self._layout.settings[KafkaSettings], self._layout.map
        async with open_reader(kafka, topic, 0, kept.stop, max_wait_ms=20) as reader:
            if not (first := await reader.find_last(b"0", kept)):
                return None
            try:
                end = min(first.offset + read_label(first.value).chunks, kept.stop)
                reader.seek(first.offset)
                chunks = [record.value async for record in reader.read_until(end)]
                return View.restore(upgrade_frame(VIEW_FORMAT, unpack_frame(chunks)).arrays)
            except DamagedFrameError as error:
                raise EngineError(f"The last view in {topic} is damaged: {error}.") from None
