"""Builds the pages. Each is one file that holds its styles, its scripts and Leaflet.

Users' text enters only as JSON, and the scripts write it only as text. Besides, a page's policy
runs no script but its own, and loads nothing but the tiles that were asked for.
"""

import base64
import hashlib
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Any

import orjson
import shapely
from shapely.geometry import shape

from stream_engine.web.land import land_around
from stream_engine.web.settings import HttpSettings

_STATIC = files("stream_engine.web") / "static"
_MAP_SCRIPTS = ("text", "unpack", "land", "streets", "coordinates", "basemap")
_VIEW_SCRIPTS = (
    *(*_MAP_SCRIPTS, "address", "patch", "charts"),
    *("canvas", "roads", "traffic", "marks", "outlines", "layers", "trail", "follow"),
    *("incident", "incidents", "detail", "tabs", "zones", "filter", "finder", "feed"),
    *("attention", "camera", "controls", "links", "view"),
)
"""A page's scripts are joined in order, as one module. NAME.js brings NAME.css if there is one."""
_LIVE_SCRIPTS = ("server", "status", "fleets", "live", "history", "actions", "drawing")


def live_page(http: HttpSettings) -> str:
    """It holds no data, and not even the tiles' URL, which may have a key in it."""
    return _page((*_VIEW_SCRIPTS, *_LIVE_SCRIPTS), None, http, connects=True)


def report_page(document: Mapping[str, Any], http: HttpSettings) -> str:
    return _page((*_VIEW_SCRIPTS, "report"), {**document, "tiles": tiles_of(http)}, http)


def features_page(title: str, collection: Mapping[str, Any], http: HttpSettings) -> str:
    """A GeoJSON FeatureCollection on a map, beside a list of the features' properties.

    It follows the simplestyle properties `stroke` and `stroke-width`, on a dark ground, and lists
    the features that have a `title`.
    """
    features = collection["features"]
    shapes = [shape(each["geometry"]) for each in features if each["geometry"]]
    land = land_around(shapely.get_coordinates(shapes))
    data = {"title": title, "features": features, "land": land, "tiles": tiles_of(http)}
    return _page((*_MAP_SCRIPTS, "features"), data, http)


def tiles_of(http: HttpSettings) -> dict[str, str] | None:
    return {"url": http.tile_url, "credit": http.tile_attribution} if http.tile_url else None


def _page(
    scripts: tuple[str, ...], data: object, http: HttpSettings, *, connects: bool = False
) -> str:
    library = _leaflet("leaflet.js").partition("//# sourceMappingURL")[0]
    script = "\n".join(_static(f"{name}.js") for name in scripts)
    sheets = (f"{name}.css" for name in ("style", *scripts))
    own_style = "".join(_static(name) for name in sheets if (_STATIC / name).is_file())
    style = _leaflet("leaflet.css") + own_style
    policy = (
        "default-src 'none'; base-uri 'none'; form-action 'none'",
        f"script-src {_digest(library)} {_digest(script)}",
        f"style-src {_digest(style)}",
        f"img-src data: {'https: http:' if http.tile_url else 'https://tile.openstreetmap.org'}",
        "connect-src 'self'" if connects else "connect-src 'none'",
    )
    content = orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return Template(_static("page.html")).substitute(
        policy="; ".join(policy),
        style=style,
        library=library,
        script=script,
        data=content.replace("<", "\\u003c"),
    )


def _static(name: str) -> str:
    return (_STATIC / name).read_text("utf-8")


def _leaflet(name: str) -> str:
    return (files("xstatic.pkg.leaflet") / "data" / name).read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
