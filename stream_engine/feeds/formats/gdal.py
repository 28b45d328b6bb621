"""Reads GIS files with GDAL, in a process of its own, which writes each layer as Parquet.

A file can ask GDAL to fetch an address, open other files or run a program, and GDAL's switches
against that hold for a whole process. So the child has only the drivers of self-contained
formats, no way onto the network, and limits on its memory, time and output.
"""

import json
import os
import re
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from stream_engine.core.errors import InputError
from stream_engine.core.extras import require_extra
from stream_engine.feeds.formats.archives import max_unpacked_bytes

MAX_MEMORY_BYTES = 4 << 30
_LEAST_CPU_S, _BYTES_PER_CPU_S = 10, 100_000

_DRIVERS = """CSV, DGN, DXF, ESRI Shapefile, ESRIJSON, FlatGeobuf, GeoRSS, GML, GPKG, GPX, JML,
    JSONFG, KML, LIBKML, MapInfo File, MapML, ODS, OGR_GMT, OpenFileGDB, OSM, S57, SQLite,
    TopoJSON, XLSX, MEM, Memory"""
_SWITCHES = {
    "GDAL_DRIVER_PATH": "disable",
    "GDAL_PYTHON_DRIVER_PATH": "disable",
    # curl gives up on a proxy of an unknown kind before it opens a socket.
    "GDAL_HTTP_PROXY": "none://none",
    "GDAL_HTTPS_PROXY": "none://none",
    "PROJ_NETWORK": "OFF",
    # SQLite's virtual tables can stand for any file.
    "SPATIALITE_LOAD": "NO",
    "OGR_SQLITE_STATIC_VIRTUAL_OGR": "NO",
    "GML_DOWNLOAD_SCHEMA": "NO",
    "GML_FIELDTYPES": "ALWAYS_STRING",  # Or the id 007 becomes 7.
    "OGR_ODS_HEADERS": "FORCE",
    "OGR_XLSX_HEADERS": "FORCE",
    "OPENBLAS_NUM_THREADS": "1",
}
_INHERITED = (
    "PATH",
    "PYTHONPATH",
    "PYTHONHOME",
    "HOME",
    "LD_LIBRARY_PATH",
    "GDAL_DATA",
    "PROJ_DATA",
)
_JOINS_TABLES = re.compile(rb"(?i)create\s+view|IsSeamless")


class UnknownFormatError(InputError):
    """None of the allowed drivers takes the file."""


class Layer(NamedTuple):
    path: Path
    geometry: str | None
    """The column of WKB."""
    crs: str | None


def save_layers(path: Path, folder: Path, only: str | None = None) -> dict[str, Layer | None]:
    """Each layer by name. With `only`, the others are listed and not saved."""
    require_extra("geo", "Reading a GIS file", "pyogrio", "pyarrow", "pyproj")
    if path.suffix == ".tab" and _JOINS_TABLES.search(path.read_bytes()):
        raise InputError("It is a MapInfo view of other tables. Name those tables instead.")
    if path.suffix == ".shp" and not all(path.with_suffix(x).exists() for x in (".shx", ".dbf")):
        raise InputError("A Shapefile needs its .shx and .dbf files beside it, and its .prj.")
    files = [*path.parent.iterdir(), *(path.iterdir() if path.is_dir() else ())]
    size = sum(file.stat().st_size for file in files)
    limits = {
        "RLIMIT_DATA": MAX_MEMORY_BYTES,
        "RLIMIT_FSIZE": max_unpacked_bytes(size),
        "RLIMIT_CPU": _LEAST_CPU_S + size // _BYTES_PER_CPU_S,
        "RLIMIT_CORE": 0,
    }
    job = {"path": str(path), "folder": str(folder), "only": only, "limits": limits}
    answer = _run(job, {"GDAL_SKIP": _other_drivers(), "CPL_TMPDIR": str(folder)})
    if "error" in answer:
        cause = answer["error"].replace(f"{path.parent}{os.sep}", "").partition("\n")[0][:200]
        if "not recognized as" in cause:
            raise UnknownFormatError("It is in no format that the engine reads.")
        raise InputError(f"GDAL says: {cause!r}.")
    return {name: saved and Layer(Path(saved[0]), *saved[1:]) for name, saved in answer["layers"]}


@cache
def _other_drivers() -> str:
    allowed = {name.strip() for name in _DRIVERS.split(",")}
    return ",".join(sorted(set(_run(None, {})["drivers"]) - allowed))


def _run(job: object, variables: dict[str, str]) -> Any:
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    child = subprocess.run(
        [sys.executable, "-P", str(Path(__file__).with_name("gdal_child.py"))],
        input=json.dumps(job).encode(),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=inherited | _SWITCHES | variables,
    )
    if child.returncode:
        raise InputError(
            f"GDAL stopped with status {child.returncode}. The file is broken, or takes far more "
            "time or memory than its size explains."
        )
    return json.loads(child.stdout)
