"""One partition's records as events."""

from collections.abc import Callable, Iterable
from typing import Any

from stream_engine.core.errors import InputError
from stream_engine.core.events import Event
from stream_engine.core.settings.input import InputSettings
from stream_engine.tables.cloud_events import EventDecoder


def of_wanted_fleets(events: list[Event], reading: InputSettings, *, is_table: bool) -> list[Event]:
    """A table has the column `fleet` only with `input.fleet`, and would mix fleets without it."""
    if reading.only_fleet:
        return [event for event in events if event.data.get("fleet") == reading.only_fleet]
    if is_table and not reading.fleet and any("fleet" in event.data for event in events):
        raise InputError(
            "This pipeline's events are of several fleets. Set input.fleet as its workers have "
            "it, or choose one with --fleet NAME."
        )
    return events


class PartitionDecoder:
    def __init__(self, on_unreadable: Callable[[int], object]) -> None:
        """It reports the offset of each record that is no event, and goes on."""
        self._decoder, self._on_unreadable = EventDecoder(), on_unreadable
        self.written_ms = 0
        """When the record from which a restart must read was written to Kafka. It stays at an
        event's first part until the last has come, as other events can lie between them."""

    def events(self, records: Iterable[Any]) -> list[Event]:
        events = []
        for record in records:
            if not self._decoder.awaits_parts:
                self.written_ms = record.timestamp
            try:
                event = self._decoder.add(record.value or b"")
            except InputError:
                self._on_unreadable(record.offset)
                continue
            if event:
                events.append(event)
        return events
