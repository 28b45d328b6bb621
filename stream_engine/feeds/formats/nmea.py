"""NMEA 0183 sentences: ships' AIS position reports, and a GPS receiver's RMC fixes.

A position is always in a message's first sentence, so no line depends on another, except that
Gatehouse receivers put the time in a sentence of its own before it.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, cast

from stream_engine.core.errors import EngineError
from stream_engine.core.extras import require_extra
from stream_engine.core.rejects import Reason
from stream_engine.feeds.limits import MAX_VALUE_CHARS, RecordError

_SENTENCE = re.compile(
    r"(?P<tags>\\[^\\]{1,200}\\)?(?P<body>[!$][A-Z]{2}(?P<kind>[A-Z]{2,4}),[^*!$]{1,400}\*\w\w)"
)
_REPORT_CHARS = {1: 28, 2: 28, 3: 28, 18: 28, 19: 28, 27: 16}
"""The types of message in which a ship gives its position, and their least length."""
_AROUND_TIME = " \t\r\n,;|\"'[]"
_BROKEN = "Lines are not whole NMEA sentences with a right checksum."
_NO_TIME = (
    "AIS sentences hold no date. Log each with the time before it or in a tag block (c:), or send "
    "them live to Kafka, whose timestamps then serve."
)

_Record = dict[str, Any]


def looks_like_nmea(text: str) -> bool:
    return _SENTENCE.search(text) is not None


def require_nmea() -> None:
    require_extra("nmea", "Reading raw AIS or GPS sentences", "pyais", "pynmea2")


def parse_nmea(text: str, device: object, received_ms: int | None) -> _Record:
    """One message of one or more lines, as a document. Raises `RecordError` if none is of use."""
    try:
        require_nmea()
    except EngineError as error:
        raise RecordError(Reason.MALFORMED, str(error)) from None
    results = [result for _, result in read_sentences(text.splitlines(), device, received_ms)]
    records = [result for result in results if isinstance(result, dict)]
    if not records and (fault := next(filter(None, results), None)):
        raise cast(RecordError, fault)
    return {"sentences": records}


def read_sentences(
    lines: Iterable[str], device: object, received_ms: int | None = None
) -> Iterator[tuple[int, _Record | RecordError | None]]:
    """For each line that is not empty: its number, and None if it is about something else.

    A GPS fix has no id, and takes `device`. An AIS report has no date, and may take `received_ms`.
    """
    from pyais.exceptions import AISBaseException
    from pyais.messages import NMEASentenceFactory

    time_before = None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        result: _Record | RecordError | None = RecordError(Reason.MALFORMED, _BROKEN)
        time, time_before = time_before, None
        with suppress(AISBaseException, ValueError, TypeError):
            if (match := _SENTENCE.search(line, 0, MAX_VALUE_CHARS)) is None:
                result = result if "!" in line or "$" in line else None  # A header or a remark.
            elif match["kind"] in ("VDM", "VDO"):
                sentence = NMEASentenceFactory.produce(match[0].encode())
                result = _ship(sentence, time or _logged_time(match) or received_ms)
            elif match["kind"] == "RMC":
                result = _fix(match["body"], device)
            else:
                if match["body"].startswith("$PGHP,1,"):
                    wrapper = NMEASentenceFactory.produce(match["body"].encode())
                    time_before = f"{wrapper.timestamp.isoformat()}Z"
                result = None
        yield number, result


def _ship(sentence: Any, time: str | int | None) -> _Record | RecordError | None:
    if not sentence.is_valid:
        raise ValueError
    if sentence.frag_num > 1 or sentence.ais_id not in _REPORT_CHARS:
        return None
    if len(sentence.payload) < _REPORT_CHARS[sentence.ais_id]:
        raise ValueError  # pyais would make a position of the bits that are there.
    if tags := sentence.tag_block:
        tags.init()
        time = (tags.receiver_timestamp if tags.is_valid else None) or time
    if time is None:
        return RecordError(Reason.BAD_TIME, _NO_TIME)
    report = sentence.decode()
    status = getattr(report, "status", None)
    return {
        "mmsi": report.mmsi,
        "time": time,
        "lon": report.lon,
        "lat": report.lat,
        "navigation_status": None if status is None else int(status),
        "sog": report.speed,
        "cog": report.course,
    }


def _logged_time(match: re.Match[str]) -> str | None:
    """Loggers write the time before the sentence, or as the last field after it."""
    before, after = match.string[: match.start()], match.string[match.end() :]
    for text in (
        before.strip(_AROUND_TIME + ":"),
        re.split("[,;|\t]", after.strip(_AROUND_TIME))[-1],
    ):
        if text[:1].isdigit():
            return text
    return None


def _fix(body: str, device: object) -> _Record | RecordError:
    import pynmea2

    fix = pynmea2.parse(body, check=True)
    if not (fix.is_valid and fix.lon and fix.lat):
        return RecordError(Reason.NO_FIX, "The receiver says that it has no fix.")
    time = fix.datetime.isoformat()
    return {"id": device, "time": time, "lon": fix.longitude, "lat": fix.latitude}
