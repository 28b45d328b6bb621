"""The program that `gdal.py` runs. It reads a job from standard input, and prints the answer."""

import json
import resource
import sys
from typing import Any

_BATCH_ROWS = 20_000
_OPTIONS = {
    "CSV": {
        "X_POSSIBLE_NAMES": "lon,lng,long,longitude,x",
        "Y_POSSIBLE_NAMES": "lat,latitude,y",
        "GEOM_POSSIBLE_NAMES": "wkt,geom,geometry,the_geom",
        "KEEP_GEOM_COLUMNS": "NO",
    }
}


def _answer(job: Any) -> dict[str, Any]:
    # pyogrio imports these if it can, which takes longer than most files do.
    absent: dict[str, Any] = dict.fromkeys(("geopandas", "pandas", "pyproj", "shapely"))
    sys.modules.update(absent)
    import pyogrio

    if job is None:
        return {"drivers": list(pyogrio.list_drivers())}
    for name, wanted in job["limits"].items():
        kind = getattr(resource, name)
        given = resource.getrlimit(kind)[0]
        limit = wanted if given == resource.RLIM_INFINITY else min(wanted, given)
        resource.setrlimit(kind, (limit, limit))
    try:
        names = [name for name, _ in pyogrio.list_layers(job["path"])]
        layers = [
            (name, _save(job, name, number) if job["only"] in (None, name) else None)
            for number, name in enumerate(names)
        ]
    except Exception as error:
        return {"error": str(error) or type(error).__name__}
    return {"layers": layers}


def _save(job: Any, layer: str, number: int) -> tuple[str, str | None, str | None]:
    import pyarrow.parquet
    import pyogrio

    target = f"{job['folder']}/{number}.parquet"
    with pyogrio.open_arrow(
        job["path"],
        layer=layer,
        batch_size=_BATCH_ROWS,
        use_pyarrow=True,
        datetime_as_string=True,  # Only so does each time keep its own zone, or its lack of one.
        **_OPTIONS.get(job["path"].rpartition(".")[2].upper(), {}),
    ) as (about, batches):
        with pyarrow.parquet.ParquetWriter(target, batches.schema, store_schema=False) as writer:
            for batch in batches:
                writer.write_batch(batch)
        geometry = about["geometry_name"] or "wkb_geometry"
        return target, geometry if geometry in batches.schema.names else None, about["crs"]


if __name__ == "__main__":
    json.dump(_answer(json.load(sys.stdin)), sys.stdout)
