"""The sandboxes that `run` supervises in our state folder. Their supervisors read them and write their records."""

import asyncio
import contextlib
import logging
import os
from collections import deque
from collections.abc import Callable
from operator import sub
from typing import TypeVar

from msgspec.structs import replace

from sandbox_exporter.analysis.life import Life
from sandbox_exporter.clock import Clock, from_iso
from sandbox_exporter.config import Config
from sandbox_exporter.fleet.cgroups import CgroupKeys
from sandbox_exporter.fleet.fleet import Fleet
from sandbox_exporter.fleet.sandbox import Sandbox, Tally
from sandbox_exporter.fleet.tracker import Context
from sandbox_exporter.model import Ending, Identity, Record
from sandbox_exporter.sources.locate import CALLERS
from sandbox_exporter.store.database import Database, Entry
from sandbox_exporter.store.leases import as_lost, mark_lost
from sandbox_exporter.store.recorder import Recorder
from sandbox_exporter.supervisor.folder import Progress, RunFolder, Runs, unpack
from sandbox_exporter.supervisor.sweep import sweep
from sandbox_exporter.watch.notifier import MODIFY, Watch

T = TypeVar("T")
log = logging.getLogger(__name__)

_CATCH_UP_SECONDS = 1.0  # a scrape waits no longer for a busy database
_SILENT_SECONDS = 0.4  # a supervisor that has published no reading for this long may have died
_LAG_TICKS = 3


class Run(Sandbox):
    def __init__(self, progress: Progress, folder: RunFolder, *, adopted: bool, config: Config, clock: Clock) -> None:
        record, self.folder = progress.record, folder
        life = Life(progress.first, progress.first.at)
        super().__init__(progress.first, life, adopted=adopted, config=config, clock=clock)
        self.take(progress)
        if adopted:
            life.outlive_kills()
            self.old_news = self.counts()
        self.uid = record.uid
        self.started_at = from_iso(record.started_at or "")
        self.given_identity = Identity(
            id=record.id, owner=record.owner, workload=record.workload, task=record.task, origin=record.source
        )
        self.announced_kills = self.life.oom_kills or 0

    def take(self, progress: Progress) -> None:
        """The supervisor has seen more readings than we have, so its sums and peaks stand."""
        life, usage = self.life, progress.record.usage
        self.progress = progress
        self.observe(progress.latest)
        life.resume(usage, life.started)
        life.cpu_seconds, life.throttled_seconds = usage.cpu_seconds, usage.cpu_throttled_seconds
        life.oom_kills = usage.oom_kills
        life.outlived_kills = max(life.outlived_kills, progress.outlived_kills)

    def tick(self, now: float) -> None:
        """By the supervisor's readings, which are not in step with our seconds."""
        if self.life.known is not self._ticked:
            super().tick(self.life.known.at)

    def record(self, ending: Ending | None = None) -> Record:
        if self.final:
            return self.final
        unended = {"reason": None, "reason_source": None, "exit_code": None, "message": None, "ended_at": None}
        return replace(self.progress.record, phase="running", findings=self.findings(), **unended)


class _Enclosure:
    """A sandbox with runs inside. What they use is in its counters too, and goes into the totals as theirs alone."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.runs: set[Run] = set()
        self._sandbox = sandbox
        self._of_ended_runs: Tally = (0, 0, 0, 0)
        self._earlier = deque([sandbox.old_news], maxlen=_LAG_TICKS)
        sandbox.own_part = self._own_part

    def tick(self) -> None:
        self._earlier.append(self._sandbox.life_counts())

    def release(self, run: Run) -> None:
        self.runs.remove(run)
        self._of_ended_runs = _total(self._of_ended_runs, _news(run))

    def _own_part(self, whole: Tally) -> Tally:
        # A live run's reading is older than ours, and a total cannot be taken back. So ours must be older still.
        counted = self._earlier[0] if self.runs and self._sandbox.emptied_at is None else whole
        cpu, throttled, kills, outlived = map(sub, counted, _total(self._of_ended_runs, *map(_news, self.runs)))
        return cpu, throttled, kills, min(outlived, kills)


def _news(run: Run) -> Tally:
    """Every kill in a run is one that the sandbox around it has outlived."""
    cpu, throttled, kills, _ = map(sub, run.life_counts(), run.old_news)
    return cpu, throttled if run.latest.cpu_quota_usage is not None else 0, kills, kills


def _total(*tallies: Tally) -> Tally:
    cpu, throttled, kills, outlived = map(sum, zip(*tallies, strict=True))
    return cpu, throttled, kills, outlived


class Supervised:
    """Does nothing until a supervisor rings the bell."""

    def __init__(self, fleet: Fleet, recorder: Recorder, context: Context) -> None:
        self.runs = Runs(recorder.state_dir)
        self._fleet = fleet
        self._recorder = recorder
        self._context = context
        self._numbers: dict[Run, int] = {}  # of the live runs' records
        self._databases_set_aside = recorder.set_aside
        self._enclosures: dict[Sandbox, _Enclosure] = {}
        self._enclosure_of: dict[Run, _Enclosure] = {}
        self._last: int | None = None
        self._watches: dict[str, Watch | None] = {}
        self._catching_up: asyncio.Task[None] | None = None
        self._has_news = self._has_orphans = self._has_deletions = False

    async def upkeep(self) -> None:
        """Starts to listen, or tries again where the state folder would not have it."""
        bells = {self.runs.bell: self._on_bell, self.runs.deletion_bell: self._on_deletion}
        if unwatched := [path for path in bells if not self._watches.get(path)]:
            with contextlib.suppress(OSError):
                os.makedirs(self.runs.path, mode=0o700, exist_ok=True)
                for path in unwatched:
                    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
                    self._watches[path] = self._context.notifier.watch(path, MODIFY, bells[path])
        if unwatched or self._last is None:
            self._has_orphans = True
            self._on_bell()
            await self.caught_up()

    async def caught_up(self) -> None:
        if self._catching_up:
            await asyncio.wait([self._catching_up], timeout=_CATCH_UP_SECONDS)

    def tick(self) -> None:
        now = self._context.clock.monotonic()
        for run in self._numbers:
            if now - run.latest.at > _SILENT_SECONDS and not run.folder.is_supervised():
                self._has_orphans = True
                self._on_bell()
        for sandbox, enclosure in list(self._enclosures.items()):
            enclosure.tick()
            if sandbox.final:
                del self._enclosures[sandbox]

    async def close(self) -> None:
        for watch in self._watches.values():
            self._context.notifier.cancel(watch)
        await self.caught_up()

    def owns(self, path: str) -> bool:
        """Such a cgroup is no sandbox to discover: the run is counted from its record."""
        name = os.path.basename(path)
        return name == CALLERS or self.runs.owns_cgroup(name)

    def _on_bell(self, mask: int = 0, name: str = "") -> None:
        self._has_news = True
        self._catching_up = self._catching_up or asyncio.create_task(self._catch_up())

    def _on_deletion(self, mask: int, name: str) -> None:
        if mask:
            self._has_deletions = True
            self._on_bell()

    async def _catch_up(self) -> None:
        try:
            while self._has_news:
                self._has_news = False
                await self._read_news()
                if self._has_deletions:
                    self._has_deletions = False
                    await self._forget_deleted()
        except Exception:  # the next bell may well succeed
            log.exception("cannot follow the runs in %s", self.runs.state_dir)
        finally:
            self._catching_up = None

    async def _read_news(self) -> None:
        orphans = []
        if self._has_orphans:
            self._has_orphans = False
            orphans = [run for run in self._numbers if not run.folder.is_supervised()]
            await self._ask(self._settle)
        if self._last is None:
            if (so_far := await self._ask(Database.runs_so_far)) is None:
                return
            self._last, rows = so_far
            for seq, record, packed in rows:
                self._begin(seq, record, unpack(packed), adopted=True)
        if self._databases_set_aside != self._recorder.set_aside:  # the numbers start again
            self._databases_set_aside, self._last = self._recorder.set_aside, 0
        last, unended = self._last, list(self._numbers.values())
        for seq, record, packed in await self._ask(lambda disk: disk.runs(after=last, unended=unended)) or ():
            progress, self._last = unpack(packed), max(seq, self._last)
            run = self._fleet.live.get(record.uid)
            if seq > last and run is None:
                run = self._begin(seq, record, progress, adopted=False)
            if isinstance(run, Run) and record.reason:
                self._finish(run, record, progress)
        for run in orphans:
            if not run.final:  # its record was deleted, or the disk takes no writes
                record, seen = run.progress.record, self._context.clock.wall_at(run.latest.at)
                self._finish(run, record if record.reason else as_lost(Entry(record, seen)), run.progress)

    async def _forget_deleted(self) -> None:
        ended = [sandbox.record() for sandbox in self._fleet.shelf.ended()] if self._recorder.writable else []
        for record in await self._ask(lambda disk: [each for each in ended if not disk.get(each.uid)]) or ():
            self._fleet.forget(record)

    async def _ask(self, query: Callable[[Database], T]) -> T | None:
        """Of the disk alone: no supervisor writes to the recorder's backlog."""
        answers = await self._recorder.call(lambda database: None if database.path == ":memory:" else query(database))
        return answers[-1] if answers else None

    def _settle(self, database: Database) -> None:
        sweep(database, self.runs)
        mark_lost(database, self.runs.state_dir, lambda cgroup: True)

    def _begin(self, seq: int, record: Record, progress: Progress, *, adopted: bool) -> Run:
        folder, context = RunFolder(self.runs, record.id), self._context
        if adopted:
            progress = folder.progress() or progress
        run = Run(progress, folder, adopted=adopted, config=context.config, clock=context.clock)
        self._numbers[run] = seq
        run.refresh, run.cpu_changed = lambda now: self._refresh(run), lambda: True
        if around := self._sandbox_around(progress):
            enclosure = self._enclosures[around] = self._enclosures.get(around) or _Enclosure(around)
            enclosure.runs.add(run)
            self._enclosure_of[run] = enclosure
        self._fleet.begin(run)
        return run

    def _sandbox_around(self, progress: Progress) -> Sandbox | None:
        if progress.enclosing_run and isinstance(outer := self._fleet.shelf.get(progress.enclosing_run), Run):
            return None if outer.final else outer
        for sandbox in self._fleet.live.values():
            if sandbox.cgroup_key:
                _, inode, path = CgroupKeys.parse(sandbox.cgroup_key)
                if inode in progress.enclosing_cgroups or not path:  # with no path, it is the whole machine
                    return sandbox
        return None

    def _refresh(self, run: Run) -> None:
        progress = run.folder.progress()
        if progress and progress.latest.at > run.latest.at:
            self._take(run, progress)
        if run.latest.at == run.progress.first.at:  # a snapshot must wait for a second reading
            run.measured_since = self._context.clock.monotonic() + _SILENT_SECONDS
        if progress.record.reason if progress else not os.path.isdir(run.folder.path):
            run.emptied_at = run.emptied_at or run.latest.at  # whoever asks about it now waits for its record
            self._has_orphans |= progress is None
            self._on_bell()

    def _take(self, run: Run, progress: Progress) -> None:
        run.take(progress)
        if (run.life.oom_kills or 0) > run.announced_kills:
            run.announced_kills = run.life.oom_kills or 0
            self._fleet.killed(run)

    def _finish(self, run: Run, record: Record, progress: Progress) -> None:
        del self._numbers[run]
        if progress.latest.at >= run.latest.at:
            self._take(run, progress)
        run.refresh, run.cpu_changed = lambda now: None, lambda: False
        run.emptied_at = run.life.started + (record.lifetime or 0)
        if enclosure := self._enclosure_of.pop(run, None):
            enclosure.release(run)
        self._fleet.finish(run, record)
