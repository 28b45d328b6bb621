"""Creates the database's tables, and brings them up to date.

A table gains a column when its event's declaration gains a field. Any other change is a migration.
"""

import secrets
from collections.abc import Sequence
from typing import Any

import polars as pl
from psycopg import AsyncConnection
from psycopg.sql import SQL, Identifier

from stream_engine.core.errors import EngineError, IncompatibleStateError
from stream_engine.core.versions import StoredFormat
from stream_engine.exports.rows import Target

SCHEMA = "stream_engine"
INTERNAL = "stream_engine_internal"
"""What readers must not see, since it holds the secret of the keyed hashes."""

FORMAT: StoredFormat[list[str]] = StoredFormat(f"the database's schema {SCHEMA}")
"""A migration appends its SQL statements to the list. It must allow for tables that are absent."""

_FIRST_VERSION = f"""
CREATE TABLE {INTERNAL}.format (version integer NOT NULL, secret bytea NOT NULL);
CREATE TABLE {INTERNAL}.progress (
    pipeline text, table_name text, partition integer, written_ms bigint NOT NULL,
    PRIMARY KEY (pipeline, table_name, partition)
)"""
_COLUMNS = """SELECT attname, format_type(atttypid, NULL) FROM pg_attribute
WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped"""
_SCALARS: dict[object, str] = {
    pl.String: "text",
    pl.Int64: "bigint",
    pl.Float64: "double precision",
    pl.Boolean: "boolean",
    pl.Datetime: "timestamp with time zone",
}


async def prepare(connection: AsyncConnection[Any], targets: Sequence[Target]) -> bytes:
    """All or nothing, and one exporter at a time. Returns the database's secret."""
    if connection.info.parameter_status("server_encoding") != "UTF8":
        raise EngineError("The database cannot hold all text. Create it with ENCODING 'UTF8'.")
    async with connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [SCHEMA])
        if not await _exists(connection, "to_regclass", f"{INTERNAL}.format"):
            await _create(connection)
        cursor = await connection.execute(f"SELECT version, secret FROM {INTERNAL}.format")
        ((version, secret),) = await cursor.fetchall()
        for statement in FORMAT.upgrade([], version):
            await connection.execute(statement)
        if version != FORMAT.version:
            await connection.execute(f"UPDATE {INTERNAL}.format SET version = %s", [FORMAT.version])
        for target in targets:
            await _fit_table(connection, target)
    return bytes(secret)


async def _exists(connection: AsyncConnection[Any], lookup: str, name: str) -> bool:
    cursor = await connection.execute(f"SELECT WHERE {lookup}(%s) IS NOT NULL", [name])
    return cursor.rowcount > 0


async def _create(connection: AsyncConnection[Any]) -> None:
    await connection.execute("CREATE EXTENSION IF NOT EXISTS postgis")
    for schema in (SCHEMA, INTERNAL):
        # IF NOT EXISTS would need the right to create one even so.
        if not await _exists(connection, "to_regnamespace", schema):
            await connection.execute(f"CREATE SCHEMA {schema}")
    await connection.execute(_FIRST_VERSION)
    secret = secrets.token_bytes(32)
    await connection.execute(f"INSERT INTO {INTERNAL}.format VALUES (1, %s)", [secret])


async def _fit_table(connection: AsyncConnection[Any], target: Target) -> None:
    table = Identifier(SCHEMA, target.name)
    cursor = await connection.execute(_COLUMNS, [table.as_string(connection)])
    stored = dict(await cursor.fetchall())
    types = {name: _sql_type(dtype) for name, dtype in target.schema.items()} | {"key": "uuid"}
    types["geometry"] = "geometry(Geometry, 4326)"
    for name, kind in types.items():
        if name != "geometry" and stored.get(name, kind) != kind:
            raise IncompatibleStateError(
                f"The column {name} of {SCHEMA}.{target.name} is {stored[name]}, but its event "
                f"declares {kind}. Rename the column, and the exporter adds a new one."
            )
    if not stored:
        await connection.execute(SQL("CREATE TABLE {} ()").format(table))
    for name in (name for name in types if name not in stored):
        add = SQL("ALTER TABLE {} ADD {} {}").format(table, Identifier(name), SQL(types[name]))
        await connection.execute(add)
    if not stored:
        for statement in (
            "ALTER TABLE {} ADD PRIMARY KEY (key)",
            "CREATE INDEX ON {} (time)",
            "CREATE INDEX ON {} USING gist (geometry)",
        ):
            await connection.execute(SQL(statement).format(table))
        # A table that was dropped fills again, from all that Kafka has kept.
        forget = f"DELETE FROM {INTERNAL}.progress WHERE table_name = %s"
        await connection.execute(forget, [target.name])


def _sql_type(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.List) and dtype.inner.base_type() in _SCALARS:
        return f"{_SCALARS[dtype.inner.base_type()]}[]"
    return _SCALARS.get(dtype.base_type(), "jsonb")
