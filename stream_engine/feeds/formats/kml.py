"""Reads KML's tracks and timed points. GDAL would drop the times of a track's points."""

from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import Any
from xml.etree.ElementTree import Element

from stream_engine.core.errors import InputError
from stream_engine.feeds.fields.names import candidates
from stream_engine.feeds.formats.sources import Source
from stream_engine.feeds.formats.xml_elements import read_elements

_SAMPLED_POINTS = 20_000

_Record = dict[str, Any]


def read_kml(source: Source, *, has_id: bool) -> Iterator[tuple[int, _Record]]:
    """Points with their lines. Those with no time count only in a file with no others: a route.

    Unless its data has an id, a placemark's name is its object.
    """
    names = [
        point["name"]
        for _, point in islice(_points(source, timed=True), _SAMPLED_POINTS)
        if "name" in point and not (has_id or candidates("id", list(point)))
    ]
    if len(names) > 1 and len(set(names)) > 0.9 * len(names):
        raise InputError(
            "Nearly every point has a name of its own. If the names are objects, set "
            "input.id=name. If the file is one object, set input.id=@file."
        )
    for timed in (True, False):
        line = 0
        for line, point in _points(source, timed=timed):
            if not candidates("id", list(point)):
                point["id"] = point.get("name") or source.outside("@device")
            yield line, point
        if line:
            return


def _points(source: Source, *, timed: bool) -> Iterator[tuple[int, _Record]]:
    unnamed_tracks = 0
    with source.open() as stream:
        for line, placemark in read_elements(stream, "Placemark"):
            data = _data(placemark)
            if placemark.find(".//Track") is not None:
                data = _without(data, "time")
                if not ("name" in data or candidates("id", list(data))):
                    unnamed_tracks += 1
                    data["id"] = f"{source.outside('@device')}/{unnamed_tracks}".removesuffix("/1")
                for track in placemark.iter("Track"):
                    for when, place in zip_longest(track.iterfind("when"), track.iterfind("coord")):
                        yield line, {**data, "time": _text(when), **_place(_text(place).split())}
            elif timed:
                if when := placemark.findtext("TimeStamp/when") or placemark.findtext(
                    "TimeSpan/begin"
                ):
                    data = _without(data, "time") | {"time": when.strip()}
                if candidates("time", list(data)):
                    for place in placemark.iterfind(".//Point/coordinates"):
                        yield line, data | _place(_text(place).split(","))
            else:
                for path in placemark.iterfind(".//LineString/coordinates"):
                    for corner in _text(path).split():
                        yield line, {**data, "time": None, **_place(corner.split(","))}


def _data(placemark: Element) -> _Record:
    data = {each.get("name", ""): _text(each.find("value")) for each in placemark.iter("Data")}
    data |= {each.get("name", ""): _text(each) for each in placemark.iter("SimpleData")}
    if name := _text(placemark.find("name")):
        data["name"] = name
    return _without(_without(data, "lon"), "lat")


def _without(data: _Record, role: str) -> _Record:
    """KML's own position and time go before the columns that they were made from."""
    rivals = candidates(role, list(data))
    return {name: value for name, value in data.items() if name not in rivals}


def _place(numbers: list[str]) -> _Record:
    return dict(zip_longest(("lon", "lat"), numbers[:2]))


def _text(element: Element | None) -> str:
    return "" if element is None else (element.text or "").strip()
