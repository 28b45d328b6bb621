"""Finds past incidents in the incidents topic, by their own time.

Searches run one at a time, and parse on a thread. One that takes long goes on after its request
has been told to ask again.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from stream_engine.analyzers.map_history.incident_history import IncidentHistory
from stream_engine.core.arrays import Array
from stream_engine.core.errors import EngineError, InputError
from stream_engine.kafka.client.cluster import Cluster
from stream_engine.kafka.client.reader import Reader, open_reader
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.storage.incident_index import (
    INCIDENT,
    Stretch,
    incident_key,
    merged,
    overlapping,
    row_of,
    rows_of,
    spans_of,
    stretches_of,
)
from stream_engine.tables.cloud_events import events_from_json
from stream_engine.web.history import Found, Search, end_lost, open_starts_s
from stream_engine.web.live import View

ANSWER_S = 10
MAX_SEARCHES = 16
"""Under way or waiting. Each fleet may have a quarter of them."""
MAX_KEPT_ROWS = 1_000_000
"""Of incidents in stretches. Past it, the stretches that were used longest ago are read anew."""
MAX_FOUND_ROWS = 1_000_000
MAX_CHART_STRETCHES = 24
"""Past it, long incidents are charted from a sample of their events, with the first and last."""

_DAY_S = 86_400
"""No event is written this long before its own time, or has a time this far from its incident."""
_KEEP_ANSWER_S = 30


class _Cursor:
    """A fetch can hold many stretches, so the next one goes on where the last has stopped."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._offset = reader, reader.position
        self._unread: Iterator[Any] = iter(())
        self._next: Any = None

    async def runs(self, offsets: range) -> AsyncIterator[Iterable[Any]]:
        """Each must be taken whole."""
        if offsets.start != self._offset:
            self._reader.seek(offsets.start)
            self._unread, self._next = iter(()), None
        self._offset = offsets.stop
        yield self._until(offsets.stop)
        while self._reader.position < offsets.stop:
            self._unread = await self._reader.fetch(0.05)
            yield self._until(offsets.stop)

    def _until(self, stop: int) -> Iterator[Any]:
        while (record := self._next or next(self._unread, None)) and record.offset < stop:
            self._next = None
            yield record
        self._next = record


class IncidentArchive:
    def __init__(self, layout: Layout) -> None:
        self._layout, self._topic = layout, layout.topic("incidents")
        self._turn = asyncio.Lock()
        self._searches: dict[Search, asyncio.Task[Found]] = {}
        self._spans: dict[Stretch, Array] = {}
        self._incidents: dict[Stretch, Array] = {}
        self._kept_rows = 0

    async def find(self, cluster: Cluster, search: Search, view: View | None) -> Found:
        """`view` tells which incidents are open."""
        task = self._searches.get(search) or self._begin(cluster, search, view)
        if not (await asyncio.wait([task], timeout=ANSWER_S))[0]:
            raise EngineError("The history is still being read. Ask again.")
        self._drop(search, task)
        return task.result()

    def _begin(self, cluster: Cluster, search: Search, view: View | None) -> "asyncio.Task[Found]":
        fleets = [each.fleet for each, task in self._searches.items() if not task.done()]
        if len(fleets) >= MAX_SEARCHES or fleets.count(search.fleet) >= MAX_SEARCHES // 4:
            raise EngineError("Too many searches are under way. Ask again.")
        task = self._searches[search] = asyncio.create_task(self._search(cluster, search, view))
        later = asyncio.get_running_loop().call_later
        task.add_done_callback(lambda _: later(_KEEP_ANSWER_S, self._drop, search, task))
        return task

    def _drop(self, search: Search, task: "asyncio.Task[Found]") -> None:
        if self._searches.get(search) is task:
            del self._searches[search]
            task.exception()  # Or asyncio logs one that nobody came back for.

    async def _search(self, cluster: Cluster, search: Search, view: View | None) -> Found:
        async with self._turn, contextlib.AsyncExitStack() as exits:
            self._cluster, self._exits, self._cursors = cluster, exits, dict[int, _Cursor]()
            partitions = range(await cluster.partition_count(self._topic))
            self._kept = [await cluster.offset_range(self._topic, each) for each in partitions]
            self._forget_deleted()
            found = await (self._linked(search) if search.incident else self._in_span(search, view))
            page = found[np.lexsort((found["key"], found["start_s"]))][search.page]
            histories = await self._histories(search.fleet, page)
            end_lost(histories, view)
            is_complete = not any(kept.start for kept in self._kept)
            return Found(histories, len(found), await self._oldest_s(search.fleet), is_complete)

    async def _in_span(self, search: Search, view: View | None) -> Array:
        fleet, span = search.fleet, (search.since_s, search.until_s)
        still_open = open_starts_s(view, search).items()
        rows = [(incident_key(fleet, name), True, 0, s, s, s) for name, s in still_open]
        found, count = [np.array(rows, INCIDENT)], 0
        async for _, incidents in self._indexed(fleet, *span):
            found.append(overlapping(incidents[incidents["has_begun"]], fleet, *span))
            if (count := count + len(found[-1])) > MAX_FOUND_ROWS:
                raise InputError("That span has too many incidents. Ask for a shorter one.")
        return merged(np.concatenate(found), "key")

    async def _linked(self, search: Search) -> Array:
        """Near the time that the link gives, and else anywhere."""
        key = incident_key(search.fleet, search.incident or "")
        for margin_s in (_DAY_S, math.inf):
            span = search.since_s - margin_s, search.until_s + margin_s
            async for _, incidents in self._indexed(search.fleet, *span):
                if len(found := incidents[incidents["key"] == key]):
                    return np.asarray(found)
        return np.empty(0, INCIDENT)

    async def _histories(self, fleet: str, wanted: Array) -> list[IncidentHistory]:
        if not len(wanted):
            return []
        places: dict[int, list[Stretch]] = {key: [] for key in wanted["key"].tolist()}
        span = wanted["start_s"].min() - _DAY_S, wanted["start_s"].max() + _DAY_S
        async for stretch, incidents in self._indexed(fleet, *span):
            for key in np.intersect1d(incidents["key"], wanted["key"]).tolist():
                places[key].append(stretch)
        histories: dict[int, IncidentHistory] = {}
        for stretch in _sample(list(places.values())):
            async for records in self._records(stretch):
                await asyncio.to_thread(self._hear, records, places, histories)
        return [histories[key] for key in places if key in histories]

    def _hear(
        self, records: Iterable[Any], keys: Mapping[int, object], into: dict[int, IncidentHistory]
    ) -> None:
        interval_s = self._layout.settings.snapshot.interval_s
        for record in records:
            if (row := row_of(record)) and (key := row[0]) in keys:
                for event in events_from_json([record.value]):
                    if key in into:
                        into[key].hear(event)
                    else:
                        into[key] = IncidentHistory.of(event, interval_s)

    async def _oldest_s(self, fleet: str) -> int | None:
        times_s = []
        for partition, kept in enumerate(self._kept):
            for stretch in stretches_of(partition, kept):
                if len(span := overlapping(await self._span(stretch), fleet, -math.inf, math.inf)):
                    times_s.append(int(span["first_s"][0]))
                    break
        return min(times_s, default=None)

    async def _indexed(
        self, fleet: str, since_s: float, until_s: float
    ) -> AsyncIterator[tuple[Stretch, Array]]:
        """The stretches that tell of the fleet in that span, with all their incidents."""
        for partition, kept in enumerate(self._kept):
            first = kept.start
            if _DAY_S < since_s < time.time():
                written_ms = int(1000 * (since_s - _DAY_S))
                offset = await self._cluster.offset_at(self._topic, partition, written_ms)
                first = kept.stop if offset is None else offset
            for stretch in stretches_of(partition, kept):
                if stretch.offsets.stop > first and len(
                    overlapping(await self._span(stretch), fleet, since_s, until_s)
                ):
                    yield stretch, await self._incidents_in(stretch)

    async def _span(self, stretch: Stretch) -> Array:
        await asyncio.sleep(0)  # The units share this loop.
        if stretch not in self._spans:
            self._spans[stretch] = spans_of(await self._incidents_in(stretch))
        return self._spans[stretch]

    async def _incidents_in(self, stretch: Stretch) -> Array:
        if (incidents := self._incidents.pop(stretch, None)) is None:
            parts = [await asyncio.to_thread(rows_of, run) async for run in self._records(stretch)]
            incidents = merged(np.concatenate(parts), "key")
            self._kept_rows += len(incidents)
        self._incidents[stretch] = incidents
        while self._kept_rows > MAX_KEPT_ROWS:
            self._kept_rows -= len(self._incidents.pop(next(iter(self._incidents))))
        return incidents

    async def _records(self, stretch: Stretch) -> AsyncIterator[Iterable[Any]]:
        """In runs, which are parsed by the thread that takes them."""
        partition, offsets = stretch
        if partition not in self._cursors:
            kafka = self._layout.settings[KafkaSettings]
            opening = open_reader(kafka, self._topic, partition, offsets.start, max_wait_ms=20)
            self._cursors[partition] = _Cursor(await self._exits.enter_async_context(opening))
        async for run in self._cursors[partition].runs(offsets):
            yield run

    def _forget_deleted(self) -> None:
        """And the last stretch, if it has grown."""
        held = {each for place in enumerate(self._kept) for each in stretches_of(*place)}
        self._spans = {each: rows for each, rows in self._spans.items() if each in held}
        self._incidents = {each: rows for each, rows in self._incidents.items() if each in held}
        self._kept_rows = sum(map(len, self._incidents.values()))


def _sample(places: list[list[Stretch]]) -> list[Stretch]:
    """The stretches to read, in order, given each incident's."""
    each_count = max(map(len, places))
    while True:
        chosen = {
            own[index]
            for own in filter(None, places)
            for index in np.linspace(0, len(own) - 1, min(each_count, len(own)), dtype=int)
        }
        if len(chosen) <= MAX_CHART_STRETCHES or each_count <= 2:
            return sorted(chosen, key=lambda each: (each.partition, each.offsets.start))
        each_count = max(each_count // 2, 2)
