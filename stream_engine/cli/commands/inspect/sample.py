"""A bounded sample of files or of a topic, with what reading it showed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stream_engine.core.arrays import Floats, Ints
from stream_engine.core.fleets import split_by_fleet
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Rejects
from stream_engine.core.settings import Settings
from stream_engine.core.times import NO_TIME, US_PER_S
from stream_engine.feeds.fields.mapping import quoted
from stream_engine.feeds.files import FileFeed
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.messages import MessageDecoder, Record
from stream_engine.kafka.settings import KafkaSettings
from stream_engine.kafka.watermarks.clock import PartitionClock

SAMPLE_PINGS = 1_000_000
_LATENESS_PINGS = 100_000
_PINGS_PER_CLOCK_READING = 100


@dataclass(frozen=True)
class Sample:
    """With fleets, its pings are those of the largest."""

    pings_by_fleet: Mapping[str, int]
    total: int
    objects: int
    span_us: tuple[int, int]
    stretch: Pings
    """All objects, for a stretch of time, in time order."""
    tracks: Pings
    """Some objects, for all of the time."""
    lateness_s: Floats
    """How far distinct pings were behind the clock, in the order of the records."""
    is_topic: bool
    rejects: Rejects
    places: Mapping[int, str]
    """By source: words that, with an offset, point at a record."""
    findings: Findings
    notes: Sequence[str]


def sample_files(feed: FileFeed, settings: Settings) -> Sample:
    fleet = _largest(feed.pings_by_fleet)
    total = feed.pings_by_fleet.get(fleet, 0)
    every = 1 + total // SAMPLE_PINGS
    stretch, tracks, keys, span_us = [], [], np.empty(0, np.uint64), (0, 0)
    # The middle, since archives tend to open with stale pings and a quiet night.
    skip = max(0, (total - SAMPLE_PINGS) // 2)
    seen = tracked = share = 0
    for pings in filter(len, (_of_fleet(each, fleet) for each in feed.batches())):
        if not seen:
            first_us, share = int(pings.time_us[0]), int(pings.key[-1]) % every
        span_us = (first_us, int(pings.time_us[-1]))
        if skip < seen + len(pings) and seen < skip + SAMPLE_PINGS:
            stretch.append(pings)
        if tracked < 2 * SAMPLE_PINGS:
            tracks.append(pings[pings.key % every == share])
            tracked += len(tracks[-1])
        keys = np.union1d(keys, pings.key)
        seen += len(pings)
    middle = Pings.concat_compactly(stretch)
    as_written = middle[np.lexsort((middle.offset, middle.source))[:_LATENESS_PINGS]]
    return Sample(
        pings_by_fleet=feed.pings_by_fleet,
        total=total,
        objects=len(keys),
        span_us=span_us,
        stretch=middle,
        tracks=Pings.concat_compactly(tracks),
        lateness_s=_lateness_s(as_written, np.full(len(as_written), -1), settings),
        is_topic=False,
        rejects=feed.rejects,
        places={n: f"{quoted(path.name)}, line or record" for n, path in enumerate(feed.paths)},
        findings=feed.findings,
        notes=feed.notes,
    )


def sample_topic(records: Mapping[int, Sequence[Record]], settings: Settings) -> Sample:
    decoder = MessageDecoder(settings.input, settings[KafkaSettings].input_topic)
    parts, rejects, lateness_s, skipped = [], [], [np.empty(0)], 0
    read = {partition: decoder.decode(each, partition) for partition, each in records.items()}
    pings_by_fleet = Counter[str]()
    for decoded in read.values():
        pings_by_fleet.update({name: len(own) for name, own in split_by_fleet(decoded.pings)})
    fleet = _largest(pings_by_fleet)
    for partition, its_records in records.items():
        decoded = read[partition]._replace(pings=_of_fleet(read[partition].pings, fleet))
        stamps = {record.offset: record.timestamp * 1000 for record in its_records}
        arrival_us = np.array([stamps[at] for at in decoded.pings.offset.tolist()], np.int64)
        reason = PartitionClock(settings).judge(decoded.pings, arrival_us).reason
        parts.append(decoded.pings[reason == 0])
        verdicts = Rejects(reason, decoded.pings.source, decoded.pings.offset)
        rejects += [decoded.rejects, verdicts[reason > 0]]
        newest = slice(-_LATENESS_PINGS, None)
        lateness_s.append(_lateness_s(decoded.pings[newest], arrival_us[newest], settings))
        skipped += decoded.skipped
    pings = Pings.concat(parts).in_time_order()
    notes = decoder.findings.notes(len(pings) + sum(map(len, rejects)), skipped)
    return Sample(
        pings_by_fleet=pings_by_fleet,
        total=len(pings),
        objects=len(np.unique(pings.key)),
        span_us=(int(pings.time_us[0]), int(pings.time_us[-1])) if len(pings) else (0, 0),
        stretch=pings,
        tracks=pings,
        lateness_s=np.concatenate(lateness_s),
        is_topic=True,
        rejects=Rejects.concat(rejects),
        places={partition: f"partition {partition}, offset" for partition in records},
        findings=decoder.findings,
        notes=notes,
    )


def _largest(pings_by_fleet: Mapping[str, int]) -> str:
    return min(pings_by_fleet, key=lambda fleet: (-pings_by_fleet[fleet], fleet), default="")


def _of_fleet(pings: Pings, fleet: str) -> Pings:
    return dict(split_by_fleet(pings)).get(fleet, Pings.concat([]))


def _lateness_s(pings: Pings, arrival_us: Ints, settings: Settings) -> Floats:
    """A polled feed repeats old fixes. Only a ping's first arrival can be late."""
    clock, behind_us = PartitionClock(settings), np.zeros(len(pings), np.int64)
    for start in range(0, len(pings), _PINGS_PER_CLOCK_READING):
        rows = slice(start, start + _PINGS_PER_CLOCK_READING)
        if clock.time_us != NO_TIME:
            behind_us[rows] = clock.time_us - pings.time_us[rows]
        clock.judge(pings[rows], arrival_us[rows])
    pairs = np.column_stack([pings.key.view(np.int64), pings.time_us])
    firsts = np.unique(pairs, axis=0, return_index=True)[1]
    return np.maximum(behind_us[firsts], 0) / US_PER_S
