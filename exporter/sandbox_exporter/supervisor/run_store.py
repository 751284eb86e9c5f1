"""A run's dealings with the state folder. A failure there never stops the command, unless a quota is at stake."""

import contextlib
import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from sandbox_exporter.config import Config, Quota
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Record
from sandbox_exporter.store import sqlite_file
from sandbox_exporter.store.base import Entry
from sandbox_exporter.store.leases import Lease, is_held
from sandbox_exporter.store.retention import retention_for_run
from sandbox_exporter.store.sqlite import SqliteStore
from sandbox_exporter.supervisor.folder import Progress, RunFolder, Runs, is_run, pack
from sandbox_exporter.supervisor.sweep import sweep
from sandbox_exporter.supervisor.tail import TailWriter
from sandbox_exporter.units import format_cores, format_size

_QUEUE_SECONDS = 120
_MOST_PRUNINGS = 30  # batches; the next run goes on from there


class OverQuota(UserError):
    pass


class RunStore:
    def __init__(self, state_dir: str, sandbox_id: str, config: Config) -> None:
        self._runs = Runs(state_dir)
        self._folder = RunFolder(self._runs, sandbox_id)
        self._config = config
        self.set_aside: str | None = None  # where a corrupt database is now
        self._cause: str | None = None
        self._database: SqliteStore | None = None
        self._lease: Lease | None = None
        self._tail: TailWriter | None = None
        with self._guarded():
            for folder in (state_dir, self._runs.path):
                os.makedirs(folder, mode=0o700, exist_ok=True)
            self._on_sound_database(lambda database: None)
            self._lease = Lease(state_dir, sandbox_id)
            os.mkdir(self._folder.path, mode=0o700)
            self._tail = TailWriter(self._folder.output)
        self.cgroup_name = self._runs.cgroup_name(sandbox_id) if self._tail else sandbox_id

    @property
    def problem(self) -> str | None:
        cause = self._cause or (self._tail and self._tail.error and self._tail.error.strerror)
        return f"cannot keep the record in {self._runs.state_dir}: {cause}; give another --state-dir" if cause else None

    def note_cgroup(self, path: str) -> None:
        """For the sweep, should both the supervisor and the reaper be killed."""
        with self._guarded():
            os.symlink(path, self._folder.cgroup_link)

    def admit(self, progress: Progress, *, needs_record: bool) -> None:
        """The count and the entry are one transaction, so runs that start at once cannot all take the last place."""
        record = progress.record
        quota = self._config.quotas.get(record.owner)

        def write(database: SqliteStore) -> None:
            if quota:
                _check(quota, record, self._running(database, record.owner))
            self._write(database, progress)

        self._in_transaction(write)
        if self.problem and (quota or needs_record):
            raise UserError(self.problem)

    def publish(self, progress: Progress) -> None:
        with contextlib.suppress(OSError):
            self._folder.publish(progress)

    def announce(self, progress: Progress, history: bytes | None = None) -> None:
        """A change that `serve` must hear of at once."""

        def write(database: SqliteStore) -> None:
            self._write(database, progress, history)
            if progress.record.reason:
                self._write_output(database, progress.record)
                self._prune(database)
            self._cause = None  # this write makes up for any that failed

        if self._tail:
            self._in_transaction(write)
            self.publish(progress)
            self._runs.signal_change()

    def keep_output(self, data: bytes) -> None:
        if self._tail:
            self._tail.add(data)

    def save_late_output(self, record: Record) -> None:
        def write(database: SqliteStore) -> None:
            if database.get(record.uid):
                self._write_output(database, record)

        self._in_transaction(write)

    def is_asked_to_stop(self) -> bool:
        return self._folder.is_asked_to_stop()

    def close(self) -> None:
        self._folder.remove()
        if self._lease:
            self._lease.release()
        if self._database:
            with contextlib.suppress(OSError, sqlite3.Error):
                sweep(self._database, self._runs)
            self._database.close()

    def _in_transaction(self, work: Callable[[SqliteStore], None]) -> None:
        def attempt(database: SqliteStore) -> None:
            with database.transaction():
                work(database)

        if self._tail:
            with self._guarded():
                self._on_sound_database(attempt)

    def _on_sound_database(self, work: Callable[[SqliteStore], None]) -> None:
        """Corruption may show at any read or write. In turn, so that runs which meet it at once set it aside once."""
        with self._in_turn():
            try:
                work(self._opened())
            except sqlite3.Error as error:
                if not sqlite_file.is_corruption(error):
                    raise
                self.set_aside = sqlite_file.set_aside(self._runs.state_dir)
                work(self._opened())

    def _opened(self) -> SqliteStore:
        """Another process may have set the file aside."""
        if self._database and self._database.is_replaced():
            self._database.close()
            self._database = None
        self._database = self._database or SqliteStore.open(self._runs.state_dir)
        return self._database

    def _prune(self, database: SqliteStore) -> None:
        if keep := retention_for_run(self._runs.state_dir, self._config.records):
            for _ in range(_MOST_PRUNINGS):
                if not database.prune(before=time.time() - keep.max_age, max_bytes=keep.max_size):
                    break

    def _running(self, database: SqliteStore, owner: str) -> list[Record]:
        return [
            entry.record
            for entry in database.unended()
            if is_run(entry.record) and entry.record.owner == owner and is_held(self._runs.state_dir, entry.lease)
        ]

    def _write(self, database: SqliteStore, progress: Progress, history: bytes | None = None) -> None:
        database.save([Entry(progress.record, time.time(), self._folder.id, history=history)])
        database.save_progress(progress.record.uid, pack(progress))

    def _write_output(self, database: SqliteStore, record: Record) -> None:
        if output := self._folder.last_output():
            database.save_output(record.uid, output)

    @contextlib.contextmanager
    def _in_turn(self) -> Iterator[None]:
        """SQLite's waiters poll, so on a busy machine some starve. Here they sleep in a queue instead."""
        descriptor = os.open(self._runs.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:  # on a thread, because the holder may have been stopped for good
                waiter = threading.Thread(target=fcntl.flock, args=(descriptor, fcntl.LOCK_EX), daemon=True)
                waiter.start()
                waiter.join(_QUEUE_SECONDS)
            yield
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except OverQuota:
            raise
        except (OSError, sqlite3.Error, UserError) as error:
            self._cause = self._cause or getattr(error, "strerror", None) or str(error)


def _check(quota: Quota, record: Record, running: Sequence[Record]) -> None:
    sizes = [each.size for each in (record, *running)]
    for allowed, amounts, flag, show in (
        (quota.sandboxes, [1] * len(sizes), "", "{:.0f} at once".format),
        (quota.cpu, [size.cpu for size in sizes], "--cpu", format_cores),
        (quota.memory, [size.memory_bytes for size in sizes], "--memory", format_size),
    ):
        if allowed is None:
            continue
        head = f"the quota of the owner {record.owner} is {show(allowed)}"
        if amounts[0] is None:
            raise OverQuota(f"{head}, and this run has no limit; give {flag}")
        if round(total := sum(filter(None, amounts)), 6) > allowed:
            raise OverQuota(f"{head}, and this run would make it {show(total)}; wait for one to end, or raise it")
