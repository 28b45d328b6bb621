"""Decodes MQTT messages as the Kafka records that a bridge would make of them, topic and all."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from stream_engine.core.settings.input import InputSettings
from stream_engine.core.times import iso_time
from stream_engine.feeds.messages import MessageDecoder
from stream_engine.feeds.values.validation import Decoded

_ID_IN_TOPIC = re.compile(
    # HFP: the owner and the vehicle's number. The body has the operator of the trip.
    r"/?hfp/v2/\w+/ongoing/\w+/\w+/0*(\d+)/0*(\d+)(?:/|$)"
    # Digitraffic: the MMSI, which the body lacks.
    r"|vessels-v2/(\d+)/locations?$"
)
_NO_POSITION = re.compile(r"/?hfp/v2/\w+/upcoming/|vessels-v2/(?:status|\d+/metadata)$")
"""An upcoming trip repeats its vehicle's position under the next trip's route."""
_OUTSIDE = re.compile(r"@(topic|received)\b")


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
        paths = {
            "id": settings.id and _in_headers(settings.id),
            "time": settings.time and _in_headers(settings.time),
            "attributes": tuple(map(_in_headers, settings.attributes)),
        }
        self._needs_headers = any(getattr(settings, name) != path for name, path in paths.items())
        self._is_timed_on_arrival = "@received" in (settings.time or "")
        self._has_own_id = bool(settings.id or settings.id_pattern)
        settings = settings.model_copy(update=paths)
        self._by_body = MessageDecoder(settings)
        self._by_topic = MessageDecoder(settings.model_copy(update={"id": "@key"}))
        self.findings = self._by_body.findings
        """Of the decoder that had the most messages last."""

    def decode(self, messages: Sequence[Message]) -> list[Decoded]:
        records: dict[MessageDecoder, list[_Record]] = {}
        for number, message in enumerate(messages):
            decoder, key = self._by_body, message.topic
            if not self._has_own_id and (match := _ID_IN_TOPIC.match(key)):
                decoder, key = self._by_topic, "/".join(filter(None, match.groups()))
            records.setdefault(decoder, []).append(self._record(message, key, number))
        if records:
            self.findings = max(records, key=lambda each: len(records[each])).findings
        return [decoder.decode(some, 0) for decoder, some in records.items()]

    def _record(self, message: Message, key: str, number: int) -> _Record:
        is_skipped = (
            not message.payload  # It clears a retained message.
            or _NO_POSITION.match(message.topic)
            or (message.is_retained and self._is_timed_on_arrival)  # It may be of any age.
        )
        headers = []
        if self._needs_headers:
            received = iso_time(message.received_s)
            headers = [("topic", message.topic.encode()), ("received", received.encode())]
        value = None if is_skipped else message.payload
        return _Record(value, key.encode(), headers, number, int(message.received_s * 1000))


def _in_headers(path: str) -> str:
    return _OUTSIDE.sub(r"@header.\1", path)
