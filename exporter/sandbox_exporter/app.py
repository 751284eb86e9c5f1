"""Wires the exporter together, and runs its chores."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial

from sandbox_exporter.clock import Clock
from sandbox_exporter.config import Config
from sandbox_exporter.fleet.fleet import Change, Fleet
from sandbox_exporter.health import Health
from sandbox_exporter.hosts import node_name
from sandbox_exporter.inspector import Inspection
from sandbox_exporter.memory_budget import MemoryBudget
from sandbox_exporter.model import Record
from sandbox_exporter.model.events import SaveDue
from sandbox_exporter.query.event_log import EventLog
from sandbox_exporter.query.queries import Node
from sandbox_exporter.runtimes.name_resolver import REPLAY_SECONDS, NameResolver
from sandbox_exporter.runtimes.scope import Scope
from sandbox_exporter.runtimes.unwatched import Unfound, record_missed_runs
from sandbox_exporter.scope_watcher import ScopeWatcher
from sandbox_exporter.sources import procfs
from sandbox_exporter.sources.files import Descriptors
from sandbox_exporter.sources.machine import Machine
from sandbox_exporter.store.histories import ended_in_trouble, pack_history
from sandbox_exporter.store.server_store import ServerStore
from sandbox_exporter.store.sqlite import SqliteStore
from sandbox_exporter.supervisor.served import ServedRuns
from sandbox_exporter.tasks import every, running_tasks
from sandbox_exporter.watch.cgroup_keys import is_there
from sandbox_exporter.watch.notifier import Notifier
from sandbox_exporter.watch.restart import Notes, state_of
from sandbox_exporter.watch.runs import WatchContext
from sandbox_exporter.watch.sampler import Sampler

TICK_SECONDS = 1.0
_UPKEEP_SECONDS = 10
_RESCAN_SECONDS = 60
_CHECKPOINT_SECONDS = 120
_SAVED_AT_ONCE = 50  # between turns of the event loop
_SPARE_DESCRIPTORS = 512  # beyond the streams: other clients, the database, files opened for one reading


class App:
    def __init__(
        self,
        scope: Scope,
        config: Config,
        *,
        state_dir: str | None,
        clock: Clock,
        environ: Mapping[str, str] = os.environ,
    ) -> None:
        """Raises UserError for a scope that cannot be watched, before anything is written."""
        self.config = config
        self.on_tick: list[Callable[[], None]] = []
        self.on_event: list[Callable[[str, Record], None]] = []
        self.health = Health(started_at=round(clock.wall(), 3))
        self.machine = Machine(scope.procfs)
        self.memory_budget = MemoryBudget.of_this_process()
        self.descriptors = Descriptors.leaving(config.caps.streams + _SPARE_DESCRIPTORS)
        self.descriptors.allow(self.memory_budget.held_descriptors(0))
        self._scope = scope
        self._clock = clock
        self._state_dir = state_dir
        self._name = node_name(scope.node_name)
        self._fleet = Fleet(config, self._name)
        self._sampler = Sampler(self._fleet, clock, per_tick=config.caps.sampled_each_second + 1)  # and the host
        self._notifier = Notifier(self.descriptors)
        self._watcher = ScopeWatcher(scope, config, self.descriptors, self._notifier, clock, environ)
        self._unfound = Unfound(self._watcher.namers.runtimes)
        self._boot_id = procfs.boot_id(scope.procfs)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[Node]:
        """Inside, the first reading is done."""
        fleet, namers = self._fleet, self._watcher.namers
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self._notifier.close)
            store = self._store = ServerStore(
                self._state_dir, self.config.records, self._clock, scope=self._watcher.name
            )
            stack.callback(store.close)
            self._generation = store.generation
            notes = self._notes = Notes(await store.notes(), await store.on_disk(SqliteStore.unended) or (), store.note)
            await stack.enter_async_context(namers.connected(notes.last_seen))
            events = EventLog(store.annotated)
            events.listeners += self.on_event
            fleet.subscribe(self._save)
            fleet.subscribe(events.on_change)
            self.on_tick.append(events.tick)
            stack.push_async_callback(events.drained)
            context = WatchContext(
                fleet,
                self._notifier,
                self._sampler,
                notes,
                self.health,
                self._clock,
                boot_id=self._boot_id,
                inspection=self._inspection(),
            )
            context.listener = self._resolver = NameResolver(namers.by_kind, context)
            served = self._served = ServedRuns(store, context)
            started_at = self._clock.wall()
            stack.callback(self._save_last)
            stack.enter_context(self._watcher.watching(context, self.machine, ignores=served.owns))
            await store.mark_lost(partial(is_there, boot_id=self._boot_id))
            stack.push_async_callback(served.close)
            await served.upkeep()
            chores = (
                (TICK_SECONDS, self._tick),
                (_UPKEEP_SECONDS, self._upkeep),
                (_RESCAN_SECONDS, self._rescan),
                (_CHECKPOINT_SECONDS, self._checkpoint),
            )
            await stack.enter_async_context(
                running_tasks(self._catch_up(context, started_at), *(every(*chore) for chore in chores))
            )
            yield Node(
                name=self._name,
                is_sidecar=self._scope.is_sidecar,
                fleet=fleet,
                store=store,
                sampler=self._sampler,
                events=events,
                clock=self._clock,
                take_notices=self._notifier.drain,
                refresh_all=self._refresh_all,
                main_sandbox=partial(self._watcher.main_sandbox, fleet),
            )

    def describe(self) -> str:
        return self._watcher.describe(self._fleet)

    def _inspection(self) -> Inspection:
        inspection = Inspection(self.config, self._scope.procfs)
        inspection.log.take_baseline(self._clock.monotonic())
        self.health.reads_kernel_log = int(inspection.log.is_readable)
        self.health.sees_processes = int(self._watcher.sees_processes())
        return inspection

    def _save(self, change: Change) -> None:
        # A supervisor stores its own run's record, but knows nothing of steps.
        if (change.sandbox.cgroup_key or (change.kind == "ended" and change.record.steps)) and change.kind != "deleted":
            keeps_history = change.kind == "ended" and ended_in_trouble(change.record)
            history = pack_history(change.sandbox.history(self._clock.wall_at(0))) if keeps_history else None
            self._store.save(change.record, change.sandbox.cgroup_key, state_of(change), history)

    def _save_last(self) -> None:
        self._resolver.close()
        for uid in list(self._fleet.live):
            self._fleet.apply(SaveDue(uid, is_last=True))
        self._notes.note_alive(self._clock.wall())

    async def _refresh_all(self) -> None:
        self._notifier.drain()
        await self._served.caught_up()
        await self._sampler.refresh_live()
        health, fleet, store, namers = self.health, self._fleet, self._store, self._watcher.namers
        health.oom_blind = sum(1 for each in fleet.live.values() if each.latest.oom_kills is None and not each.emptied)
        health.polled_paths, health.overflows = self._notifier.polled_paths, self._notifier.overflows
        health.sandboxes_over_cap, health.lingering_over_cap = (
            fleet.series.sandboxes_over_cap,
            fleet.series.lingering_over_cap,
        )
        health.workloads_over_cap, health.inexact_ends = (
            fleet.totals.over_cap(self._clock.monotonic()),
            fleet.inexact_ends,
        )
        health.kubernetes_up, health.engine_up = namers.kubernetes_up(), namers.engine_up()
        health.records_writable, health.record_write_errors = int(store.writable), store.write_errors
        health.databases_set_aside, health.records_set_aside = store.databases_set_aside, store.damaged_records

    async def _catch_up(self, context: WatchContext, started_at: float) -> None:
        if self._watcher.namers.runtimes and self._notes.last_seen:
            await asyncio.sleep(REPLAY_SECONDS)
            await record_missed_runs(
                self._watcher.namers.runtimes, self._resolver, self._store, context, until=started_at
            )
        self._notes.note_alive(self._clock.wall())
        await self._store.flush()

    async def _tick(self) -> None:
        fleet = self._fleet
        if self._scope.pod_uid:
            self._watcher.main_sandbox(fleet)  # notes the main container while it is there
        await self._sampler.tick(self._tell_listeners)
        self.descriptors.allow(self.memory_budget.held_descriptors(len(fleet.live) + len(fleet.series.ended())))
        self._served.tick()
        self._resolver.tick(self._clock.monotonic())
        fleet.tick(self._clock.monotonic())
        if self._generation != self._store.generation:  # the new file lacks the running sandboxes
            self._generation = self._store.generation
            await self._checkpoint(even_unchanged=True)
            await self._served.upkeep()

    def _tell_listeners(self) -> None:
        for listener in self.on_tick:
            listener()

    async def _upkeep(self) -> None:
        self._notifier.retry_polled()
        self._notes.note_alive(self._clock.wall())
        if self._watcher.namers.runtimes:
            self.health.unfound_containers = self._unfound.count(self._watcher.container_ids())
        await self._store.maintain()
        await self._served.upkeep()

    async def _rescan(self) -> None:
        self.memory_budget = MemoryBudget.of_this_process()  # a pod can be resized
        self._watcher.rescan()
        await self._store.mark_lost(partial(is_there, boot_id=self._boot_id))

    async def _checkpoint(self, *, even_unchanged: bool = False) -> None:
        """So that a sandbox whose end is missed has recent values."""
        for number, uid in enumerate(list(self._fleet.live), start=1):
            self._fleet.apply(SaveDue(uid, even_unchanged=even_unchanged))
            if number % _SAVED_AT_ONCE == 0:
                await asyncio.sleep(0)
