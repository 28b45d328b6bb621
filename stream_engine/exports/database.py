"""A connection to PostGIS. Rows and the progress that they make are committed together.

Progress is the time at which the last record was written to Kafka, not its offset. An offset would
pass over the first events of a topic that was deleted and made again.
"""

import contextlib
import re
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from typing import Any

import polars as pl
import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.sql import SQL, Identifier

from stream_engine.core.errors import InputError
from stream_engine.core.events import Event
from stream_engine.exports.rows import Target
from stream_engine.exports.schema import INTERNAL, SCHEMA, prepare

_DEFAULTS = {
    "application_name": "stream-engine",
    "connect_timeout": "10",
    "client_encoding": "UTF8",
}
_INSERT = (
    "INSERT INTO {table} AS stored ({columns}) "
    "SELECT {columns} FROM json_populate_recordset(NULL::{table}, $1::text::json) "
    "ON CONFLICT (key) "
)
_SAVE_PROGRESS = f"""INSERT INTO {INTERNAL}.progress SELECT %s, unnest(%s::text[]), %s, %s
ON CONFLICT (pipeline, table_name, partition) DO UPDATE SET written_ms = excluded.written_ms"""
_REFUSALS = (psycopg.DataError, psycopg.IntegrityError, psycopg.errors.ProgramLimitExceeded)
_BACKSLASH_OR_NUL = re.compile(r"\\\\|\\u0000")


class _BadEventError(Exception):
    """One of the events is not as its type declares."""


def connection_options(url: str) -> str:
    try:
        return make_conninfo("", **(_DEFAULTS | conninfo_to_dict(url)))
    except (psycopg.Error, ValueError):  # Its message may quote the password.
        raise InputError(
            "Setting export.database_url: it has an unknown parameter, or a % or a space that "
            "should be written as %25 or %20."
        ) from None


def describe(error: psycopg.Error) -> str:
    """Without the details, which may quote a row."""
    return (error.diag.message_primary or str(error)).partition("\n")[0].rstrip(".")


class Database:
    def __init__(self, connection: psycopg.AsyncConnection[Any], pipeline: str, secret: bytes):
        self._connection, self._pipeline, self._secret = connection, pipeline, secret

    async def progress(self) -> dict[tuple[str, int], int]:
        """By table and partition."""
        query = f"SELECT table_name, partition, written_ms FROM {INTERNAL}.progress"
        cursor = await self._connection.execute(f"{query} WHERE pipeline = %s", [self._pipeline])
        return {(table, partition): written_ms async for table, partition, written_ms in cursor}

    async def write(
        self, targets: Sequence[Target], events: Sequence[Event], partition: int, written_ms: int
    ) -> tuple[Counter[str], Counter[str]]:
        """The rows that were written, and the events that were refused, by table."""
        written, refused = Counter[str](), Counter[str]()
        async with self._connection.transaction():
            for target in targets:
                # After a refusal the halves are tried apart, until the bad event is alone.
                waiting = [[event for event in events if event.name in target.events]]
                while waiting and (some := waiting.pop()):
                    try:
                        written[target.name] += await self._insert(target, some)
                    except (_BadEventError, *_REFUSALS):
                        if half := len(some) // 2:
                            waiting += [some[half:], some[:half]]
                        else:
                            refused[target.name] += 1
            tables = [target.name for target in targets]
            progress = [self._pipeline, tables, partition, written_ms]
            await self._connection.execute(_SAVE_PROGRESS, progress)
        return written, refused

    async def _insert(self, target: Target, events: Sequence[Event]) -> int:
        try:
            rows = target.rows(events, self._secret)
            text = rows.with_columns(pl.col("geometry").bin.encode("hex")).write_json()
        except Exception as error:  # polars, numpy and shapely each have their own.
            raise _BadEventError from error
        # PostgreSQL's text cannot hold NUL.
        text = _BACKSLASH_OR_NUL.sub(lambda found: found[0].replace("0000", "fffd"), text)
        statement = SQL(_INSERT + target.on_repeat).format(
            table=Identifier(SCHEMA, target.name),
            columns=SQL(", ").join(map(Identifier, rows.columns)),
            new_values=SQL(", ").join(Identifier("excluded", name) for name in rows.columns),
        )
        async with (
            self._connection.transaction(),
            psycopg.AsyncRawCursor(self._connection) as cursor,
        ):
            await cursor.execute(statement, [text])
            return cursor.rowcount


@contextlib.asynccontextmanager
async def open_database(
    options: str, pipeline: str, targets: Sequence[Target]
) -> AsyncIterator[Database]:
    # A pooler such as PgBouncer may not keep prepared statements.
    connection = await psycopg.AsyncConnection.connect(
        options, autocommit=True, prepare_threshold=None
    )
    try:
        yield Database(connection, pipeline, await prepare(connection, targets))
    finally:
        await connection.close()
