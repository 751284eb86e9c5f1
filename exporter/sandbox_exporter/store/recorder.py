"""The database as the server uses it: on a thread of its own, and never a reason for the metrics to stop."""

import asyncio
import logging
import sqlite3
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, TypeVar

from sandbox_exporter.clock import Clock
from sandbox_exporter.config import Retention
from sandbox_exporter.model import Record
from sandbox_exporter.store.database import Database, Entry, Page, is_corruption, set_aside
from sandbox_exporter.store.leases import Lease, mark_lost
from sandbox_exporter.store.retention import claim_pruning

T = TypeVar("T")
log = logging.getLogger(__name__)

_BACKLOG_BYTES = 16 << 20
_FROM_BACKLOG = 1 << 62  # cursors from here up are the backlog's


class Recorder:
    """Reads queue behind writes, so a record that has been shown has been committed.

    While the disk takes no writes, records wait in a backlog in memory and are served from there.
    """

    def __init__(self, state_dir: str, retention: Retention, clock: Clock, *, lease_name: str) -> None:
        self.state_dir = state_dir
        self.write_errors = 0
        self.set_aside = 0
        self._retention = retention
        self._clock = clock
        self._clock_offset = clock.wall() - clock.monotonic()
        self._lease_name = lease_name
        self._lease: Lease | None = None
        self._pruning: BinaryIO | None = None
        self._disk: Database | None = None
        self._backlog: Database | None = None
        self._queued: dict[str, Entry] = {}
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="records")
        self._closed = False
        self._guarded(self._open)
        if self.set_aside:
            self._guarded(self._recover)

    @property
    def writable(self) -> bool:
        return self._backlog is None

    def save(self, record: Record, cgroup: str | None) -> None:
        with self._lock:
            first = not self._queued
            self._queued[record.uid] = Entry(record, max(self._clocks()), self._lease_name, cgroup)
        if first:
            # After this turn of the loop, so that a burst is one transaction.
            asyncio.get_running_loop().call_soon(self._wake)

    async def call(self, query: Callable[[Database], T]) -> list[T]:
        """The answers of the backlog and the disk, as far as each exists, once all saved records are written."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._call, query)

    async def flush(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._write_queued)

    async def newest(self, name: str) -> Record | None:
        return next(filter(None, await self.call(lambda database: database.newest(name))), None)

    async def get(self, uid: str) -> Record | None:
        return next(filter(None, await self.call(lambda database: database.get(uid))), None)

    async def page(self, filters: Mapping[str, str], *, limit: int, cursor: int | None) -> Page:
        def query(database: Database) -> Page:
            if database is self._backlog:
                own = None if cursor is None else max(cursor - _FROM_BACKLOG, 0)
                records, following = database.page(filters, limit=limit, cursor=own)
                return Page(records, following and following + _FROM_BACKLOG)
            records, following = database.page(filters, limit=limit, cursor=cursor)
            return Page([each for each in records if not (self._backlog and self._backlog.get(each.uid))], following)

        pages = await self.call(query)
        if len(pages) == 2 and pages[0].records:
            more_on_disk = pages[1].records or pages[1].next_cursor
            return Page(pages[0].records, pages[0].next_cursor or (_FROM_BACKLOG if more_on_disk else None))
        return pages[-1] if pages else Page([], None)

    async def mark_lost(self, still_runs: Callable[[str], bool]) -> list[Record]:
        def on_disk(database: Database) -> list[Record]:
            return mark_lost(database, self.state_dir, still_runs) if self.writable else []

        return [record for records in await self.call(on_disk) for record in records]

    async def maintain(self) -> None:
        """Tries the disk again if it has failed, and prunes."""
        loop = asyncio.get_running_loop()
        if not self.writable:
            await loop.run_in_executor(self._thread, self._guarded, self._recover)
        before, max_bytes = min(self._clocks()) - self._retention.max_age, self._retention.max_size
        while self.writable and any(await self.call(lambda disk: disk.prune(before=before, max_bytes=max_bytes))):
            pass

    def close(self) -> None:
        self._closed = True
        self._thread.shutdown()
        self._write_queued()
        if not self.writable:
            self._guarded(self._recover)
        for database in filter(None, (self._disk, self._backlog)):
            database.close()
        if self._lease:
            self._lease.release()
        if self._pruning:
            self._pruning.close()

    def _clocks(self) -> tuple[float, float]:
        """The wall clock, and what it would say had it never stepped.

        Records are dated by the later and pruned by the earlier, so that no step makes one look old.
        """
        return self._clock.wall(), self._clock.monotonic() + self._clock_offset

    def _wake(self) -> None:
        if not self._closed:
            self._thread.submit(self._write_queued)

    def _call(self, query: Callable[[Database], T]) -> list[T]:
        self._write_queued()
        answers = [query(self._backlog)] if self._backlog else []
        if disk := self._disk:
            self._guarded(lambda: answers.append(query(disk)))
        return answers

    def _write_queued(self) -> None:
        with self._lock:
            entries, self._queued = list(self._queued.values()), {}
        if entries and (disk := self._disk) and self.writable:
            self._guarded(lambda: disk.save(entries))
        if entries and self._backlog:
            self._backlog.save(entries)
            self._backlog.prune(before=0, max_bytes=_BACKLOG_BYTES)

    def _open(self) -> None:
        self._disk = self._disk or Database.open(self.state_dir)
        self._lease = self._lease or Lease(self.state_dir, self._lease_name)
        self._pruning = self._pruning or claim_pruning(self.state_dir, self._retention)

    def _recover(self) -> None:
        self._open()
        if self._disk and self._backlog:
            unended = {entry.record.uid: entry for entry in self._backlog.unended()}
            now = max(self._clocks())
            self._disk.save(unended.get(record.uid) or Entry(record, now) for record in self._backlog.scan())
            self._backlog.close()
            self._backlog = None
            log.info("records reach %s again", self.state_dir)

    def _guarded(self, work: Callable[[], object]) -> None:
        """Runs work on the disk. After a failure, records go to the backlog."""
        try:
            work()
        except (OSError, sqlite3.Error) as error:
            self.write_errors += 1
            if self.writable:
                log.error("cannot keep records in %s: %s; holding new ones in memory", self.state_dir, error)
                self._backlog = Database(":memory:")
            if isinstance(error, sqlite3.Error) and is_corruption(error):
                self._replace_corrupt()

    def _replace_corrupt(self) -> None:
        try:
            aside = set_aside(self.state_dir)
        except OSError:
            return
        self.set_aside += 1
        log.error("the database is corrupt; it is kept as %s, and a new one is started", aside)
        if self._disk:
            self._disk.close()
            self._disk = None
