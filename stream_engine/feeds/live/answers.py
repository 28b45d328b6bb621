"""Reads the body of an HTTP answer as the file that it is, so in any format that a file has."""

import tempfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stream_engine.core.errors import InputError
from stream_engine.core.settings.input import InputSettings
from stream_engine.core.temporary import temporary_path
from stream_engine.core.times import iso_time, microseconds
from stream_engine.feeds.fields.mapping import Mapper
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.formats.recognition import read_source
from stream_engine.feeds.formats.sources import Source, ZstdError
from stream_engine.feeds.values.validation import Decoded, Validator

MAX_ANSWER_BYTES = 64 << 20
"""Once it is decompressed."""
TOO_LARGE = f"The answer is over {MAX_ANSWER_BYTES >> 20} MiB. Ask for a smaller area."

_WEB_PAGE = "The answer is a web page, and not a feed. Check the address and the key."
_UNREADABLE = (
    "The answer holds no positions that can be read. To see why, save it to a file and run "
    "`stream-engine inspect` on that."
)


class BadAnswerError(Exception):
    """The message quotes nothing of the answer, which may repeat a key, so it may be logged."""


@dataclass(frozen=True)
class _Answer(Source):
    received_s: float = 0

    def outside(self, name: str) -> str | None:
        return iso_time(self.received_s) if name == "@received" else None


class AnswerReader:
    """For one thread at a time."""

    def __init__(self, settings: InputSettings) -> None:
        self.findings = Findings(settings)
        self._mapper = Mapper(settings)
        self._validator = Validator(settings, self.findings)

    def read(self, body: bytes, received_s: float) -> list[Decoded]:
        if not body.strip():
            raise BadAnswerError("The answer is empty.")
        with temporary_path(Path(tempfile.gettempdir())) as path:
            path.touch(0o600)
            path.write_bytes(body)
            answer = _Answer(
                Path("answer"), path, self._mapper.settings.encoding, True, received_s=received_s
            )
            try:
                return self._read(answer)
            except (InputError, OSError, EOFError, zlib.error, ZstdError):
                raise BadAnswerError(_UNREADABLE) from None

    def _read(self, answer: _Answer) -> list[Decoded]:
        with answer.open() as stream:  # The body itself may be a compressed file.
            if len(stream.read(MAX_ANSWER_BYTES + 1)) > MAX_ANSWER_BYTES:
                raise BadAnswerError(TOO_LARGE)
        start = answer.start.lower().lstrip(b"\xef\xbb\xbf \t\r\n")
        if start.startswith(b"<") and (b"<html" in start or b"<!doctype html" in start):
            raise BadAnswerError(_WEB_PAGE)
        received_us = microseconds(answer.received_s)
        return [
            self._validator.validate(raw, 0, lambda rows: np.full(len(rows), received_us))
            for raw in read_source(answer, self._mapper, self.findings)
        ]
