"""The names that feeds commonly give their fields, in any case or spacing."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

LIST_MARK = "[]"
"""Ends the name of a field whose value is a list."""

_THINGS = """vehicle veh device tracker unit asset object taxi cab bus car truck tram train ship
    vessel boat bike scooter aircraft animal individual"""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _ids_of(things: str) -> frozenset[str]:
    ends = ("id", "number", "no", "nr", "ref")
    return frozenset(thing + end for thing in _set(things) for end in ends)


def _scaled(words: str) -> frozenset[str]:
    """`lat_e7` is in degrees times ten to the seventh."""
    return frozenset(word + power for word in _set(words) for power in ("e5", "e6", "e7"))


_USUAL = {
    "id": _set("id mmsi imei icao24 uniqueid individuallocalidentifier") | _ids_of(_THINGS),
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
_LESS_USUAL = {
    "id": [_set(_THINGS)],
    "time": [
        _set("""trackedat measuredat observedat capturedat locatedat acquiredat reportedat
            lastreported timeoffix timeposition"""),
        _set("date t"),
        _set("lastupdated lastupdate lastupdatedat lastseen seenat"),
        _set("createdat updatedat"),
        _set("timereceived receivedat sentat loggedat"),
    ],
    "lon": [
        _scaled("lon lng longitude") | _set("longitudeew"),
        _set("x"),
    ],
    "lat": [_scaled("lat latitude") | _set("latitudens"), _set("y")],
}
"""From the best to the worst."""
_NO_MOMENT = _set("is has real idle travel wait waiting dwell elapsed total up")
"""With one of these words, a name that ends in "time" is that of a flag or a duration."""
_OTHER_MOMENT = _set("start end arrival departure scheduled planned expected estimated eta")

CARRIED_IDS = _ids_of("collar tag transmitter logger")
"""What an animal or a parcel carries. It stands in where the bearer has no id."""
INDIRECT_IDS = [
    CARRIED_IDS,
    _ids_of("user driver rider courier person participant") | _set("uid"),
    _ids_of("track trajectory traj trace") | _set("tid"),
]
"""What moves with an object, from the best to the worst. Used only where there is no other id."""
_LABELS = _set("""plate licenseplate licenceplate registration callsign user username driver name
    track trajectory""")
ROW_IDS = _set("id uid uniqueid objectid")
"""As often the key of a table's row as that of an object."""

ATTRIBUTES = {
    "route": _set("route routeid"),
    "line": _set("line lines lineid lineref"),
    "trip": _set("trip tripid"),
    "direction_id": _set("directionid"),
    "occupied": _set("occupied occupancy"),
    "vehicle_type": _set("vehicletype"),
    "vessel_type": _set("vesseltype shiptype"),
    "navigation_status": _set("navstat navstatus navigationstatus navigationalstatus"),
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
    worded = [name for name in names if _words(name)[-1] in _WORDS[role]]
    other_moments: list[str] = []
    if role == "time":
        worded = [name for name in worded if _NO_MOMENT.isdisjoint(_words(name))]
        other_moments = [name for name in worded if not _OTHER_MOMENT.isdisjoint(_words(name))]
    return (
        [name for name in names if is_usual(role, name)]
        or [name for name in worded if name not in other_moments]
        or best_named(names, _LESS_USUAL[role][:1])
        or (best_named(names, _LESS_USUAL[role][2:3]) if other_moments else [])
        or other_moments
        or best_named(names, _LESS_USUAL[role])
    )


def best_named(names: Sequence[str], kinds: Sequence[frozenset[str]]) -> list[str]:
    """The names of the first of the kinds that has any."""
    of_each_kind = ([name for name in names if segments(name)[-1] in kind] for kind in kinds)
    return next(filter(None, of_each_kind), [])


def object_names(names: Sequence[str]) -> list[str]:
    """Of fields whose values could tell objects apart, those whose names say so best."""
    return best_named(names, [_USUAL["id"] - ROW_IDS, *INDIRECT_IDS, _set(_THINGS), _LABELS])


def is_usual(role: str, name: str) -> bool:
    return segments(name)[-1] in _USUAL[role] and attribute_of(name) is None


@lru_cache(maxsize=8192)
def attribute_of(name: str) -> str | None:
    """`trip_id` and `trip.id` are both the attribute `trip`."""
    endings = (segments(name)[-1], "".join(segments(name)[-2:]))
    return next((key for key, known in ATTRIBUTES.items() if not known.isdisjoint(endings)), None)


@lru_cache(maxsize=8192)
def _words(name: str) -> tuple[str, ...]:
    """Those that are no unit, as in `gpsLatitude` and `lat_deg`. There is at least one."""
    words = map(str.lower, re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name.rpartition(".")[2]))
    units = ("deg", "degrees", "dd", "wgs", "utc", "local", "s", "ms", "us", "ns", "unix", "iso")
    return tuple(word for word in words if word not in units) or ("",)
