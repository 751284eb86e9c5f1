"""The hub's database as `hub.db` in the state folder."""

import asyncio
import contextlib
import queue
import re
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, TypeVar

from sandbox_exporter.errors import UserError
from sandbox_exporter.hub import schema
from sandbox_exporter.hub.database import QUERY_SECONDS, Writer, position_at
from sandbox_exporter.store import sqlite_file
from sandbox_exporter.store.base import StoreError
from sandbox_exporter.store.sqlite_pages import listed

T = TypeVar("T")

FILE_NAME = "hub.db"
_READERS = 3
_EXPIRED_AT_ONCE = 200
_STEPS_BETWEEN_CHECKS = 1_000_000


@lru_cache(maxsize=256)
def _translated(statement: str) -> str:
    statement = re.sub(r"= ANY\((\$\d+)\)", r"IN (SELECT value FROM json_each(\1))", statement)
    return statement.replace("$", "?").replace("strpos(", "instr(")


def _rows(db: sqlite3.Connection, statement: str, values: Sequence[object]) -> list[Any]:
    given = [listed(each) if isinstance(each, list) else each for each in values]
    return db.execute(_translated(statement), given).fetchall()


async def _on(threads: ThreadPoolExecutor, work: Callable[[], T]) -> T:
    try:
        return await asyncio.get_running_loop().run_in_executor(threads, work)
    except sqlite3.Error as error:
        raise StoreError(f"{FILE_NAME} cannot be used now: {error}") from error


class _Writer:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.thread = ThreadPoolExecutor(1, thread_name_prefix="writer")

    async def fetch(self, statement: str, *values: object) -> Sequence[Sequence[Any]]:
        return await _on(self.thread, lambda: _rows(self.db, statement, values))

    async def for_each(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        await _on(self.thread, lambda: self.db.executemany(_translated(statement), rows).close())

    async def make_room(self, positions: Iterable[int]) -> None:
        """There is one table for all."""


class SqliteDatabase:
    def __init__(self, state_dir: str) -> None:
        try:
            self.description = sqlite_file.create(state_dir, FILE_NAME)
            formats = schema.formats(schema.SQLITE)
            self._connections = [sqlite_file.connect(self.description, formats) for _ in range(1 + _READERS)]
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            raise UserError(f"cannot open {FILE_NAME} in {state_dir}: {cause}; give another --state-dir") from error
        self._writer = _Writer(self._connections[0])
        # A node does not send again what has been accepted, so that must outlast a power cut.
        self._writer.db.executescript("PRAGMA synchronous = FULL; PRAGMA analysis_limit = 1000")
        self._turn = asyncio.Lock()
        self._analysed_pages = 0
        self._threads = ThreadPoolExecutor(_READERS, thread_name_prefix="reader")
        self._idle: queue.SimpleQueue[sqlite3.Connection] = queue.SimpleQueue()
        for connection in self._connections[1:]:
            self._idle.put(connection)

    async def fetch(self, statement: str, *values: object) -> Sequence[Sequence[Any]]:
        def read() -> list[Any]:
            db, deadline = self._idle.get(), time.monotonic() + QUERY_SECONDS
            db.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_CHECKS)
            try:
                return _rows(db, statement, values)
            finally:
                self._idle.put(db)

        return await _on(self._threads, read)

    @contextlib.asynccontextmanager
    async def writing(self) -> AsyncIterator[Writer]:
        async with self._turn:
            try:
                await self._writer.fetch("BEGIN IMMEDIATE")
                yield self._writer
                await self._writer.fetch("COMMIT")
            finally:
                self._writer.thread.submit(self._writer.db.rollback)  # not awaited, so no cancellation can skip it

    async def expire(self, before: float, max_bytes: int) -> None:
        oldest = f"ORDER BY position LIMIT {_EXPIRED_AT_ONCE}"
        while True:
            async with self.writing() as db:
                ((pages, size),) = await db.fetch(
                    "SELECT page_count - freelist_count, page_size "
                    "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
                )
                if pages > 2 * self._analysed_pages:  # so that a query with two filters takes the better index
                    self._analysed_pages = pages
                    await db.fetch("ANALYZE")
                doomed = f"position < {position_at(before)} AND seen_at < {before}"
                doomed = "+phase = 'terminated'" if pages * size > max_bytes else doomed
                rows = f"SELECT position FROM records WHERE {doomed} {oldest}"
                if not await db.fetch(f"DELETE FROM records WHERE position IN ({rows}) RETURNING 1"):
                    return

    async def aclose(self) -> None:
        for connection in self._connections[1:]:
            connection.interrupt()
        self._threads.shutdown(cancel_futures=True)
        self._writer.thread.shutdown()
        for connection in self._connections:
            connection.close()
