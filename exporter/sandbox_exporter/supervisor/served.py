"""The sandboxes that `run` supervises in our state folder. Their supervisors read them and write their records."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import Callable

from sandbox_exporter.analysis.verdict import as_running
from sandbox_exporter.clock import from_iso
from sandbox_exporter.inspector import Inspector
from sandbox_exporter.model import Record
from sandbox_exporter.model.events import Appeared, Closed, Deleted, Emptied, Named, Reported
from sandbox_exporter.sources.locate import CALLERS
from sandbox_exporter.store.base import Entry
from sandbox_exporter.store.leases import as_lost, mark_lost
from sandbox_exporter.store.server_store import ServerStore
from sandbox_exporter.store.sqlite import SqliteStore
from sandbox_exporter.supervisor.folder import Progress, RunFolder, Runs, unpack
from sandbox_exporter.supervisor.sweep import sweep
from sandbox_exporter.watch.cgroup_keys import CgroupKey
from sandbox_exporter.watch.notifier import MODIFY, Watch
from sandbox_exporter.watch.runs import WatchContext

log = logging.getLogger(__name__)

_CATCH_UP_SECONDS = 1.0  # a scrape waits no longer for a busy database
_SILENT_SECONDS = 0.4  # a supervisor that has published no reading for this long may have died


class _ServedRun:
    """Passes on what one supervisor publishes."""

    def __init__(
        self,
        number: int,
        progress: Progress,
        folder: RunFolder,
        context: WatchContext,
        on_ending: Callable[[bool], None],
    ) -> None:
        self.number: int | None = number  # of its row, until the database is replaced
        self.progress = progress
        self.folder = folder
        self._fleet = context.fleet
        self._inspection = context.inspection
        self._on_ending = on_ending

    def refresh(self, now: float) -> None:
        progress = self.folder.progress()
        if progress and progress.latest.at > self.progress.latest.at:
            self.take(progress)
        if progress.record.reason if progress else not os.path.isdir(self.folder.path):
            self._fleet.apply(Emptied(self.progress.record.uid, self.progress.latest.at))
            self._on_ending(progress is None)

    def take(self, progress: Progress) -> None:
        """An end is passed on only from the database, so that it is stored before it is announced."""
        self.progress, record = progress, progress.record
        self._fleet.apply(Reported(record.uid, as_running(record), progress.latest, progress.kills))

    tick = refresh

    def is_calm(self) -> bool:
        return False

    def cpu_changed(self) -> bool:
        return True

    def inspector(self) -> Inspector | None:
        """For a run with a cgroup that we can see."""
        cgroup = os.path.realpath(self.folder.cgroup_link)
        return Inspector(self._inspection, cgroup) if os.path.isdir(cgroup) else None

    def follower(self) -> None:
        return None

    def memory_now(self) -> int | None:
        return self.progress.latest.memory_unreclaimable


class ServedRuns:
    """Does nothing until a supervisor signals a change."""

    def __init__(self, store: ServerStore, context: WatchContext) -> None:
        self._runs = Runs(store.state_dir or "")
        self._store = store
        self._context = context
        self._live: dict[str, _ServedRun] = {}  # by uid
        self._generation = store.generation
        self._last: int | None = None
        self._watches: dict[str, Watch | None] = {}
        self._catching_up: asyncio.Task[None] | None = None
        self._has_news = self._has_orphans = self._has_deletions = False

    async def upkeep(self) -> None:
        """Starts to listen, or does so again where the state folder would not have it or was removed."""
        if self._store.state_dir is None:
            return
        files = {self._runs.change_file: self._on_change, self._runs.deletion_file: self._on_deletion}
        if unwatched := [path for path in files if not (self._watches.get(path) and os.path.exists(path))]:
            with contextlib.suppress(OSError):
                os.makedirs(self._runs.path, mode=0o700, exist_ok=True)
                for path in unwatched:
                    self._context.notifier.cancel(self._watches.pop(path, None))
                    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
                    self._watches[path] = self._context.notifier.watch(path, MODIFY, files[path])
        if unwatched or self._last is None:
            self._on_ending(True)
            await self.caught_up()

    async def caught_up(self) -> None:
        if self._catching_up:
            await asyncio.wait([self._catching_up], timeout=_CATCH_UP_SECONDS)

    def tick(self) -> None:
        now = time.monotonic()
        if any(
            now - run.progress.latest.at > _SILENT_SECONDS and not run.folder.is_supervised()
            for run in self._live.values()
        ):
            self._on_ending(True)

    async def close(self) -> None:
        for watch in self._watches.values():
            self._context.notifier.cancel(watch)
        await self.caught_up()

    def owns(self, path: str) -> bool:
        """Such a cgroup is no sandbox to discover: the run is counted from its record."""
        name = os.path.basename(path)
        return name == CALLERS or (self._store.state_dir is not None and self._runs.owns_cgroup(name))

    def _on_ending(self, may_be_orphan: bool) -> None:
        self._has_orphans |= may_be_orphan
        self._on_change()

    def _on_change(self, mask: int = 0, name: str = "") -> None:
        self._has_news = True
        self._catching_up = self._catching_up or asyncio.create_task(self._catch_up())

    def _on_deletion(self, mask: int, name: str) -> None:
        if mask:
            self._has_deletions = True
            self._on_change()

    async def _catch_up(self) -> None:
        try:
            while self._has_news:
                self._has_news = False
                await self._read_news()
                if self._has_deletions:
                    self._has_deletions = False
                    await self._forget_deleted()
        except Exception:  # the next change may well succeed
            log.exception("cannot follow the runs in %s", self._runs.state_dir)
        finally:
            self._catching_up = None

    async def _read_news(self) -> None:
        orphans, ask = [], self._store.on_disk
        if self._has_orphans:
            self._has_orphans = False
            orphans = [run for run in self._live.values() if not run.folder.is_supervised()]
            await ask(self._settle)
        if self._last is None:
            if (so_far := await ask(SqliteStore.runs_so_far)) is None:
                return
            self._last, rows = so_far
            for number, record, packed in rows:
                self._begin(number, RunFolder(self._runs, record.id).progress() or unpack(packed), is_baseline=True)
        if self._generation != self._store.generation:  # the numbers start again
            self._generation, self._last = self._store.generation, 0
            for each in self._live.values():
                each.number = None
        last, unended = self._last, [run.number for run in self._live.values() if run.number]
        for number, record, packed in await ask(lambda disk: disk.runs(after=last, unended=unended)) or ():
            progress, self._last = unpack(packed), max(number, self._last)
            run = self._live.get(record.uid)
            if run is None and number > last and self._context.fleet.get(record.uid) is None:
                run = self._begin(number, progress, is_baseline=False)
            if run and record.reason:
                self._finish(run, record, progress)
            elif run:
                run.number = number
        for run in orphans:
            if (record := run.progress.record).uid in self._live:  # its record was deleted, or the disk takes no writes
                seen = self._context.clock.wall_at(run.progress.latest.at)
                self._finish(run, record if record.reason else as_lost(Entry(record, seen)), run.progress)

    async def _forget_deleted(self) -> None:
        ended = [sandbox.uid for sandbox in self._context.fleet.series.ended()] if self._store.writable else []
        for uid in await self._store.on_disk(lambda disk: [each for each in ended if not disk.get(each)]) or ():
            self._context.fleet.apply(Deleted(uid))

    def _settle(self, database: SqliteStore) -> None:
        sweep(database, self._runs)
        mark_lost(database, self._runs.state_dir)

    def _begin(self, number: int, progress: Progress, *, is_baseline: bool) -> _ServedRun:
        record, context = progress.record, self._context
        run = self._live[record.uid] = _ServedRun(
            number, progress, RunFolder(self._runs, record.id), context, self._on_ending
        )
        first = progress.latest if is_baseline else progress.first
        context.fleet.apply(
            Appeared(
                uid=record.uid,
                first=first,
                started=progress.first.at,
                started_at=from_iso(record.started_at or ""),
                kills=progress.kills if is_baseline else (),
                is_baseline=is_baseline,
                inside=self._sandbox_around(progress),
            )
        )
        run.take(progress)
        context.sampler.add(record.uid, run, is_new=not is_baseline)
        context.fleet.apply(Named(record.uid, first.at, record.identity))
        return run

    def _sandbox_around(self, progress: Progress) -> str | None:
        fleet = self._context.fleet
        if progress.enclosing_run and (outer := fleet.series.get(progress.enclosing_run)) and not outer.cgroup_key:
            return outer.uid
        for sandbox in fleet.live.values():
            if sandbox.cgroup_key:
                _, inode, path = CgroupKey.parse(sandbox.cgroup_key)
                if inode in progress.enclosing_cgroups or not path:  # with no path, it is the whole machine
                    return sandbox.uid
        return None

    def _finish(self, run: _ServedRun, record: Record, progress: Progress) -> None:
        del self._live[record.uid]
        self._context.sampler.remove(record.uid)
        last = progress if progress.latest.at >= run.progress.latest.at else run.progress
        self._context.fleet.apply(Reported(record.uid, record, last.latest, last.kills))
        self._context.fleet.apply(Closed(record.uid))
