"""Tables as files, written a batch at a time. The path's ending picks the form."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import orjson
import polars as pl
import polars.selectors as cs
import shapely

from stream_engine.core.errors import EngineError
from stream_engine.core.events import Event
from stream_engine.core.extras import require_extra
from stream_engine.core.temporary import replacing, scratch_folder
from stream_engine.tables.table import Batcher, Table

ROW_GROUP_BYTES = 32 << 20

_Write = Callable[[pl.DataFrame], object]
_ISO_TIME = "%Y-%m-%dT%H:%M:%S%.fZ"
_FORMULA = r"^(\s*[=+\-@\t\r\n＝＋－＠])"  # noqa: RUF001
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?$"


def is_table(path: Path) -> bool:
    return path.suffix.lower() in ENDINGS


def check_table_path(path: Path) -> None:
    """Before the work, not after it."""
    ending = path.suffix.lower()
    require_extra("geo", f"Writing {ending}", *_EXTRA_MODULES.get(ending, ()))


@contextmanager
def table_writer(path: Path, table: Table) -> Iterator[Callable[[Iterable[Event]], None]]:
    """An earlier file stays whole until this one is."""
    check_table_path(path)
    batcher = Batcher(table)
    with replacing(path) as partial, _FORMS[path.suffix.lower()](partial, table) as write_rows:

        def write(events: Iterable[Event]) -> None:
            for rows in batcher.add(events):
                write_rows(rows)

        yield write
        for rows in batcher.finish():
            write_rows(rows)


@contextmanager
def _geoparquet(path: Path, table: Table) -> Iterator[_Write]:
    import pyarrow.parquet as pq

    # With no `crs`, it is longitude and latitude on WGS 84.
    columns = {"geometry": {"encoding": "WKB", "geometry_types": []}}
    geo = {"version": "1.1.0", "primary_column": "geometry", "columns": columns}
    schema = table.schema.to_frame().to_arrow().schema.with_metadata({"geo": orjson.dumps(geo)})
    waiting: list[pl.DataFrame] = []
    begun: list[Future[None]] = []

    def write_group() -> None:
        """Compressing is most of the work, and a second core does it, a group at a time."""
        if begun:
            begun.pop().result()
        begun.append(second_core.submit(writer.write_table, pl.concat(waiting).to_arrow()))
        waiting.clear()

    def write(rows: pl.DataFrame) -> None:
        waiting.append(rows)
        if sum(each.estimated_size() for each in waiting) >= ROW_GROUP_BYTES:
            write_group()

    # Coordinates shrink only by recurring, which takes large pages and a deeper search to find.
    with (
        path.open("wb") as out,
        pq.ParquetWriter(
            out,
            schema,
            compression="zstd",
            compression_level={"geometry": 5},
            data_page_size=ROW_GROUP_BYTES,
            write_statistics=list(cs.expand_selector(table.schema, ~cs.nested() & ~cs.binary())),
            max_rows_per_page=1 << 24,
        ) as writer,
        ThreadPoolExecutor(1) as second_core,
    ):
        yield write
        if waiting:
            write_group()
        if begun:
            begun.pop().result()


@contextmanager
def _geopackage(path: Path, table: Table) -> Iterator[_Write]:
    """A view is one layer. Otherwise each type of event is, so that a map can style it."""
    import pyogrio

    layers: set[str] = set()

    def write_layer(name: str, rows: pl.DataFrame) -> None:
        try:
            pyogrio.write_arrow(
                _lists_as_json(rows).to_arrow(),
                built,
                layer=name.replace(".", "_"),
                driver="GPKG",
                geometry_name="geometry",
                geometry_type="Unknown",
                crs="EPSG:4326",
                append=name in layers,
                dataset_options={"VERSION": "1.2"},  # Older GDALs warn of later ones.
            )
        except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
            raise EngineError(f"Cannot write the GeoPackage: {error}") from None
        layers.add(name)

    def write(rows: pl.DataFrame) -> None:
        if table.view:
            write_layer(table.view, rows)
            return
        for (name,), own in rows.partition_by("type", as_dict=True).items():
            renamed = table.renamed[name]
            columns = {each: renamed.get(each, each) for each in table.schemas[name]}
            write_layer(name, own.select(**columns))

    # Built elsewhere, as pyogrio takes a `!` in a folder's name for the end of an archive's.
    with scratch_folder() as folder:
        built = folder / "table.gpkg"
        yield write
        if not layers:
            write_layer(table.view or table.names[0], table.schema.to_frame())
        shutil.copyfile(built, path)


@contextmanager
def _geojson(path: Path, table: Table) -> Iterator[_Write]:
    with path.open("wb") as out:
        separator = b"\n"

        def write(rows: pl.DataFrame) -> None:
            nonlocal separator
            shapes = shapely.orient_polygons(shapely.from_wkb(rows["geometry"].to_numpy()))
            properties = rows.drop("geometry").with_columns(cs.datetime().dt.to_string(_ISO_TIME))
            texts = properties.to_struct().struct.json_encode()
            for shape, text in zip(shapely.to_geojson(shapes), texts, strict=True):
                feature = f'{{"type":"Feature","geometry":{shape or "null"},"properties":{text}}}'
                out.write(separator + feature.encode())
                separator = b",\n"

        out.write(b'{"type":"FeatureCollection","features":[')
        yield write
        out.write(b"\n]}\n")


@contextmanager
def _csv(path: Path, table: Table) -> Iterator[_Write]:
    """GDAL and QGIS take a column named WKT for the geometry. Excel needs the byte order mark."""
    with path.open("wb") as out:

        def write(rows: pl.DataFrame, *, is_first: bool = False) -> None:
            shapes = shapely.to_wkt(shapely.from_wkb(rows["geometry"].to_numpy()))
            cells = _lists_as_json(spreadsheet_text(rows)).drop("geometry")
            cells.with_columns(WKT=pl.Series(shapes.tolist(), dtype=pl.String)).write_csv(
                out, include_bom=is_first, include_header=is_first, datetime_format=_ISO_TIME
            )

        write(table.schema.to_frame(), is_first=True)
        yield write


def spreadsheet_text(rows: pl.DataFrame) -> pl.DataFrame:
    """With an apostrophe before any text that a spreadsheet would take for a formula."""
    text = cs.string()
    unmarked = pl.when(text.str.contains(_NEGATIVE_NUMBER)).then(text)
    return rows.with_columns(unmarked.otherwise(text.str.replace(_FORMULA, "'$1")))


def _lists_as_json(rows: pl.DataFrame) -> pl.DataFrame:
    """polars encodes only structs, so each value is wrapped in one, and cut out again."""
    return rows.with_columns(
        pl.when(pl.col(name).is_not_null())
        .then(pl.struct(v=name).struct.json_encode().str.strip_prefix('{"v":').str.head(-1))
        .alias(name)
        for name, dtype in rows.schema.items()
        if dtype.is_nested()
    )


_FORMS: dict[str, Callable[[Path, Table], AbstractContextManager[_Write]]] = {
    ".parquet": _geoparquet,
    ".gpkg": _geopackage,
    ".geojson": _geojson,
    ".csv": _csv,
}
_EXTRA_MODULES = {".parquet": ("pyarrow",), ".gpkg": ("pyarrow", "pyogrio")}
ENDINGS = tuple(_FORMS)
