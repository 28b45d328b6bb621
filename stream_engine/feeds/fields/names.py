"""The names that feeds commonly give their fields, in any case or spacing."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

LIST_MARK = "[]"
"""Ends the name of a field whose value is a list."""

_THINGS = """vehicle veh device tracker unit asset object taxi cab bus car truck tram train ship
    vessel boat bike scooter aircraft animal individual"""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_USUAL = {
    "id": _set("id mmsi imei icao24 uniqueid individuallocalidentifier")
    | {thing + end for thing in _set(_THINGS) for end in ("id", "number", "no", "nr", "ref")},
    "time": _set("""time timestamp datetime basedatetime ts tst epoch unixtime fixtime gpstime
        eventtime recordedat recordedattime timeutc utctime timestamputc datetimeutc"""),
    "lon": _set("lon lng long longitude locationlong"),
    "lat": _set("lat latitude locationlat"),
}
_WORDS = {
    "id": _set("mmsi imei"),
    "time": _set("time timestamp datetime"),
    "lon": _set("lon lng long longitude"),
    "lat": _set("lat latitude"),
}
_LAST_RESORT = {
    "id": _set(_THINGS),
    "time": _set("date t createdat updatedat"),
    "lon": _set("x"),
    "lat": _set("y"),
}

ATTRIBUTES = {
    "route": _set("route routeid"),
    "line": _set("line lines lineid lineref"),
    "trip": _set("trip tripid"),
    "direction_id": _set("directionid"),
    "occupied": _set("occupied occupancy"),
    "vehicle_type": _set("vehicletype"),
    "vessel_type": _set("vesseltype shiptype"),
    "navigation_status": _set("navstatus navigationstatus navigationalstatus"),
}
"""Carried along unasked. None of them describes a person."""


@lru_cache(maxsize=8192)
def segments(path: str) -> tuple[str, ...]:
    """`Position.Fix_Time (UTC)` gives `("position", "fixtime")`. `a[0]` is `a.0`."""
    text = re.sub(r"\[(\d+)\]", r".\1", unicodedata.normalize("NFKC", path).casefold())
    text = re.sub(r"\([^()]*\)|\[[^\[\]]*\]|[^\w.*]|_", "", text)
    return tuple(filter(None, text.split("."))) or ("",)


def candidates(role: str, names: Sequence[str]) -> list[str]:
    """The fields that could be the id, time, lon or lat: all those of the best kind present."""
    tests: list[Callable[[str], bool]] = [
        lambda name: is_usual(role, name),
        lambda name: _last_word(name) in _WORDS[role],
        lambda name: segments(name)[-1] in _LAST_RESORT[role],
    ]
    for test in tests:
        if found := [name for name in names if test(name)]:
            return found
    return []


def is_usual(role: str, name: str) -> bool:
    return segments(name)[-1] in _USUAL[role] and attribute_of(name) is None


@lru_cache(maxsize=8192)
def attribute_of(name: str) -> str | None:
    """`trip_id` and `trip.id` are both the attribute `trip`."""
    endings = (segments(name)[-1], "".join(segments(name)[-2:]))
    return next((key for key, known in ATTRIBUTES.items() if not known.isdisjoint(endings)), None)


@lru_cache(maxsize=8192)
def _last_word(name: str) -> str:
    """The last word that is no unit, as in `gpsLatitude` and `lat_deg`."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name.rpartition(".")[2])]
    units = ("deg", "degrees", "dd", "wgs", "utc", "local", "s", "ms", "us", "ns", "unix", "iso")
    return next((word for word in reversed(words) if word not in units), "")
