"""The files that a new fleet learns from, kept so that one fleet's pings can be read alone."""

import tempfile
import threading
import weakref
from collections import defaultdict
from collections.abc import Iterator

from stream_engine.core.fleets import split_by_fleet
from stream_engine.core.pings import Pings
from stream_engine.feeds.files import FileFeed
from stream_engine.kafka.storage.frames import Frame, pack_frame, unpack_frame


class History:
    def __init__(self, feed: FileFeed) -> None:
        self._feed, self._turn = feed, threading.Lock()
        self._spill = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._spill.close)
        self._pieces: dict[str, list[tuple[int, list[int]]]] = defaultdict(list)
        """By fleet: where each of its batches begins in the file, and its chunks' sizes."""

    def sort_by_fleet(self) -> None:
        """Once, before `batches` is asked for a named fleet."""
        for pings in self._feed.batches():
            for fleet, own in split_by_fleet(pings):
                chunks = list(pack_frame(Frame({}, own.save())))
                self._pieces[fleet].append((self._spill.tell(), list(map(len, chunks))))
                self._spill.writelines(chunks)

    def batches(self, fleet: str) -> Iterator[Pings]:
        """In time order. Several lanes may read at once."""
        if not fleet:
            yield from self._feed.batches()
        for position, sizes in self._pieces.get(fleet, ()):
            with self._turn:
                self._spill.seek(position)
                chunks = list(map(self._spill.read, sizes))
            yield Pings.restore(unpack_frame(chunks).arrays)
