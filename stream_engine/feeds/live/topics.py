"""Decodes MQTT messages as the Kafka records that a bridge would make: keyed by their topic."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from stream_engine.core.settings.input import InputSettings
from stream_engine.core.times import iso_time
from stream_engine.feeds.fields.presets import PRESETS
from stream_engine.feeds.messages import MessageDecoder
from stream_engine.feeds.values.validation import Decoded

_KNOWN_TOPICS = {name: re.compile(each.topic) for name, each in PRESETS.items() if each.topic}


class Message(NamedTuple):
    topic: str
    payload: bytes
    received_s: float
    is_retained: bool = False


class _Record(NamedTuple):
    value: bytes | None
    key: bytes
    headers: Sequence[tuple[str, bytes]]
    offset: int
    timestamp: int


class TopicDecoder:
    """For one thread at a time."""

    def __init__(self, settings: InputSettings) -> None:
        self._is_timed_on_arrival = "@received" in (settings.time or "")
        paths = {
            "id": settings.id and _whole_topic_as_key(settings.id),
            "fleet": settings.fleet and _whole_topic_as_key(settings.fleet),
            "time": settings.time and settings.time.replace("@received", "@header.received"),
            "attributes": tuple(map(_whole_topic_as_key, settings.attributes)),
        }
        self._settings = settings.model_copy(update=paths)
        self._decoders = {settings.format: MessageDecoder(self._settings)}
        self.findings = self._decoders[settings.format].findings
        """Of the format that had the most messages last."""

    def decode(self, messages: Sequence[Message]) -> list[Decoded]:
        records: dict[MessageDecoder, list[_Record]] = {}
        for number, message in enumerate(messages):
            records.setdefault(self._decoder(message), []).append(self._record(message, number))
        if records:
            self.findings = max(records, key=lambda each: len(records[each])).findings
        return [decoder.decode(some, 0) for decoder, some in records.items()]

    def _decoder(self, message: Message) -> MessageDecoder:
        """A well-known topic names its feed more surely than one message's fields do."""
        known = (name for name, topic in _KNOWN_TOPICS.items() if topic.match(message.topic))
        name = self._settings.format or next(known, None)
        if name not in self._decoders:
            self._decoders[name] = MessageDecoder(
                self._settings.model_copy(update={"format": name})
            )
        return self._decoders[name]

    def _record(self, message: Message, number: int) -> _Record:
        value, headers = message.payload or None, []  # An empty one clears a retained message.
        if self._is_timed_on_arrival:
            value = None if message.is_retained else value  # It may be of any age.
            headers = [("received", iso_time(message.received_s).encode())]
        received_ms = int(message.received_s * 1000)
        return _Record(value, message.topic.encode(), headers, number, received_ms)


def _whole_topic_as_key(path: str) -> str:
    return re.sub(r"@topic(?![\w.])", "@key", path)
