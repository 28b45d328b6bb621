"""The columns of one type of event, from the JSON Schema of its data.

| A field that is | Becomes |
|---|---|
| Text, a number or a truth value | A column of that type |
| A `Time` | A time in UTC |
| A list, or a `TypedDict` | A list, or a struct |
| The first `Position` | `lon` and `lat`. Further ones are `NAME_lon` and `NAME_lat` |
| The first GeoJSON geometry | `geometry`. Without one, that is the point at `lon` and `lat` |
| Anything else, such as a `dict` | JSON text |

A field whose name is taken is called `data_NAME`. With fleets, `fleet` is the first field.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import orjson
import polars as pl

from stream_engine.core.errors import EngineError
from stream_engine.core.events import Event, EventColumns, EventType
from stream_engine.core.schemas import event_schema
from stream_engine.core.times import US_PER_S
from stream_engine.tables import geometry

TIME = pl.Datetime("us", "UTC")
_SCALARS = {"string": pl.String, "integer": pl.Int64, "number": pl.Float64, "boolean": pl.Boolean}
_LINE = pl.Struct({"coordinates": pl.List(pl.List(pl.Float64))})
_TAKEN = {"type", "subject", "time", "geometry", "wkt", "fid"}
_MEMBERS = ("members", "participators")

Schema = Mapping[str, Any]
Part = Event | EventColumns


class BadEventError(EngineError):
    """An event is not as its type declares."""


class Columns:
    """`nested` reads events, a view reshapes those rows, and `flat` gives them their last form."""

    def __init__(self, event: EventType, has_fleets: bool = False) -> None:
        schema = event_schema(event)
        self.name = event.name
        self._definitions = schema.get("$defs", {})
        declared = schema["properties"]["data"]["properties"]
        names = [name for name in declared if name in event.data.__annotations__]
        fields = {name: self._resolved(declared[name]) for name in names}
        if has_fleets:
            names = ["fleet", *(name for name in names if name != "fleet")]
            fields = {name: fields.get(name, {}) for name in names} | {"fleet": {"type": "string"}}
        positions = [name for name in names if fields[name].get("format") == "lon-lat"]
        taken = _TAKEN | ({"lon", "lat"} if positions else set())
        self._columns = {name: f"data_{name}" if name.lower() in taken else name for name in names}
        self._dtypes = {name: self._dtype(field) for name, field in fields.items()}
        self._times = [name for name in names if fields[name].get("format") == "date-time"]
        self._positions = [self._columns[name] for name in positions]
        shape = next((name for name in names if _is_geometry(fields[name])), None)
        self.shape = shape and self._columns[shape]
        """The nested column that gives the geometry: a line's coordinates, or else GeoJSON text."""
        self.has_line = False
        if shape:
            self.has_line = fields[shape]["properties"]["type"].get("const") == "LineString"
            self._dtypes[shape] = _LINE if self.has_line else None
        lists = (name for name in _MEMBERS if self._dtypes.get(name) == pl.List(pl.String))
        self.members = next(lists, None)
        """The column that lists a pattern's objects."""
        self.empty = self.nested([])

    def nested(self, parts: Sequence[Part]) -> pl.DataFrame:
        """A row for each event, and a column for each field."""
        given = [part.arrays() if isinstance(part, EventColumns) else None for part in parts]
        if (arrays := list(filter(None, given))) and len(arrays) == len(parts):
            joined = {name: np.concatenate([each[name] for each in arrays]) for name in arrays[0]}
            subjects = pl.Series(joined["subject"].tolist(), dtype=pl.Binary)
            fields = {n: self._from_array(n, joined.get(n), len(subjects)) for n in self._columns}
        else:
            events = [e for part in parts for e in ([part] if isinstance(part, Event) else part)]
            subjects = pl.Series([event.subject for event in events], dtype=pl.String)
            fields = {name: self._from_events(name, events) for name in self._columns}
        times_s = np.repeat([part.time_s for part in parts], np.fromiter(map(count_of, parts), int))
        return pl.DataFrame(
            {
                "type": pl.repeat(self.name, len(subjects), eager=True),
                "subject": subjects.cast(pl.String),
                "time": pl.Series(times_s.astype(np.int64) * US_PER_S).cast(TIME),
                **{self._columns[name]: values for name, values in fields.items()},
            }
        )

    def flat(self, rows: pl.DataFrame) -> pl.DataFrame:
        columns: list[pl.Series] = []
        for column in rows:
            if column.name in self._positions:
                prefix = f"{column.name}_" * (column.name != self._positions[0])
                for axis, name in enumerate(("lon", "lat")):
                    columns.append(column.list.get(axis, null_on_oob=True).alias(prefix + name))
            elif column.name != self.shape:
                columns.append(column)
        flat = pl.DataFrame(columns)
        if self.shape and self.shape in rows.columns:
            convert = geometry.of_lines if self.has_line else geometry.of_geojson
            return flat.with_columns(geometry=convert(rows[self.shape]))
        if all(flat.schema.get(name) == pl.Float64 for name in ("lon", "lat")):
            return flat.with_columns(geometry=geometry.of_points(flat["lon"], flat["lat"]))
        return flat.with_columns(geometry=pl.lit(None, pl.Binary))

    def _from_events(self, name: str, events: Sequence[Event]) -> pl.Series:
        values = (event.data.get(name) for event in events)
        option = orjson.OPT_SERIALIZE_NUMPY
        texts = [None if each is None else orjson.dumps(each, option=option) for each in values]
        column = pl.Series(texts, dtype=pl.Binary).cast(pl.String)
        if (dtype := self._dtypes[name]) is None:
            return column
        try:
            column = column.str.json_decode(dtype)
            if name in self._times:
                return column.str.to_datetime("%+", time_unit="us", time_zone="UTC")
        except pl.exceptions.PolarsError:
            message = f"In a {self.name} event, {name} is not of the type that is declared."
            raise BadEventError(message) from None
        return column.struct.field("coordinates") if self._columns[name] == self.shape else column

    def _from_array(self, name: str, values: Any, count: int) -> pl.Series:
        dtype = self.empty.schema[self._columns[name]]
        if values is None:
            return pl.repeat(None, count, dtype=dtype, eager=True)
        return pl.Series(values.tolist() if values.dtype.kind == "S" else values).cast(dtype)

    def _resolved(self, field: Schema) -> Schema:
        """Without the reference, and without the choice of null."""
        if "$ref" in field:
            return self._resolved(self._definitions[field["$ref"].rpartition("/")[2]])
        choices = [each for each in field.get("anyOf", ()) if each != {"type": "null"}]
        return self._resolved(choices[0]) if len(choices) == 1 else field

    def _dtype(self, field: Schema, within: tuple[Schema, ...] = ()) -> pl.DataType | None:
        """None for what only JSON can hold."""
        field = self._resolved(field)
        if field in within:
            return None
        within = (*within, field)
        match field:
            case {"type": "array", "items": dict(items)}:
                inner = self._dtype(items, within)
                return None if inner is None else pl.List(inner)
            case {"type": "object", "properties": dict(fields)} if fields:
                dtypes = {name: self._dtype(each, within) for name, each in fields.items()}
                known = {name: dtype for name, dtype in dtypes.items() if dtype is not None}
                return pl.Struct(known) if len(known) == len(dtypes) else None
            case {"type": str(scalar)} if scalar in _SCALARS:
                return _SCALARS[scalar]()
        return None


columns_of = cache(Columns)


def count_of(part: Part) -> int:
    return len(part) if isinstance(part, EventColumns) else 1


def _is_geometry(field: Schema) -> bool:
    return {"type", "coordinates"} <= set(field.get("properties", ()))
