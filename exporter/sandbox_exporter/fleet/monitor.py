"""Puts the fleet together and keeps it going: the tick, the slow chores, and fresh readings for a scrape."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

import psutil

from sandbox_exporter.analysis.life import Life, new_uid
from sandbox_exporter.clock import Clock
from sandbox_exporter.config import Config
from sandbox_exporter.fleet.cgroups import CgroupKeys, Cgroups
from sandbox_exporter.fleet.fleet import Fleet
from sandbox_exporter.fleet.health import Health
from sandbox_exporter.fleet.sampler import Sampler
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.fleet.scope import Runtimes, Scope, exporter_test
from sandbox_exporter.fleet.supervised import Supervised
from sandbox_exporter.fleet.tracker import Context, Place, Tracker
from sandbox_exporter.inspection import read, require_readable
from sandbox_exporter.memory_budget import MemoryBudget
from sandbox_exporter.sources import procfs
from sandbox_exporter.sources.devices import with_devices
from sandbox_exporter.sources.files import Descriptors, inode_of
from sandbox_exporter.sources.locate import Target, locate, open_tree
from sandbox_exporter.sources.machine import Machine
from sandbox_exporter.store.database import Database
from sandbox_exporter.store.recorder import Recorder
from sandbox_exporter.watch import layouts
from sandbox_exporter.watch.notifier import Notifier
from sandbox_exporter.watch.walker import is_kernel_tree

log = logging.getLogger(__name__)

TICK_SECONDS = 1.0
_RESCAN_SECONDS = 60
_UPKEEP_SECONDS = 10
_CHECKPOINT_SECONDS = 120
_FIRST_CONNECTION_SECONDS = 5
_SPARE_DESCRIPTORS = 512  # beyond the streams: other clients, the database, files opened for one reading


class Monitor:
    fleet: Fleet

    def __init__(
        self, scope: Scope, config: Config, *, state_dir: str, clock: Clock, environ: Mapping[str, str] = os.environ
    ) -> None:
        """Raises UserError for a scope that cannot be watched, before anything is written."""
        self.scope = scope
        self.config = config
        self.clock = clock
        self._process = psutil.Process()  # before Machine points psutil at another /proc
        self.machine = Machine(scope.procfs)
        self.sampler = Sampler(clock, per_tick=config.caps.sampled_each_second + 1)  # and the host
        self.on_tick: list[Callable[[], None]] = []
        self._state_dir = state_dir
        self._keys = CgroupKeys(procfs.boot_id(scope.procfs))
        self._main_container: str | None = None
        self._host: Sandbox | None = None
        self._cgroups: Cgroups | None = None
        self._target: Target | None = None

        self.memory_budget = MemoryBudget.of_this_process()
        budget = self._descriptors = Descriptors.leaving(config.caps.streams + _SPARE_DESCRIPTORS)
        budget.allow(self.memory_budget.held_descriptors(0))
        self.client_descriptors = budget.reserved
        self.notifier = Notifier(budget)
        if scope.discover or scope.pod_uid is not None:
            self._layout = layouts.from_flags(scope.discover, scope.pod_uid)
            self._tree = open_tree(scope.cgroupfs, scope.procfs, needed_by="--discover", budget=budget)
        else:
            target = locate(scope.cgroupfs, scope.procfs, scope.cgroup, scope.pid, environ=environ, budget=budget)
            require_readable(target, read(target, clock.monotonic()))
            self._target = target._replace(source=with_devices(target.source, target.process, config.disk_path))
        root = "" if self._target else self._tree.root
        self._runtimes = Runtimes(scope, root, config, self.notifier, clock, environ)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Inside, the first reading is done."""
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self.notifier.close)
            self.recorder = Recorder(self._state_dir, self.config.records, self.clock, lease_name=new_uid())
            stack.callback(self.recorder.close)
            tasks = [asyncio.create_task(follower) for follower in self._runtimes.followers()]
            stack.push_async_callback(_cancel, tasks)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FIRST_CONNECTION_SECONDS):
                    for connection in self._runtimes.connections():
                        await connection.tried.wait()
            self.fleet = Fleet(
                config=self.config,
                clock=self.clock,
                recorder=self.recorder,
                namers=self._runtimes.namers,
                resumable=[entry for entries in await self.recorder.call(Database.unended) for entry in entries],
            )
            stack.push_async_callback(self.fleet.events.drained)
            stack.callback(self.fleet.settle)
            context = Context(self.fleet, self.notifier, self.fleet.health, self.config, self.clock)
            self.supervised = Supervised(self.fleet, self.recorder, context)
            self._watch(stack, context)
            await self._mark_lost()
            stack.push_async_callback(self.supervised.close)
            await self.supervised.upkeep()
            chores = ((TICK_SECONDS, self._tick), (_UPKEEP_SECONDS, self._upkeep), (_RESCAN_SECONDS, self._rescan))
            tasks += [asyncio.create_task(_every(*chore)) for chore in (*chores, (_CHECKPOINT_SECONDS, self._save))]
            yield

    def describe(self) -> str:
        sandbox = self.main_sandbox()
        if self._target and sandbox and sandbox.identity:
            return f"the sandbox {sandbox.identity.id} from {sandbox.latest.source}"
        return f"{len(self.fleet.live)} sandboxes from cgroup2"

    def main_sandbox(self) -> Sandbox | None:
        """The one that `/metrics` describes as JSON: the one sandbox, the pod's main container, or else the host."""
        if self._host:
            return self._host
        own = [each for each in self.fleet.live.values() if each.cgroup_key and each.emptied_at is None]
        if self.scope.pod_uid and self._runtimes.kubernetes:
            main = self._runtimes.kubernetes.main_container(layouts.normal_uid(self.scope.pod_uid))
            by_name = {each.identity.origin.container: each for each in reversed(own) if each.identity}
            # With no container of that name, the first stands in. Once the main one has ended, none does.
            if main in by_name:
                self._main_container = main
            return by_name.get(self._main_container) if self._main_container else next(iter(own), None)
        return own[0] if own else None

    async def refresh(self) -> None:
        """Reads every live sandbox afresh."""
        self.notifier.drain()
        await self.supervised.caught_up()
        await self.sampler.refresh(list(self.fleet.live.values()))
        for totals in self.fleet.totals.workloads.values():
            totals.update()

    def health(self) -> Health:
        health, fleet, recorder = self.fleet.health, self.fleet, self.recorder
        health.cpu_usage = round(time.process_time(), 6)
        health.resident_memory = self._process.memory_info().rss
        health.oom_blind = sum(
            1 for each in fleet.live.values() if each.latest.oom_kills is None and not each.emptied_at
        )
        health.polled_paths, health.overflows = self.notifier.polled_paths, self.notifier.overflows
        health.sandboxes_over_cap = fleet.shelf.sandboxes_over_cap
        health.lingering_over_cap = fleet.shelf.lingering_over_cap
        health.workloads_over_cap = fleet.totals.over_cap(self.clock.monotonic())
        health.kubernetes_up, health.engine_up = self._runtimes.kubernetes_up(), self._runtimes.engine_up()
        health.records_writable, health.record_write_errors = int(recorder.writable), recorder.write_errors
        health.databases_set_aside = recorder.set_aside
        return health

    def _watch(self, stack: contextlib.AsyncExitStack, context: Context) -> None:
        target, keys, unattributed = self._target, self._keys, self.fleet.add_unattributed
        if target is None:
            holds_exporter = exporter_test(self._tree.root, self.scope.procfs)
            self._cgroups = Cgroups(
                self._tree,
                self._layout,
                context,
                keys=keys,
                unattributed=unattributed,
                ignores=lambda path, adopting: self.supervised.owns(path) or (adopting and holds_exporter(path)),
            )
            self._host = None if self.scope.is_sidecar else self._host_as_sandbox()
        elif self.scope.cgroup and target.tree and target.path not in (None, target.tree.root):
            # Through the walker, so that a cgroup made again at this path is followed too.
            target.source.close()
            layout = layouts.exactly(os.path.relpath(target.path or "", target.tree.root))
            self._cgroups = Cgroups(
                target.tree,
                layout,
                context,
                keys=keys,
                unattributed=unattributed,
                pinned=True,
                equip=lambda source: with_devices(source, None, self.config.disk_path),
            )
        else:
            v2_path = target.path if target.tree else None
            place = Place(
                keys.of(target.path, inode_of(target.path or "")),
                v2_path,
                pinned=True,
                ordinary=v2_path is not None and not is_kernel_tree(v2_path),
                started_at=target.started_at,
                identity=target.identity,
            )
            tracker = Tracker(target.source, place, context)
            stack.callback(tracker.close)
            tracker.start(adopting=True)
        if self._cgroups:
            stack.callback(self._cgroups.close)

    def _host_as_sandbox(self) -> Sandbox:
        first = self.machine.read_use(self.clock.monotonic())
        life = Life(first, self.clock.monotonic_at(self.machine.started_at))
        host = Sandbox(first, life, adopted=True, config=self.config, clock=self.clock)
        host.refresh, host.cpu_changed = lambda now: host.observe(self.machine.read_use(now)), lambda: True
        return host

    async def _tick(self) -> None:
        if self.scope.pod_uid:
            self.main_sandbox()  # notes the main container while it is there
        await self.sampler.tick([*filter(None, [self._host]), *self.fleet.sampled()], self._tell_listeners)
        self._descriptors.allow(
            self.memory_budget.held_descriptors(len(self.fleet.live) + len(self.fleet.shelf.ended()))
        )
        self.supervised.tick()
        self.fleet.tick(self.clock.monotonic())

    def _tell_listeners(self) -> None:
        for listener in self.on_tick:
            listener()

    async def _upkeep(self) -> None:
        self.notifier.retry_polled()
        await self.recorder.maintain()
        await self.supervised.upkeep()

    async def _rescan(self) -> None:
        self.memory_budget = MemoryBudget.of_this_process()  # a pod can be resized
        for namer in set(self._runtimes.namers.values()):
            namer.rescan()
        if self._cgroups:
            self._cgroups.rescan()
        await self._mark_lost()

    async def _mark_lost(self) -> None:
        for record in await self.recorder.mark_lost(self._keys.still_runs):
            if record.uid not in self.fleet.live:  # else it is a run, whose end is announced as it is counted
                self.fleet.events.add("ended", record)

    async def _save(self) -> None:
        self.fleet.checkpoint()


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    """On a fixed grid, so it never drifts. Turns that were missed, as in a frozen process, are skipped."""
    loop = asyncio.get_running_loop()
    due = loop.time()
    while True:
        due += seconds * (1 + max((loop.time() - due) // seconds, 0))
        await asyncio.sleep(due - loop.time())
        try:
            await chore()
        except Exception:  # the next turn may well succeed, and the other sandboxes need it
            log.exception("%s failed", chore.__name__)


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
