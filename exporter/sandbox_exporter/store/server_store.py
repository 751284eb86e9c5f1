"""The store as the server uses it: on a thread of its own, and never a reason for the metrics to stop."""

import asyncio
import logging
import os
import sqlite3
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import BinaryIO, TypeVar

from sandbox_exporter.clock import Clock
from sandbox_exporter.config import Retention
from sandbox_exporter.model import Record, Snapshot
from sandbox_exporter.store import sqlite_file, unwritten
from sandbox_exporter.store.annotations import Edit
from sandbox_exporter.store.base import Entry, Page, Selection, StoreError
from sandbox_exporter.store.histories import unpack_history
from sandbox_exporter.store.leases import Lease, mark_lost
from sandbox_exporter.store.retention import claim_pruning
from sandbox_exporter.store.sqlite import IN_MEMORY, NOT_ERASED, SqliteStore
from sandbox_exporter.store.twins import Twins

T = TypeVar("T")
log = logging.getLogger(__name__)

BATCH_SECONDS = 0.1  # a record that nobody asks for waits this long, to share a transaction with others
_BACKLOG_BYTES = 16 << 20
_FROM_BACKLOG = 1 << 62  # cursors from here up are the backlog's
_LOCK_SECONDS, _RETRY_LOCK_SECONDS = 0.8, 0.1  # reads queue behind a write that waits for another process


class ServerStore:
    """A `RecordStore`. Reads queue behind writes, so a record that has been shown has been committed.

    While the disk takes no writes, records wait in a backlog in memory and are served from there.
    """

    def __init__(self, state_dir: str | None, retention: Retention, clock: Clock, *, scope: str = "") -> None:
        """With no folder, records stay in memory. `scope` tells this exporter's notes from others' in the folder."""
        self.state_dir = state_dir
        self.write_errors = self.databases_set_aside = 0
        self.generation = 0  # rises when the file is replaced by an empty one
        self._retention = retention
        self._clock = clock
        self._clock_offset = clock.wall() - clock.monotonic()
        self._scope = scope
        self._lease_name = os.urandom(12).hex()
        self._lease: Lease | None = None
        self._pruning: BinaryIO | None = None
        self._disk: SqliteStore | None = None
        self._backlog = None if state_dir else SqliteStore(IN_MEMORY)
        self._twins = Twins(state_dir or "")
        self._queued: dict[str, Entry] = {}
        self._queued_notes: dict[str, bytes | None] = {}
        self._unwritten_notes: dict[str, bytes | None] = {}
        self._lock = threading.Lock()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="records")
        self._closed = False
        self._guarded(self._recover)
        if self.databases_set_aside:
            self._guarded(self._recover)

    @property
    def writable(self) -> bool:
        return self._backlog is None

    @property
    def damaged_records(self) -> int:
        return len(self._disk.damaged) if self._disk else 0

    def save(
        self, record: Record, cgroup: str | None, state: bytes | None = None, history: bytes | None = None
    ) -> None:
        with self._lock:
            first = not self._queued
            history = history or (queued.history if (queued := self._queued.get(record.uid)) else None)
            self._queued[record.uid] = Entry(record, max(self._clocks()), self._lease_name, cgroup, state, history)
        if first:
            asyncio.get_running_loop().call_later(BATCH_SECONDS, self._wake)

    def note(self, name: str, value: bytes | None) -> None:
        """It is written with the next record, or at the next query. None removes it."""
        with self._lock:
            self._queued_notes[name] = value

    async def call(self, query: Callable[[SqliteStore], T]) -> list[T]:
        """The answers of the backlog and the disk, as far as each exists, once all saved records are written."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._call, query)

    async def on_disk(self, query: Callable[[SqliteStore], T]) -> T | None:
        answers = await self.call(lambda store: None if store is self._backlog else query(store))
        return answers[-1] if answers else None

    async def flush(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._write_queued)

    async def notes(self) -> dict[str, bytes]:
        return await self.on_disk(lambda disk: disk.notes(self._scope)) or {}

    async def newest(self, name: str, owners: Collection[str] | None = None) -> Record | None:
        return next(filter(None, await self.call(lambda store: store.newest(name, owners))), None)

    async def get(self, uid: str) -> Record | None:
        return next(filter(None, await self.call(lambda store: store.get(uid))), None)

    async def page(self, selection: Selection, *, limit: int, cursor: int | None = None) -> Page:
        def query(store: SqliteStore) -> Page:
            if store is self._backlog:
                own = None if cursor is None else max(cursor - _FROM_BACKLOG, 0)
                records, following = store.page(selection, limit=limit, cursor=own)
                return Page(records, following and following + _FROM_BACKLOG)
            records, following = store.page(selection, limit=limit, cursor=cursor)
            return Page([each for each in records if not (self._backlog and self._backlog.get(each.uid))], following)

        pages = await self.call(query)
        if len(pages) == 2 and pages[0].records:
            more_on_disk = pages[1].records or pages[1].next_cursor
            return Page(pages[0].records, pages[0].next_cursor or (_FROM_BACKLOG if more_on_disk else None))
        return pages[-1] if pages else Page([], None)

    async def latest_ends(self, limit: int, owners: Collection[str] | None = None) -> list[Record]:
        found = await self.call(lambda store: store.latest_ends(limit, owners))
        return [record for records in found for record in records][:limit]

    async def history(self, uid: str) -> list[Snapshot]:
        return unpack_history(next(filter(None, await self.call(lambda store: store.history(uid))), None))

    async def annotated(self, records: Sequence[Record]) -> list[Record]:
        """Records that come from the fleet, as they are shown. By then, all that was saved has been written."""

        def query(disk: SqliteStore) -> list[Record]:
            uids = [self._twins.stored_uid(each.uid) for each in records]
            found = disk.annotations(uids)
            return [found[uid].applied_to(one) if uid in found else one for uid, one in zip(uids, records, strict=True)]

        return await self.on_disk(query) or list(records)

    async def annotate(self, uid: str, edit: Edit) -> None:
        def write(disk: SqliteStore) -> bool:
            if self.writable:
                disk.annotate(self._twins.stored_uid(uid), edit, self._clock.wall())
            return self.writable

        if not await self.on_disk(write):
            raise StoreError("the state folder takes no writes now; see the exporter's log, and try again")

    async def delete(self, uid: str) -> None:
        erased = all(await self.call(lambda store: store.delete(uid)))
        if await self.get(uid):
            raise StoreError("the record could not be deleted from the disk; see the exporter's log")
        if not erased:
            raise StoreError(NOT_ERASED)

    async def mark_lost(self, is_there: Callable[[str], bool]) -> None:
        """Ends the records of other exporters that have stopped, whose cgroups have gone."""
        await self.on_disk(lambda disk: self.writable and mark_lost(disk, self.state_dir or "", is_there))

    async def maintain(self) -> None:
        """Tries the disk again if it has failed, and prunes."""
        await self.flush()
        if not self.writable:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._guarded, self._recover)
        before, max_bytes = min(self._clocks()) - self._retention.max_age, self._retention.max_size
        while self.writable and await self.on_disk(lambda disk: disk.prune(before=before, max_bytes=max_bytes)):
            pass

    def close(self) -> None:
        self._closed = True
        self._thread.shutdown()
        self._write_queued()
        if not self.writable:
            self._guarded(self._recover)
        if self._backlog and self.state_dir:
            unwritten.leave(self.state_dir, self._lease_name, self._backlog.entries())
        if self._backlog:
            self._backlog.close()
        self._close_disk()

    def _clocks(self) -> tuple[float, float]:
        """The wall clock, and what it would say had it never stepped.

        Records are dated by the later and pruned by the earlier, so that no step makes one look old.
        """
        return self._clock.wall(), self._clock.monotonic() + self._clock_offset

    def _wake(self) -> None:
        if self._queued and not self._closed:
            self._thread.submit(self._write_queued)

    def _call(self, query: Callable[[SqliteStore], T]) -> list[T]:
        self._write_queued()
        answers = [query(self._backlog)] if self._backlog else []
        if disk := self._disk:
            self._guarded(lambda: answers.append(query(disk)))
        if self._disk and self.writable:
            self._guarded(self._disk.set_damaged_aside)
        return answers

    def _write_queued(self) -> None:
        with self._lock:
            entries, self._queued = list(self._queued.values()), {}
            self._unwritten_notes |= self._queued_notes
            self._queued_notes = {}
        if self._disk and self._disk.is_replaced():
            log.warning("%s has been removed, with the records in it; a new one is made", self._disk.path)
            self._start_afresh()
            self._guarded(self._recover)
        if (entries or self._unwritten_notes) and self.writable:
            self._guarded(lambda: self._write(entries))
        if entries and self._backlog:
            self._backlog.save(entries)
            self._backlog.prune(before=0, max_bytes=_BACKLOG_BYTES)

    def _write(self, entries: list[Entry]) -> None:
        disk = self._disk
        assert disk is not None
        with disk.transaction():
            shared = disk.has_other_writers()
            disk.save([self._twins.under_stored_uid(disk, each) for each in entries] if shared else entries)
            disk.save_notes(self._scope, self._unwritten_notes)
        self._unwritten_notes = {}

    def _recover(self) -> None:
        if self.state_dir is None:
            return
        if self._disk is None:
            self._disk = SqliteStore.open(self.state_dir)
        self._lease = self._lease or Lease(self.state_dir, self._lease_name)
        self._pruning = self._pruning or claim_pruning(self.state_dir, self._retention)
        self._disk.wait_for_locks(_RETRY_LOCK_SECONDS if self._backlog else _LOCK_SECONDS)
        unwritten.take_over(self.state_dir, self._disk)
        if self._backlog:
            self._write(self._backlog.entries())
            self._backlog.close()
            self._backlog = None
            self._disk.wait_for_locks(_LOCK_SECONDS)
            log.info("records reach %s again", self.state_dir)

    def _guarded(self, work: Callable[[], object]) -> None:
        """Runs work on the disk. After a failure, records go to the backlog."""
        try:
            work()
        except (OSError, sqlite3.Error) as error:
            self.write_errors += 1
            if self.writable:
                log.error("cannot keep records in %s: %s; holding new ones in memory", self.state_dir, error)
                self._backlog = SqliteStore(IN_MEMORY)
            if sqlite_file.is_corruption(error):
                self._set_corrupt_aside()
            elif self._disk:
                self._disk.wait_for_locks(_RETRY_LOCK_SECONDS)

    def _set_corrupt_aside(self) -> None:
        try:
            aside = sqlite_file.set_aside(self.state_dir or "")
        except OSError:
            return
        self.databases_set_aside += 1
        log.error("the database is corrupt; it is kept as %s, and a new one is started", aside)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._close_disk()
        self.generation += 1

    def _close_disk(self) -> None:
        if self._disk:
            self._disk.close()
        if self._lease:
            self._lease.release()
        if self._pruning:
            self._pruning.close()
        self._disk = self._lease = self._pruning = None
