"""Events as Kafka messages: CloudEvents in structured mode, keyed by subject."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

from stream_engine.core.errors import EngineError
from stream_engine.core.events import Event, EventColumns, Events, parts_of
from stream_engine.core.rejects import PING_REJECTED, PingRejected, Reason, Rejects
from stream_engine.engine.declarations import event_types
from stream_engine.kafka.client.batches import MAX_MESSAGE_BYTES, Batch, Destination
from stream_engine.kafka.client.cluster import Cluster
from stream_engine.kafka.layout import Layout
from stream_engine.kafka.settings import KafkaSettings

_HEADERS = (("content-type", b"application/cloudevents+json"),)


def reject_events(rejects: Rejects, topic: str, time_s: Mapping[int, int] | int) -> list[Event]:
    """One event for each record, fleet and reason. The time may be given by offset."""
    columns = rejects.source, rejects.offset, rejects.fleets, rejects.reason
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [
        Event(
            PING_REJECTED.name,
            f"{topic}/{partition}/{offset}",
            time_s if isinstance(time_s, int) else time_s[offset],
            {
                **({"fleet": fleet.decode()} if fleet else {}),
                **PingRejected(
                    reason=Reason(reason).label,
                    topic=topic,
                    partition=partition,
                    offset=offset,
                    count=count,
                ),
            },
        )
        for (partition, offset, fleet, reason), count in sorted(Counter(rows).items())
    ]


def event_parts(event: Event, pipeline: str) -> list[bytes]:
    """One message, or else several that each hold a run of the event's longest list of ids, with
    `part` (from 1) and `parts` added to the data."""
    messages = [event.to_json(pipeline)]
    while max(map(len, messages)) > MAX_MESSAGE_BYTES:
        name, ids = _longest_id_list(event)
        parts = max(len(messages) + 1, -(-sum(map(len, messages)) // MAX_MESSAGE_BYTES))
        if parts > len(ids):
            raise EngineError(f"A {event.name} event is over {MAX_MESSAGE_BYTES} bytes.")
        messages = []
        for part in range(parts):
            run = ids[part * len(ids) // parts : (part + 1) * len(ids) // parts]
            data = {**event.data, name: run, "part": part + 1, "parts": parts}
            messages.append(event._replace(data=data).to_json(pipeline))
    return messages


def _longest_id_list(event: Event) -> tuple[str, list[str]]:
    lists = [
        (name, list(value))
        for name, value in event.data.items()
        if isinstance(value, list | tuple) and value and isinstance(value[0], str)
    ]
    return max(lists, key=lambda named: len(named[1]), default=("", []))


class EventSink:
    """The output topics, by the name of each event."""

    def __init__(self, pipeline: str, destinations: Mapping[str, Destination]) -> None:
        self._pipeline = pipeline
        self._destinations = destinations

    @staticmethod
    async def find(layout: Layout, cluster: Cluster, lane: int) -> "EventSink":
        """Each lane has its own partitions, where a topic has enough."""
        destinations = {}
        for output in layout.outputs():
            topic, compression = layout.topic(output), layout.settings[KafkaSettings].compression
            count = await cluster.partition_count(topic)
            partitions = range(lane, count, layout.lanes) or [lane % count]
            destinations[output] = Destination(topic, partitions, compression, _HEADERS)
        events = (PING_REJECTED, *event_types(layout.settings).values())
        return EventSink(layout.settings.name, {e.name: destinations[e.topic] for e in events})

    def batches(self, events: Events) -> Iterator[Batch]:
        for destination, run in groupby(parts_of(events), lambda p: self._destinations[p.name]):
            yield from destination.batches(self._messages(run))

    def _messages(self, parts: Iterable[Event | EventColumns]) -> Iterator[tuple[bytes, bytes]]:
        for part in parts:
            if isinstance(part, EventColumns):
                for subject, message in part.to_json(self._pipeline):
                    yield subject.encode(), message
            else:
                for message in event_parts(part, self._pipeline):
                    yield part.subject.encode(), message
