"""Brings events to the client in no more detail than it needs, since it is only one process."""

from collections.abc import Iterator
from dataclasses import dataclass

import orjson

from stream_engine.core.events import Event, EventColumns, Events, JoinedEvents, json_of, parts_of
from stream_engine.runners.on_dask.parcel import Parcel


@dataclass(frozen=True)
class _Digest(EventColumns):
    """A count of events and, if they will be written, their JSON."""

    of_name: str
    count: int
    lines: bytes | None

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.of_name

    def __len__(self) -> int:
        return self.count

    def encoded(self) -> Iterator[tuple[str, bytes]]:
        events = map(orjson.loads, self._texts())
        return ((event["subject"], orjson.dumps(event["data"])) for event in events)

    def to_json(self, pipeline: str) -> Iterator[tuple[str, bytes]]:
        """The subjects are left empty: a file needs none."""
        return (("", text) for text in self._texts())

    def _texts(self) -> list[bytes]:
        assert self.lines is not None, "The caller has said that it only counts them."
        return self.lines.split(b"\n")


def digested(events: Events, pipeline: str | None) -> Events:
    """With the pipeline's name they keep their JSON, and without it only their number."""
    parts: list[Events] = []
    for part in parts_of(events):
        if isinstance(part, Event):
            parts.append([part])
        elif len(part):
            lines = b"\n".join(json_of(part, pipeline)) if pipeline else None
            parts.append(_Digest(part.time_s, part.name, len(part), lines))
    return JoinedEvents(parts)


def encode(pipeline: str, steps: Parcel[Events]) -> Parcel[Events]:
    return Parcel(digested(events, pipeline) for events in steps)
