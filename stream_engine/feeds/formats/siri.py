"""SIRI-VM's XML form, as the records that its JSON form has."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element

from stream_engine.core.rejects import Reason
from stream_engine.feeds.formats.xml_elements import read_elements, root_name
from stream_engine.feeds.limits import MAX_DOCUMENT_BYTES, RecordError

_ACTIVITY = "VehicleActivity"
_ROOTS = ("Siri", "ServiceDelivery", "VehicleMonitoringDelivery", _ACTIVITY, "Envelope")
"""Bridges split a delivery at any level, and SOAP puts it in an envelope."""


def looks_like_siri(start: bytes) -> bool:
    return root_name(start[:4096]) in _ROOTS


def parse_siri(payload: bytes) -> dict[str, Any]:
    """One message or HTTP body, as a document for `RowCollector.add`. Raises `RecordError`."""
    if len(payload) > MAX_DOCUMENT_BYTES:
        raise RecordError(Reason.TOO_LARGE, f"The XML is over {MAX_DOCUMENT_BYTES >> 20} MiB.")
    activities = [activity for _, activity in read_activities(io.BytesIO(payload))]
    if not activities and any(
        True
        for name in ("ErrorCondition", "Fault")
        for _ in read_elements(io.BytesIO(payload), name)
    ):
        raise RecordError(Reason.MALFORMED, "The SIRI service sends an error, and no vehicles.")
    return {_ACTIVITY: activities}


def read_activities(stream: BinaryIO) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each vehicle's report, with its line."""
    for line, element in read_elements(stream, _ACTIVITY):
        yield line, _fields(element)


def _fields(element: Element) -> dict[str, Any]:
    """Of elements that repeat, such as the calls ahead, the first."""
    fields: dict[str, Any] = {}
    for child in element:
        if child.tag not in fields:
            fields[child.tag] = _fields(child) if len(child) else (child.text or "").strip() or None
    return fields
