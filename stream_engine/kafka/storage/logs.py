"""A log: one partition of an internal topic, to which one unit writes the frames of many fleets.

A record's key is its fleet. Offsets cannot show that nothing is missing, since transaction markers
take some. The frames' numbers do.

A reader keeps a queue for each fleet, so that none waits behind another's backlog. A fleet whose
queue is full is *parked*: its frames stay on the broker, and a second connection goes back for them
when they are wanted. The fleet "" is never parked. Its full queue stops the reading instead.
"""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from stream_engine.kafka.client.batches import Batch, Destination
from stream_engine.kafka.client.reader import Reader, open_reader
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.frames import DamagedFrameError, Frame, pack_frame, read_label
from stream_engine.kafka.units.context import COMMIT_WORK_S, POLL_S, UnitContext

QUEUED_BYTES = 16 << 20
"""Of one log. Past it, a fleet gets only its even share, so the queues hold twice this at most."""
UNNAMED_QUEUED_BYTES = 1 << 20
_ENTRY_BYTES = 300
"""What Python needs for an entry beside its chunks."""
_REMEDY = "go on from the next frame that is whole"


class LogPosition(NamedTuple):
    """Where a fleet's next frame is expected."""

    offset: int = 0
    sequence: int = 0


class Span(NamedTuple):
    """The part of a log that a unit has seen, and still needs."""

    start: int = 0
    end: int = 0

    def including(self, offsets: Iterable[int]) -> "Span":
        return Span(min([self.start, *offsets]), self.end)


class Entry(NamedTuple):
    fleet: str
    sequence: int
    chunks: list[bytes]
    offset: int
    end: int

    @property
    def size_bytes(self) -> int:
        return _ENTRY_BYTES + sum(map(len, self.chunks))

    @property
    def following(self) -> LogPosition:
        return LogPosition(self.end, self.sequence + 1)


Router = Callable[[int, Entry], str | None]
"""Given a log's number and an entry that is read for the first time: its queue, or None to skip."""


def log_batches(
    topic: str, partition: int, frames: Iterable[tuple[str, int, Frame]]
) -> Iterator[Batch]:
    """Each frame comes with its fleet and its number."""
    return Destination(topic, [partition]).batches(
        (fleet.encode(), chunk)
        for fleet, sequence, frame in frames
        for chunk in pack_frame(frame, sequence)
    )


@dataclass
class _Queue:
    entries: deque[Entry] = field(default_factory=deque)
    size_bytes: int = 0
    parked: Span | None = None
    """Where its further entries are."""
    parked_chunks: int = 0


class Log:
    """`peek` and `take` may be called from another thread, but never while it reads."""

    def __init__(
        self,
        context: UnitContext,
        place: tuple[str, int],
        reader: Reader,
        route: Callable[[Entry], str | None],
        kept_from: int,
    ) -> None:
        self.end = reader.position
        """After the last whole entry read."""
        self.kept_from = kept_from
        """The first offset that the broker had when the log was opened."""
        self.read_s: dict[str, float] = {}
        """When each fleet's last entry was read, while it has any left."""
        self.arrived: list[str] = []
        """The fleets whose queues were empty, and have got an entry."""
        self._context, self._place, self._reader, self._route = context, place, reader, route
        self._queues: dict[str, _Queue] = {}
        self._size_bytes = 0
        self._chunks: list[bytes] = []
        self._starved: set[str] = set()
        self._rereader: Reader | None = None
        self._rereads = 0
        self._marks = deque([self.end] * 2, maxlen=2)
        self._exits = contextlib.AsyncExitStack()

    @property
    def fleets(self) -> list[str]:
        """Those that have entries left."""
        return list(self._queues)

    @property
    def span(self) -> Span:
        return Span(self.end, self.end).including(map(self.first, self._queues))

    @property
    def lag(self) -> int:
        return (self._reader.lag or 0) + sum(map(self.backlog, self._queues))

    @property
    def is_full(self) -> bool:
        return "" in self._queues and self._queues[""].size_bytes >= UNNAMED_QUEUED_BYTES

    @property
    def is_behind(self) -> bool:
        return bool(self._reader.lag) and not self.is_full

    def backlog(self, fleet: str) -> int:
        """About how many of the fleet's records are left."""
        queue = self._queues.get(fleet)
        return len(queue.entries) + max(queue.parked_chunks, 0) if queue else 0

    def first(self, fleet: str) -> int:
        """None of the fleet's entries that are left, or are yet to come, lies before it."""
        if queue := self._queues.get(fleet):
            return queue.entries[0].offset if queue.entries else (queue.parked or Span()).start
        return self.end

    def mark(self) -> None:
        self._marks.append(self.end)

    def is_overdue(self, fleet: str) -> bool:
        """Whether it has an entry left from before the last two marks, or before the opening."""
        return self.first(fleet) < self._marks[0]

    def park(self, fleet: str, offset: int) -> None:
        """Before the first read: the fleet has entries from here on, which the reader skips."""
        if offset < self.end:
            self._queues[fleet] = _Queue(parked=Span(offset, self.end))
            self.read_s[fleet] = time.monotonic()

    def has(self, fleet: str) -> bool:
        """Whether it has entries left, even if `peek` has none at hand."""
        return fleet in self._queues

    def peek(self, fleet: str) -> Entry | None:
        if (queue := self._queues.get(fleet)) and not queue.entries:
            self._starved.add(fleet)
        return queue.entries[0] if queue and queue.entries else None

    def take(self, fleet: str) -> Entry:
        """The entry that `peek` found."""
        queue = self._queues[fleet]
        entry = queue.entries.popleft()
        queue.size_bytes -= entry.size_bytes
        self._size_bytes -= entry.size_bytes
        if not (queue.entries or queue.parked):
            del self._queues[fleet], self.read_s[fleet]
        return entry

    def expect(self, entry: Entry, sequence: int) -> None:
        if entry.sequence != sequence:
            describe = _lost if entry.sequence > sequence else _repeated
            found = f"frame {entry.sequence} came in place of {sequence}"
            self._context.accept_loss(describe(self._place[0], found), _REMEDY)

    async def fetch(self) -> list[Any]:
        """It changes nothing until its records are given to `add`."""
        return await self._reader.read(POLL_S)

    def add(self, records: Iterable[Any]) -> None:
        now_s = time.monotonic()
        for entry in self._entries_of(records, self._chunks):
            self.end = entry.end
            if (fleet := self._route(entry)) is None:
                continue
            if (queue := self._queues.get(fleet)) is None:
                queue = self._queues[fleet] = _Queue()
            self.read_s[fleet] = now_s
            if queue.parked or not self._append(fleet, entry):
                queue.parked = Span(queue.parked.start if queue.parked else entry.offset, entry.end)
                queue.parked_chunks += len(entry.chunks)

    async def reread(self) -> bool:
        """One fetch for the parked fleets, if `peek` has missed any. It takes turns between the
        fleet that is furthest behind, which gathers the others as it goes, and the one that is
        least behind, which need not wait for that."""
        parked = {fleet: queue.parked for fleet, queue in self._queues.items() if queue.parked}
        self._starved = {f for f in self._starved & parked.keys() if not self._queues[f].entries}
        if not parked and self._rereader:
            self._rereader = None
            await self._exits.aclose()
        if not self._starved:
            return False
        self._rereads += 1
        start = (min if self._rereads % 2 else max)(parked[fleet].start for fleet in self._starved)
        entries = await self._entries_from(start)
        served = {fleet: span for fleet, span in parked.items() if span.start >= start}
        for entry in entries:
            if (span := served.get(entry.fleet)) and span.start <= entry.offset < span.end:
                if self._append(entry.fleet, entry):
                    self._queues[entry.fleet].parked_chunks -= len(entry.chunks)
                else:
                    self._queues[entry.fleet].parked = Span(entry.offset, span.end)
                    del served[entry.fleet]
        reached = entries[-1].end if entries else self.end
        for fleet, span in served.items():
            queue = self._queues[fleet]
            queue.parked = Span(max(span.start, reached), span.end) if reached < span.end else None
            if not (queue.entries or queue.parked):
                del self._queues[fleet], self.read_s[fleet]
        return True

    async def aclose(self) -> None:
        await self._exits.aclose()

    async def _entries_from(self, offset: int) -> list[Entry]:
        if self._rereader is None:
            kafka = self._context.settings[KafkaSettings]
            opening = open_reader(kafka, *self._place, offset, max_wait_ms=20, check_crcs=False)
            self._rereader = await self._exits.enter_async_context(opening)
        reader, entries, chunks = self._rereader, list[Entry](), list[bytes]()
        if reader.position != offset:
            reader.seek(offset)
        while not entries and reader.position < self.end:
            entries += self._entries_of(await reader.read(POLL_S), chunks)
        return entries

    def _append(self, fleet: str, entry: Entry) -> bool:
        """False if there is no room."""
        queue = self._queues[fleet]
        has_its_share = queue.size_bytes * len(self._queues) >= QUEUED_BYTES
        if fleet and has_its_share and self._size_bytes >= QUEUED_BYTES:
            return False
        if not queue.entries:
            self.arrived.append(fleet)
        queue.entries.append(entry)
        queue.size_bytes += entry.size_bytes
        self._size_bytes += entry.size_bytes
        return True

    def _entries_of(self, records: Iterable[Any], chunks: list[bytes]) -> Iterator[Entry]:
        """`chunks` holds those of a frame that has begun."""
        for record in records:
            try:
                label = read_label(record.value)
            except DamagedFrameError as error:
                cause = f"{self._place[0]} is damaged at offset {record.offset}: {error}"
                self._context.accept_loss(cause, _REMEDY)
                continue
            if label.number == 0:
                chunks.clear()
            chunks.append(record.value)
            if len(chunks) == label.number + 1 == label.chunks:
                fleet, end = (record.key or b"").decode(), record.offset + 1
                yield Entry(fleet, label.sequence, chunks.copy(), end - len(chunks), end)
                chunks.clear()


class Inputs:
    """The logs that a unit reads."""

    def __init__(self, context: UnitContext, route: Router) -> None:
        self.logs: list[Log] = []
        self._context, self._route = context, route
        self._fetches: dict[Log, asyncio.Task[list[Any]]] = {}
        self._exits = contextlib.AsyncExitStack()

    async def open(self, topic: str, partition: int, needed: Span) -> bool:
        """False if the log has begun anew, so that earlier offsets mean nothing."""
        context, number = self._context, len(self.logs)
        kept = await context.cluster.offset_range(topic, partition, reached=needed.end)
        is_same = needed.end <= kept.stop
        if not is_same or needed.start < min(needed.end, kept.start):
            missing = needed.start if is_same else needed.end
            found = f"partition {partition} holds {kept.start} to {kept.stop}, not {missing}"
            context.accept_loss(_lost(topic, found), _REMEDY)
        start = max(needed.start, kept.start) if is_same else kept.start
        # Each chunk has a checksum of its own.
        reader = await self._exits.enter_async_context(
            open_reader(context.settings[KafkaSettings], topic, partition, start, check_crcs=False)
        )
        log = Log(context, (topic, partition), reader, partial(self._route, number), kept.start)
        self.logs.append(await self._exits.enter_async_context(contextlib.aclosing(log)))
        return is_same

    async def read(self, *, waits: bool) -> list[str]:
        """Takes in what has come, and gives the fleets that have something new at hand. If it
        `waits`, that may take `POLL_S`."""
        deadline_s = time.monotonic() + COMMIT_WORK_S
        for log in self.logs:
            while await log.reread():
                waits = False
                if time.monotonic() > deadline_s:
                    break
        await self._receive(self.logs, POLL_S if waits else 0)
        # A fleet's next entry may lie beyond a flood of another's.
        while behind := [log for log in self.logs if log.is_behind]:
            await self._receive(behind, POLL_S)
            if time.monotonic() > deadline_s:
                break
        arrived = [fleet for log in self.logs for fleet in log.arrived]
        for log in self.logs:
            log.arrived.clear()
        return arrived

    async def aclose(self) -> None:
        for fetch in self._fetches.values():
            fetch.cancel()
        await asyncio.gather(*self._fetches.values(), return_exceptions=True)
        await self._exits.aclose()

    async def _receive(self, logs: list[Log], wait_s: float) -> None:
        for log in logs:
            if log not in self._fetches and not log.is_full:
                self._fetches[log] = asyncio.create_task(log.fetch())
        if awaited := [self._fetches[log] for log in logs if log in self._fetches]:
            await asyncio.wait(awaited, timeout=wait_s, return_when=asyncio.FIRST_COMPLETED)
        else:
            await asyncio.sleep(wait_s)
        for log in [log for log, fetch in self._fetches.items() if fetch.done()]:
            log.add(self._fetches.pop(log).result())


def _lost(topic: str, evidence: str) -> str:
    return f"{topic} has lost records, most likely to retention ({evidence})"


def _repeated(topic: str, evidence: str) -> str:
    cause = "most likely because Kafka completed only part of a transaction"
    return f"{topic} repeats records, {cause} ({evidence})"
