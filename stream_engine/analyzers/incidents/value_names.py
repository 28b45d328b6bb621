"""An attribute's value as people say it, in incidents, on the map and in a hook's filter."""

import re

_VESSEL_TYPES = {
    "": [0],
    "fishing": [30],
    "tug": [31, 32, 52],
    "dredger": [33],
    "diving": [34],
    "military": [35],
    "sailing": [36],
    "pleasure craft": [37],
    "high-speed craft": range(40, 50),
    "pilot": [50],
    "search and rescue": [51],
    "port tender": [53],
    "anti-pollution": [54],
    "law enforcement": [55],
    "medical": [58],
    "passenger": range(60, 70),
    "cargo": range(70, 80),
    "tanker": range(80, 90),
    "other": range(90, 100),
}
"""The codes of AIS (ITU-R M.1371). 0 is "not available", and a tug with a tow sends 31 or 32."""
_VESSEL_TYPE_OF = {str(code): name for name, codes in _VESSEL_TYPES.items() for code in codes}


def value_name(attribute: str, value: str) -> str:
    """A table with gaps often writes 31 as 31.0. A name is its own name."""
    plain = re.sub(r"^(\d+)\.0$", r"\1", value)
    return _VESSEL_TYPE_OF.get(plain, plain) if attribute == "vessel_type" else plain
