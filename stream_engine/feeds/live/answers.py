"""Reads the body of an HTTP answer as the file that it is, so in any format that a file has."""

from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from stream_engine.core.errors import EngineError, InputError
from stream_engine.core.settings.input import InputSettings
from stream_engine.core.temporary import scratch_folder
from stream_engine.core.times import iso_time, microseconds
from stream_engine.feeds.fields.mapping import Mapper
from stream_engine.feeds.findings import Findings
from stream_engine.feeds.formats.listing import find_sources
from stream_engine.feeds.formats.recognition import read_source
from stream_engine.feeds.formats.sources import UNPACKING_ERRORS, Source
from stream_engine.feeds.object_ids import StreamIdCheck
from stream_engine.feeds.values.raw import RawPings
from stream_engine.feeds.values.validation import Decoded, Validator

MAX_ANSWER_BYTES = 64 << 20
"""Once it is decompressed."""
MAX_ANSWER_PINGS = 2_000_000
TOO_LARGE = (
    f"The answer is over {MAX_ANSWER_BYTES >> 20} MiB or {MAX_ANSWER_PINGS:,} pings. Ask for a "
    "smaller area."
)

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
        self._id_check = StreamIdCheck(settings)
        self._validator = Validator(settings, self.findings)

    def read(self, body: bytes, received_s: float) -> list[Decoded]:
        if not body.strip():
            raise BadAnswerError("The answer is empty.")
        with scratch_folder() as folder:
            (path := folder / "answer").write_bytes(body)
            try:
                sources = find_sources([path], self._mapper.settings.encoding, folder)[0]
                _check_content(sources)
                return self._decode([_Answer(**asdict(s), received_s=received_s) for s in sources])
            except (InputError, OSError, *UNPACKING_ERRORS):
                raise BadAnswerError(_UNREADABLE) from None
            except EngineError as error:  # Its format needs an extra.
                raise BadAnswerError(str(error).replace(str(path), "the answer")) from None

    def _decode(self, parts: list[_Answer]) -> list[Decoded]:
        decoded = []
        arrivals = partial(np.full_like, fill_value=microseconds(parts[0].received_s))
        for part in parts:
            again = partial(self._first_batch, part)
            for index, raw in enumerate(read_source(part, self._mapper, self.findings)):
                if index == 0 and (problem := self._id_check.problem(raw, again)):
                    raise BadAnswerError(problem)
                decoded.append(self._validator.validate(raw, 0, arrivals))
                if sum(len(each.pings) + len(each.rejects) for each in decoded) > MAX_ANSWER_PINGS:
                    raise BadAnswerError(TOO_LARGE)
        return decoded

    def _first_batch(self, part: _Answer, mapper: Mapper) -> RawPings:
        return next(read_source(part, mapper, Findings(mapper.settings)))


def _check_content(sources: list[Source]) -> None:
    """The body may be a compressed file, or a ZIP archive of several."""
    if not sources:
        raise BadAnswerError(_UNREADABLE)
    room = MAX_ANSWER_BYTES
    for source in sources:
        with source.open() as stream:
            if (room := room - len(stream.read(room + 1))) < 0:
                raise BadAnswerError(TOO_LARGE)
        start = source.start.lower().lstrip(b"\xef\xbb\xbf \t\r\n")
        if start.startswith(b"<") and (b"<html" in start or b"<!doctype html" in start):
            raise BadAnswerError(_WEB_PAGE)
