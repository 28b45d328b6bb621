"""Coordinates in any reference system (CRS), as the WGS 84 degrees that the engine works in.

x is always east and y north, as in GIS files, whatever order the system's definition gives.
"""

import re
from functools import lru_cache
from typing import Any

from stream_engine.core.arrays import Floats
from stream_engine.core.errors import InputError
from stream_engine.core.extras import require_extra

WGS84 = "EPSG:4326"

_LIKE_WGS84 = re.compile(r"(?i)(?:.*\W)?(?:CRS84h?|EPSG\W[\W\d]*?\b(?:4326|4979|4258|4269))")
"""With ETRS89 and NAD83, which are within about 2 m of it. These need no extra."""
_PATH = re.compile(r"(?i)(?:init|grids|file|model)\s*=\s*\S*[/\\]|PARAMETERFILE\[[^]]*[/\\]")


def project(x: Floats, y: Floats, source: str | None, target: str | None) -> tuple[Floats, Floats]:
    """None stands for WGS 84. A point that the target cannot hold becomes infinite."""
    if source == target or (is_wgs84(source) and is_wgs84(target)):
        return x, y
    east, north = transformer(source or WGS84, target or WGS84).transform(x, y)
    return east, north


def is_wgs84(crs: str | None) -> bool:
    return crs is None or (len(crs) < 100 and _LIKE_WGS84.fullmatch(crs) is not None)


@lru_cache(maxsize=64)
def transformer(source: str, target: str = WGS84) -> Any:
    require_extra("geo", "Converting coordinates to WGS 84 degrees", "pyproj")
    import pyproj

    named = f"The reference system {source[:60]!r}"
    try:
        # A definition may come from anyone's file, and PROJ would open the paths in it.
        if _PATH.search(source) or _PATH.search((crs := pyproj.CRS(source)).to_wkt()):
            raise InputError(f"{named} names a file. Use its code, such as EPSG:32632.")
        if not (crs.is_projected or crs.is_geographic):
            raise InputError(f"{named} does not place x and y on the Earth.")
        return pyproj.Transformer.from_crs(crs, target, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(f"{named} is unknown. A known one is like EPSG:32632.") from None
