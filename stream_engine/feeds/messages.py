"""Decodes Kafka records. Each is read alone, so a bad one changes no other."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

import numpy as np

from stream_engine.core.arrays import Ints
from stream_engine.core.attributes import attribute_paths
from stream_engine.core.pings import Pings
from stream_engine.core.rejects import Reason, Rejects
from stream_engine.core.settings.input import InputSettings
from stream_engine.feeds.fields.flattening import flatten, parse_json
from stream_engine.feeds.fields.mapping import Mapper
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.formats.documents import RowCollector
from stream_engine.feeds.formats.gtfs import looks_like_gtfs, parse_gtfs
from stream_engine.feeds.formats.keys import binary_key
from stream_engine.feeds.formats.nmea import looks_like_nmea, parse_nmea
from stream_engine.feeds.formats.payloads import PayloadReader
from stream_engine.feeds.formats.registry import FRAME_BYTES, Part, SchemaRegistry
from stream_engine.feeds.formats.siri import looks_like_siri, parse_siri
from stream_engine.feeds.formats.table_text import parse_row
from stream_engine.feeds.limits import MAX_MESSAGE_BYTES, RecordError
from stream_engine.feeds.object_ids import StreamIdCheck
from stream_engine.feeds.values.raw import RawPings
from stream_engine.feeds.values.validation import Decoded, Validator

OWN_PING_HEADER = ("stream-engine-ping", b"1")
"""Marks a plain ping from `publish`, whose settings describe its files and not its messages."""

_MAPPING_SETTINGS = (
    "format",
    "records",
    "id",
    "id_pattern",
    "fleet",
    "time",
    "lon",
    "lat",
    "polyline",
    "attributes",
    "time_format",
    "position_format",
    "crs",
    "valid",
    "accuracy",
)


class Record(Protocol):
    @property
    def value(self) -> bytes | None: ...
    @property
    def key(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[tuple[str, bytes | None]]: ...
    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int:
        """In milliseconds. Read only for raw AIS, and for local times in the hour that repeats."""


class MessageDecoder:
    """For one thread at a time."""

    def __init__(self, settings: InputSettings, topic: str = "") -> None:
        """The topic names the records' subjects in a Schema Registry."""
        self.findings = Findings(settings)
        self._feed = _RecordReader(settings, self.findings, topic)
        self._own = _RecordReader(_for_own_pings(settings), self.findings, topic)
        self._seeks_own = any(getattr(settings, name) for name in _MAPPING_SETTINGS)

    def decode(self, records: Sequence[Record], partition: int) -> Decoded:
        """Pings come in record order. No bytes make this raise; a registry's outage does.

        With a registry it may wait for HTTP, so call it from a thread.
        """
        if not self._seeks_own:
            # Looking at headers takes time, and names alone read a ping from `publish`, unless one
            # of its attributes is named like an id or a mark. That shows as a reject.
            decoded = self._feed.decode(records, partition)
            if not (len(decoded.rejects) and _own_records(records)):
                return decoded
            self._seeks_own = True
        own = _own_records(records)
        if len(own) in (0, len(records)):
            return (self._own if own else self._feed).decode(records, partition)
        others = [record for record in records if OWN_PING_HEADER not in (record.headers or ())]
        parts = (self._feed.decode(others, partition), self._own.decode(own, partition))
        pings = Pings.concat([part.pings for part in parts])
        return Decoded(
            pings[np.argsort(pings.offset, kind="stable")],
            Rejects.concat([part.rejects for part in parts]),
            sum(part.skipped for part in parts),
        )

    def diagnose(self, accepted: int, rejected: Counter[Reason]) -> str | None:
        """The likely cause, if most input is rejected. It quotes no value, so it may be logged."""
        return self.findings.diagnose(accepted, rejected)

    @property
    def id_check(self) -> StreamIdCheck:
        """Its verdict is all that a restart must keep."""
        return self._feed.id_check


def _own_records(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if record.headers and OWN_PING_HEADER in record.headers]


def _for_own_pings(settings: InputSettings) -> InputSettings:
    return InputSettings(
        id="id",
        time="time",
        lon="lon",
        lat="lat",
        fleet="fleet" if settings.fleet_path else None,
        only_fleet=settings.only_fleet,
        valid="",
        accuracy="",
        attributes=tuple(attribute_paths(settings)),
        area=settings.area,
    )


class _RecordReader:
    def __init__(self, settings: InputSettings, findings: Findings, topic: str) -> None:
        self._settings = settings
        self._payloads = PayloadReader(Mapper(settings))
        self.id_check = StreamIdCheck(settings)
        self._registry = SchemaRegistry(settings, topic)
        self._findings = findings
        self._validator = Validator(settings, findings)

    def decode(self, records: Sequence[Record], partition: int) -> Decoded:
        raw = self._read(records, self._payloads, self._findings)
        problem = self.id_check.problem(
            raw, lambda mapper: self._read(records, PayloadReader(mapper), Findings(self._settings))
        )

        def arrivals(some: Ints) -> Ints:
            at_ms = {record.offset: record.timestamp for record in records}
            return np.array([at_ms[offset] * 1000 for offset in raw.offset[some].tolist()])

        pings, rejects, skipped = self._validator.validate(raw, partition, arrivals)
        if problem:
            self._findings.note_cause(Reason.AMBIGUOUS_FIELD, problem, len(pings))
            rejects = Rejects.concat([rejects, pings.rejected(Reason.AMBIGUOUS_FIELD)])
            pings = pings[:0]
        return Decoded(pings.unpacked(), rejects, skipped)

    def _read(
        self, records: Sequence[Record], payloads: PayloadReader, findings: Findings
    ) -> RawPings:
        rows = RowCollector(payloads.mapper, findings)
        offsets = [record.offset for record in records]
        values = [record.value for record in records]
        payloads.read(values, offsets, rows, lambda index: self._add(records[index], rows))
        return rows.take()

    def _add(self, record: Record, rows: RowCollector) -> object:
        if record.value is None:
            rows.skipped += 1
            return None
        try:
            document = self._parse_value(record, record.value)
        except RecordError as error:
            rows.refuse(error, record.offset)
            return None
        known: dict[str, object] = {}  # A message may hold many pings.

        def outside(name: str) -> object:
            if name not in known:
                known[name] = None
                with suppress(RecordError):
                    known[name] = self._outside(record, name)
            return known[name]

        rows.add(document, record.offset, outside)
        return document

    def _parse_value(self, record: Record, value: bytes) -> Any:
        frame = _header(record, "__value_schema_id")
        try:
            return self._parse(value, frame, "value")
        except RecordError as error:
            if error.reason != Reason.MALFORMED or frame or value[:1] in FRAME_BYTES:
                raise
            if looks_like_siri(value):
                return parse_siri(value)
            text = value.decode(errors="replace")
            if text.lstrip().startswith("{") or not looks_like_nmea(text[:4096]):
                raise
        received_ms = record.timestamp if record.timestamp >= 0 else None
        return parse_nmea(text, self._outside(record, "@key"), received_ms)

    def _parse(self, value: bytes, frame: bytes | None, part: Part) -> Any:
        if len(value) > MAX_MESSAGE_BYTES:
            raise RecordError(Reason.TOO_LARGE, f"Messages are over {MAX_MESSAGE_BYTES >> 20} MiB.")
        if frame:
            return self._registry.parse(frame, value, part)
        if size := FRAME_BYTES.get(value[:1]):
            return self._registry.parse(value[:size], value[size:], part)
        if self._settings.columns and not value.lstrip().startswith((b"{", b"[")):
            return parse_row(value.decode(errors="replace"), len(self._settings.columns))
        try:
            return parse_json(value)
        except RecordError as error:
            if error.reason != Reason.MALFORMED:
                raise
        if self._settings.format == "gtfs-rt" or looks_like_gtfs(value):
            return parse_gtfs(value)
        raise RecordError(
            Reason.MALFORMED,
            "The messages are not JSON in UTF-8. For CSV, set input.columns. For single "
            "GTFS-Realtime entities, set input.format=gtfs-rt.",
        )

    def _outside(self, record: Record, name: str) -> object:
        kind, _, path = name.partition(".")
        if kind == "@header":
            return _header(record, path)
        if kind == "@texts":
            return [record.key, *(value for _, value in record.headers or ())]
        if kind != "@key" or not record.key:
            return None
        key = self._key(record.key, _header(record, "__key_schema_id"), has_fields=bool(path))
        return flatten(key, ()).get(path) if path else key

    def _key(self, key: bytes, frame: bytes | None, *, has_fields: bool) -> object:
        if frame:
            return self._parse(key, frame, "key")
        binary, frame_bytes = binary_key(key), FRAME_BYTES.get(key[:1], len(key))
        if binary is None:
            return self._parse(key, None, "key") if has_fields or frame_bytes < len(key) else key
        # A Long such as 366,999,712 is also a frame, of schema 21, before three bytes.
        is_framed = frame_bytes < len(key) and self._registry.are_keys_framed()
        if is_framed is not False:
            try:
                return self._parse(key, None, "key")
            except RecordError:
                if is_framed:
                    raise
        return binary


def _header(record: Record, name: str) -> bytes | None:
    """Of several with one name, Kafka's clients take the last."""
    return next((value for key, value in reversed(record.headers or ()) if key == name), None)
