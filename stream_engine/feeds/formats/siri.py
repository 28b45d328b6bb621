"""SIRI-VM's XML form, as the records that its JSON form has."""

import io
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element

from stream_engine.core.rejects import Reason
from stream_engine.feeds.formats.xml_elements import read_elements, root_name
from stream_engine.feeds.limits import RecordError

_ACTIVITY = "VehicleActivity"
_ROOTS = ("Siri", "ServiceDelivery", "VehicleMonitoringDelivery", _ACTIVITY, "Envelope")
"""Bridges split a delivery at any level, and SOAP puts it in an envelope."""


def looks_like_siri(start: bytes) -> bool:
    return root_name(start[:4096]) in _ROOTS


def parse_siri(payload: bytes) -> dict[str, Any]:
    """One message, as a document for `RowCollector.add`. Raises `RecordError`."""
    return {_ACTIVITY: [each for _, each in read_activities(lambda: io.BytesIO(payload)) if each]}


def read_activities(
    open_stream: Callable[[], BinaryIO],
) -> Iterator[tuple[int, dict[str, Any] | None]]:
    """Each vehicle's report, with its line. A delivery of none, as at night, gives one None."""
    line = 0
    with open_stream() as stream:
        for line, element in read_elements(stream, _ACTIVITY):
            yield line, _fields(element)
    if not line:
        for name in ("ErrorCondition", "Fault"):
            with open_stream() as stream:
                if any(read_elements(stream, name)):
                    cause = "The SIRI service sends an error, and no vehicles."
                    raise RecordError(Reason.MALFORMED, cause)
        yield 1, None


def _fields(element: Element) -> dict[str, Any]:
    """Of elements that repeat, such as the calls ahead, the first."""
    fields: dict[str, Any] = {}
    for child in element:
        if child.tag not in fields:
            fields[child.tag] = _fields(child) if len(child) else (child.text or "").strip() or None
    return fields
