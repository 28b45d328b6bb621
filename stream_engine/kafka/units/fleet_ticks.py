"""One fleet in a ticks unit: its merger, and what it has taken from each partition's blocks.

The order in which blocks meet is not repeatable, so no output is ever made twice: a commit that has
a fleet's ticks or rejects also has its whole state, which is a few times the size of a tick.
Blocks that it took after that are read again by a successor.

A fleet that one partition holds back leaves the others' blocks untaken, perhaps for days. It then
keeps their place itself, so that a successor neither reads the whole lane from there before it
serves the other fleets, nor stops when retention has taken them.
"""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from stream_engine.core.fleets import settings_for
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings import Settings
from stream_engine.core.tick import Tick
from stream_engine.core.times import US_PER_S, iso_time
from stream_engine.kafka.history import History
from stream_engine.kafka.storage.blocks import read_block
from stream_engine.kafka.storage.checkpoints import Cursor
from stream_engine.kafka.storage.formats import TICKS_CHECKPOINT
from stream_engine.kafka.storage.frames import Frame, stamp_frame, upgrade_frame
from stream_engine.kafka.storage.logs import Log, LogPosition
from stream_engine.kafka.storage.tick_log import Phase, empty_tick, history_ticks
from stream_engine.kafka.watermarks.input_age import InputAge
from stream_engine.kafka.watermarks.input_ends import InputEnds
from stream_engine.kafka.watermarks.merger import Merger, Progress

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Lane:
    """What its fleets share."""

    settings: Settings
    logs: Sequence[Log]
    ends: InputEnds
    age: InputAge
    history: History | None


@dataclass
class Output:
    ticks: list[tuple[int, Tick, Phase, Counter[str]]] = field(default_factory=list)
    """Each with its number, and the rejects since the one before it."""
    rejects: list[tuple[int, Rejects]] = field(default_factory=list)
    """With the time that their events get."""
    tick_seconds: list[float] = field(default_factory=list)


class FleetTicks:
    def __init__(self, name: str, lane: Lane, cursor: Cursor) -> None:
        self.name, self._lane = name, lane
        partitions = list(map(Progress.restore, cursor.get("partitions", ())))
        self.merger = Merger(settings_for(lane.settings, name), partitions)
        self.places = [LogPosition(*place) for place in cursor.get("places", ())]
        self.last_tick_s: int | None = cursor.get("last_tick_s")
        self.is_live: bool = cursor.get("is_live", False)
        self._sequence: int = cursor.get("sequence", 0)
        self._woke_s: float = cursor.get("woke_s", 0)
        self._age_s: float = cursor.get("age_s", lane.age.seconds)
        self._rejected = Counter[str](cursor.get("rejected", {}))
        self.output = Output()
        self.must_save = bool(name) and not cursor.get("partitions")
        self.unsaved: dict[int, int] = {}
        """By partition, the offset of the first block taken since its state was saved."""
        self._overdue: dict[int, int] = dict(cursor.get("overdue", ()))
        """By partition, as saved: where its blocks begin that have long been waiting."""
        self.is_silent = self.is_warming_up = False
        self.objects = self.waiting = 0
        self.asked_s: float | None = None
        """It would close ticks, once the input is known to be read as it stood at this time."""
        self.moved_s = self.saved_s = self._read_s = time.monotonic()
        self._closing: Iterator[None] | None = None

    @property
    def is_waiting(self) -> bool:
        """Whether it may have work although no block has come for it."""
        return self.asked_s is not None or self.merger.trusts_idleness != self._trusts_idleness()

    @property
    def has_gone(self) -> bool:
        lane = self._lane
        is_quiet = self.is_silent and not any(each.has(self.name) for each in lane.logs)
        return bool(self.name) and is_quiet and lane.age.is_long_after(self._age_s)

    @property
    def has_fallen_behind(self) -> bool:
        """Since its state was saved."""
        return bool(self._find_overdue().keys() - self._overdue.keys())

    def needed_from(self, partition: int) -> int:
        """Where the lane's successor must start reading, for this fleet's sake."""
        blocks = self._lane.logs[partition]
        if partition in self._overdue:
            return blocks.end
        return self.unsaved.get(partition, blocks.first(self.name))

    def find_overdue_blocks(self, partition: int) -> None:
        """In a log that has just been opened."""
        if (offset := self._overdue.get(partition)) is None:
            return
        blocks = self._lane.logs[partition]
        blocks.park(self.name, max(offset, blocks.kept_from))
        if offset < blocks.kept_from:
            log.error(
                "The fleet %s has lost pings of input partition %d to retention, because its ticks "
                "were held back for so long. It goes on with those that are left.",
                self.name,
                partition,
            )

    def start_over(self, partition: int) -> None:
        """That log has begun anew."""
        self.places[partition] = self.places[partition]._replace(offset=0)
        self._overdue.pop(partition, None)

    def restore(self, checkpoint: Frame | None) -> None:
        if checkpoint:
            self.merger.restore(upgrade_frame(TICKS_CHECKPOINT, checkpoint).arrays)
        elif self.is_live:  # State was lost, and only an empty tick may come before a gap.
            self._append_empty(Phase.LIVE)
        self.waiting = self.merger.waiting

    def grow(self, partitions: int) -> None:
        """A decoder always reports on the fleet "". Any other is idle where it has not been seen,
        and gets `idle_s` to show up there."""
        if self.name and partitions > len(self.merger.reported):
            self._woke_s = time.time()
        self.merger.grow(partitions, idle=bool(self.name))
        self.places += [LogPosition()] * (partitions - len(self.places))

    def work(self, until_s: float) -> bool:
        """At least one step. False if it has to wait."""
        has_more = self._step()
        while has_more and time.monotonic() < until_s:
            has_more = self._step()
        self.waiting = self.merger.waiting
        return has_more

    def take(self, partitions: Sequence[int]) -> bool:
        """A block from each of those that has one at hand. False if none has."""
        found = [number for number in partitions if self._lane.logs[number].peek(self.name)]
        was_silent = self.merger.is_silent
        for number in found:
            self._take(number)
        if found and was_silent and not self.merger.is_silent:
            self._woke_s, self.moved_s = time.time(), time.monotonic()
        return bool(found)

    def collect_rejects(self) -> None:
        if len(rejects := self.merger.take_rejects()):
            self._rejected.update(rejects.counts_by_label())
            self.output.rejects.append((self.last_tick_s or 0, rejects.of_fleet(self.name)))
            self.must_save = True

    def end(self) -> None:
        """Tells the stages that the fleet has gone."""
        self._append_empty(Phase.GONE)

    def save(self) -> tuple[Cursor, Frame]:
        self.collect_rejects()
        self.unsaved, self.must_save, self.saved_s = {}, False, time.monotonic()
        self._overdue = self._find_overdue()
        cursor = {
            "partitions": [progress.save() for progress in self.merger.reported],
            "places": [list(place) for place in self.places],
            "overdue": list(map(list, self._overdue.items())),
            "sequence": self._sequence,
            "last_tick_s": self.last_tick_s,
            "is_live": self.is_live,
            "woke_s": self._woke_s,
            "age_s": self._age_s,
            "rejected": dict(self._rejected),
        }
        return cursor, stamp_frame(TICKS_CHECKPOINT, Frame({}, self.merger.save()))

    def _find_overdue(self) -> dict[int, int]:
        name, logs = self.name, enumerate(self._lane.logs)
        return {n: blocks.first(name) for n, blocks in logs if name and blocks.is_overdue(name)}

    def _step(self) -> bool:
        merger, lane = self.merger, self._lane
        if self._closing:
            if next(self._closing, self) is self:
                self._closing = self.asked_s = None
            return True
        if merger.trusts_idleness != (trusts := self._trusts_idleness()):
            merger.trusts_idleness = trusts
            self._read_s = time.monotonic() if trusts else self._read_s
        if not merger.can_close and merger.is_silent == self.is_silent:
            self.asked_s = None
            return self.take(merger.wanted())
        # A block that says "idle" may be old news, and the input may have new partitions.
        asked_s = self.asked_s = self.asked_s or self._read_s
        unconfirmed = [
            number
            for number, progress in enumerate(merger.partitions)
            if progress.idle
            and (lane.logs[number].has(self.name) or not lane.ends.is_read(number, asked_s))
        ]
        if unconfirmed or lane.ends.looked_s < asked_s:
            return self.take(unconfirmed)
        self._closing = self._close()
        return True

    def _trusts_idleness(self) -> bool:
        """A silent feed wakes one partition at a time. The others get `idle_s` to follow."""
        return abs(time.time() - self._woke_s) >= self._lane.settings.input.idle_s

    def _take(self, partition: int) -> None:
        lane, blocks = self._lane, self._lane.logs[partition]
        self._read_s = max(self._read_s, blocks.read_s[self.name])
        entry = blocks.take(self.name)
        if not entry.fleet:  # Every commit of a decoder has one, so these show any loss.
            blocks.expect(entry, self.places[partition].sequence)
        block, rejected, newest_s = read_block(entry.chunks)
        lane.age.note(newest_s, math.inf)
        self.unsaved.setdefault(partition, entry.offset)
        if entry.fleet == self.name:
            self.places[partition], self._age_s = entry.following, lane.age.seconds
            self.merger.add(partition, block)
            self._rejected.update(rejected)
        else:  # The lane had no room for that fleet.
            self.places[partition] = self.places[partition]._replace(offset=entry.end)
            rejects = block.pings.rejected(Reason.TOO_MANY_FLEETS).of_fleet(entry.fleet)
            self.output.rejects.append((int(newest_s), rejects))
            self.must_save = True

    def _close(self) -> Iterator[None]:
        """It can be saved at each pause."""
        merger = self.merger
        if merger.can_close:
            if not self.is_live:
                yield from self._warm_up()
                self._append_empty(Phase.HISTORY_END)
                self.is_live = True
            yield from self._append_all(merger.close(), Phase.LIVE)
        # A successor must know of a silence, to see the feed wake.
        self.must_save |= merger.is_silent and bool(self.unsaved)
        self.is_silent = merger.is_silent

    def _warm_up(self) -> Iterator[None]:
        """It waits until now so as to stop where the live feed starts."""
        if not (history := self._lane.history):
            return
        start_us, self.is_warming_up = self.merger.start_us(), True
        settings = settings_for(self._lane.settings, self.name)
        ticks = history_ticks(history.batches(self.name), settings, start_us)
        yield from self._append_all(ticks, Phase.HISTORY)
        self.is_warming_up = False
        log.log(
            logging.INFO if self._sequence else logging.WARNING,
            "The history%s has %d ticks before the feed's %s.",
            f" of the fleet {self.name}" * bool(self.name),
            self._sequence,
            iso_time(start_us // US_PER_S),
        )

    def _append_all(self, ticks: Iterator[Tick], phase: Phase) -> Iterator[None]:
        started_s = time.monotonic()
        for tick in ticks:
            self._append(tick, phase)
            self.collect_rejects()
            self.output.tick_seconds.append(time.monotonic() - started_s)
            yield
            started_s = time.monotonic()

    def _append_empty(self, phase: Phase) -> None:
        if self.last_tick_s is not None:
            time_s = self.last_tick_s + self._lane.settings.snapshot.interval_s
            self._append(empty_tick(time_s), phase)

    def _append(self, tick: Tick, phase: Phase) -> None:
        if self.last_tick_s is None or tick.time_s > self.last_tick_s:
            self.output.ticks.append((self._sequence, tick, phase, self._rejected))
            self._sequence, self._rejected = self._sequence + 1, Counter()
            self.last_tick_s, self.objects = tick.time_s, len(tick.snapshot)
            self.moved_s, self.must_save = time.monotonic(), True
