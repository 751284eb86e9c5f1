"""The hub's database in PostgreSQL, with a partition for each week."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import asyncpg

from sandbox_exporter.credentials import DATABASE_URL
from sandbox_exporter.errors import UserError
from sandbox_exporter.hub import schema
from sandbox_exporter.hub.database import POSITION_LAG_SECONDS, QUERY_SECONDS, Writer, position_at
from sandbox_exporter.store.base import StoreError

_WEEK_SECONDS = 7 * 86400
_WEEK = position_at(_WEEK_SECONDS)
_CONNECTIONS = 8
_CONNECT_SECONDS = 5
_FAILURES = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)
# The timeout ends the turn of a replica that has frozen.
_TAKE_TURN = f"""SET LOCAL idle_in_transaction_session_timeout = '{QUERY_SECONDS}s';
    SELECT pg_advisory_xact_lock(hashtext('sandbox-exporter hub'), hashtext(current_schema()))"""
_PARTITIONS = "SELECT relname FROM pg_inherits JOIN pg_class ON oid = inhrelid WHERE inhparent = 'records'::regclass"


def _partition(week: int) -> str:
    return f"records_{datetime.fromtimestamp(week * _WEEK_SECONDS, UTC):%Y%m%d}"


class _Session:
    def __init__(self, connection: Any) -> None:
        self.connection = connection

    async def fetch(self, statement: str, *values: object) -> Sequence[Sequence[Any]]:
        return [*await self.connection.fetch(statement, *values)]

    async def for_each(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        if rows:
            await self.connection.executemany(statement, rows)

    async def make_room(self, positions: Iterable[int]) -> None:
        """Attaching a table, unlike making it as a partition, waits for no reader."""
        existing = {name for (name,) in await self.fetch(_PARTITIONS)}
        for week in {position // _WEEK for position in positions}:
            if (name := _partition(week)) not in existing:
                bounds = f"FOR VALUES FROM ({week * _WEEK}) TO ({(week + 1) * _WEEK})"
                await self.connection.execute(
                    f"CREATE TABLE {name} (LIKE records); ALTER TABLE records ATTACH PARTITION {name} {bounds}"
                )


class PostgresDatabase:
    description = "PostgreSQL"

    def __init__(self, pool: Any) -> None:
        self._pool = pool
        self._turn = asyncio.Lock()  # so that waiting writers leave the connections to readers

    @classmethod
    async def open(cls, url: str) -> "PostgresDatabase":
        async def nothing_to_reset(connection: object) -> None:
            """No setting outlasts its transaction."""

        # With no cached statements, each is planned for its own values.
        options = {"statement_cache_size": 0, "timeout": _CONNECT_SECONDS, "command_timeout": QUERY_SECONDS}
        database = cls(
            await asyncpg.create_pool(url, min_size=0, max_size=_CONNECTIONS, reset=nothing_to_reset, **options)
        )
        try:
            await database._migrate()
        except (StoreError, ValueError) as error:
            await database.aclose()
            # The text of a ValueError quotes the URL, which may hold the password.
            is_bad_url = isinstance(error.__cause__, ValueError) or isinstance(error, ValueError)
            cause = "the URL is not like postgresql://USER:PASSWORD@HOST/DATABASE" if is_bad_url else error
            raise UserError(f"{cause}; check {DATABASE_URL}") from error
        return database

    async def fetch(self, statement: str, *values: object) -> Sequence[Sequence[Any]]:
        async with self._session() as db:
            return await db.fetch(statement, *values)

    @contextlib.asynccontextmanager
    async def writing(self) -> AsyncIterator[Writer]:
        async with self._turn, self._session() as db, db.connection.transaction(isolation="read_committed"):
            await db.connection.execute(_TAKE_TURN)
            yield db

    async def expire(self, before: float, max_bytes: int) -> None:
        first_kept = _partition(position_at(before - POSITION_LAG_SECONDS) // _WEEK)
        if any(name < first_kept for (name,) in await self.fetch(_PARTITIONS)):
            async with self.writing() as db:
                await db.fetch("SET LOCAL lock_timeout = '1s'")  # every reader queues behind a drop that waits
                for (name,) in await db.fetch(f"{_PARTITIONS} AND relname < $1", first_kept):
                    await db.fetch(f'DROP TABLE "{name}"')

    async def aclose(self) -> None:
        self._pool.terminate()

    @contextlib.asynccontextmanager
    async def _session(self) -> AsyncIterator[_Session]:
        try:
            async with self._pool.acquire(timeout=QUERY_SECONDS) as connection:
                yield _Session(connection)
        except _FAILURES as error:
            raise StoreError(f"PostgreSQL cannot be used now: {str(error) or 'it did not answer in time'}") from error

    async def _migrate(self) -> None:
        formats = schema.formats(schema.POSTGRESQL)
        async with self.writing() as db:
            await db.fetch("CREATE TABLE IF NOT EXISTS formats (number INTEGER PRIMARY KEY)")
            ((version,),) = await db.fetch("SELECT coalesce(max(number), 0) FROM formats")
            if version > len(formats):
                raise UserError(f"the database has format {version}, which is too new; upgrade sandbox-exporter")
            for number, statements in enumerate(formats[version:], start=version + 1):
                for statement in (*statements, f"INSERT INTO formats VALUES ({number})"):
                    await db.fetch(statement)
