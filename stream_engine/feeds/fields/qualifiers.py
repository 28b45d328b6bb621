"""Fields that change what a ping's own four mean, such as a hemisphere or a stated accuracy."""

import re
from collections.abc import Mapping
from typing import Literal

from stream_engine.feeds.fields.names import CARRIED_IDS, segments
from stream_engine.feeds.fields.paths import PARENT, Field, Shape

Qualifier = Literal[
    "valid",
    "invalid",
    "fix_status",
    "accuracy",
    "north_south",
    "east_west",
    "spare_id",
    "mmsi",
    "deleted",
]

_SOURCE = "(gps|gnss|fix|position|pos|location|loc)"
_SIDE = "(dir|direction|h|hem|hemi|hemisphere|ref|indicator|ind|card|cardinal|side|sign)"
_METRES = "(in)?(m|meters|metres)"
_NAMES: dict[Qualifier, str] = {
    "valid": f"(is)?{_SOURCE}?(valid|validity)(flag)?|valid{_SOURCE}|(has)?(gps|gnss)?fix"
    "|(gps|gnss)?fix(type|quality|mode|ok)|(gps|gnss)(qual|quality)",
    "invalid": f"(is)?{_SOURCE}?(invalid|outlier)|nofix",
    "fix_status": "(gps|gnss|fix|gpsfix)(status|state)",
    "accuracy": f"{_SOURCE}?(h|hor|horiz|horizontal)?accuracy(radius)?({_METRES})?"
    f"|(gps|horizontal)?acc|h?acc{_METRES}|.*horizontalaccuracyestimate"
    f"|(error|uncertainty)radius({_METRES})?|({_SOURCE}|horizontal)error{_METRES}|horizontalerror"
    f"|({_SOURCE}|horizontal|coordinate)uncertainty({_METRES})?",
    "north_south": f"(lat|latitude)?(ns|nors|northsouth){_SIDE}?|(gps)?(lat|latitude){_SIDE}"
    "|hemisphere|hem(i|isphere)?1",
    "east_west": f"(lon|lng|long|longitude)?(ew|eorw|we|eastwest){_SIDE}?"
    f"|(gps)?(lon|lng|long|longitude){_SIDE}|hem(i|isphere)?2",
    "spare_id": "|".join(sorted(CARRIED_IDS)),
    "mmsi": "mmsi",
}
_ABOUT_THE_FIX = re.compile(f"{_SOURCE}|coords|properties")
_NOT_METRES = re.compile(r"(?i)[(\[]\s*(mm|cm|ft|feet|km|%)")


def find_qualifiers(
    shape: Shape, fields: Mapping[str, Field], paths: Mapping[Qualifier, str], within: str
) -> dict[Qualifier, Field]:
    """By their common names or, where `paths` has one other than `?`, by that."""
    position = fields.get("lat") or fields.get("polyline") or (("",),)
    near = [name for name in shape.scalars(within) if _is_near(name, position[0][0])]
    near = [name for name in near if ((name,),) not in (fields.get("lon"), fields.get("lat"))]
    near.sort(key=lambda name: (-name.count("."), len(name), name))

    def named(pattern: str) -> Field:
        found = (name for name in near if re.fullmatch(pattern, segments(name)[-1]))
        return next((((name,),) for name in found if not _NOT_METRES.search(name)), ())

    qualifiers = {kind: named(pattern) for kind, pattern in _NAMES.items()}
    if qualifiers["north_south"] and not qualifiers["fix_status"]:
        # As in NMEA, where V is void. In a taxi's record it is vacant.
        qualifiers["fix_status"] = named("status")
    if qualifiers["spare_id"] == fields.get("id"):
        del qualifiers["spare_id"]
    if "__deleted" in shape.names:  # Debezium's mark on a row that it has unwrapped.
        qualifiers["deleted"] = (("__deleted",),)
    for kind, path in paths.items():
        if path != "?":
            qualifiers[kind] = shape.resolve(path, within=within)
    return {kind: field for kind, field in qualifiers.items() if field}


def _is_near(name: str, position: str) -> bool:
    """A `ticket.valid` says nothing about the position."""
    around = segments(name)[:-1]
    return name.startswith(PARENT) == position.startswith(PARENT) and (
        around == segments(position)[: len(around)] or bool(_ABOUT_THE_FIX.fullmatch(around[-1]))
    )
