"""The sandboxes of one exporter, from the first sight of each to its record."""

import asyncio
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from sandbox_exporter.analysis import endings
from sandbox_exporter.analysis.life import named
from sandbox_exporter.clock import Clock, from_iso
from sandbox_exporter.config import Config
from sandbox_exporter.fleet.accounts import Counts
from sandbox_exporter.fleet.events import EventLog, Kind
from sandbox_exporter.fleet.health import Health
from sandbox_exporter.fleet.inquiries import Inquiries
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.fleet.shelf import Shelf, is_suffixed
from sandbox_exporter.fleet.totals import Totals, WorkloadTotals
from sandbox_exporter.model import Identity, Record
from sandbox_exporter.runtimes.naming import Namer
from sandbox_exporter.store.database import Entry
from sandbox_exporter.store.leases import as_lost
from sandbox_exporter.store.recorder import Recorder


class Fleet:
    def __init__(
        self,
        *,
        config: Config,
        clock: Clock,
        recorder: Recorder,
        namers: Mapping[str, Namer],
        resumable: Iterable[Entry] = (),
    ) -> None:
        """`resumable` are the records that an earlier exporter left running."""
        self.live: dict[str, Sandbox] = {}  # by uid, from its naming until its final record
        self.shelf = Shelf(config.caps)
        self.totals = Totals(config)
        self.events = EventLog(recorder.flush)
        self.health = Health(started_at=round(clock.wall(), 3))
        self._clock = clock
        self._recorder = recorder
        self._inquiries = Inquiries(namers, self._review)
        self._resumable = {entry.cgroup: entry for entry in resumable if entry.cgroup}
        self._unnamed: dict[Sandbox, None] = {}
        self._totals_of: dict[Sandbox, WorkloadTotals] = {}
        self._waiters: dict[Sandbox, asyncio.Event] = {}
        self._checkpointed: dict[Sandbox, float | None] = {}

    def sampled(self) -> list[Sandbox]:
        """Those that the tick reads: the live ones, and those that may yet turn out to be sandboxes."""
        hopeful = [sandbox for sandbox in self._unnamed if self._inquiries.is_asking(sandbox)]
        return [sandbox for sandbox in (*self.live.values(), *hopeful) if sandbox.emptied_at is None]

    def begin(self, sandbox: Sandbox) -> None:
        self._unnamed[sandbox] = None
        self._inquiries.open(sandbox)
        self._review(sandbox)

    def killed(self, sandbox: Sandbox) -> None:
        if sandbox.series:
            self._announce("oom_kill", sandbox)

    def end(self, sandbox: Sandbox) -> None:
        """Its cgroup has given its verdict. The record is final once it has a name and the runtime has spoken."""
        sandbox.refresh, sandbox.cpu_changed = lambda now: None, lambda: False
        if not sandbox.series:
            sandbox.forget_history()
        self._unnamed.pop(sandbox, None)
        self._inquiries.keep_asking(sandbox)
        self._inquiries.wind_down(sandbox)
        self._review(sandbox)

    def finish(self, sandbox: Sandbox, record: Record) -> None:
        sandbox.final = record
        del self.live[sandbox.uid]
        self._checkpointed.pop(sandbox, None)
        self._totals_of.pop(sandbox).end(sandbox, record)
        self.health.inexact_ends += not record.usage.exact
        self.shelf.linger(sandbox, self._clock.monotonic())
        self._announce("ended", sandbox)
        if waiter := self._waiters.pop(sandbox, None):
            waiter.set()

    def add_unattributed(self, counts: Counts) -> None:
        if counts.oom_kills or counts.cpu_seconds > 0.001:
            totals = self.totals.unattributed()
            totals.oom_kills += counts.oom_kills
            totals.cpu_usage += counts.cpu_seconds

    def tick(self, now: float) -> None:
        self._inquiries.tick(now)
        self.shelf.expire(now)

    def checkpoint(self) -> None:
        """Saves the running records that have changed, so that one which is lost has recent values."""
        for sandbox in self.live.values():
            if sandbox.cgroup_key and self._checkpointed.get(sandbox) != sandbox.life.cpu_seconds:
                self._save(sandbox, sandbox.record())

    def settle(self) -> None:
        """At shutdown: ends that were waiting for the runtime are recorded with what is known."""
        for sandbox in self._inquiries.unsettled():
            self._review(sandbox, last_chance=True)
        self.checkpoint()

    def forget(self, record: Record) -> None:
        """Its record has been deleted, and nothing may bring it back."""
        self.events.forget(record.uid)
        for sandbox in self.shelf.ended():
            if sandbox.uid == record.uid:
                self.shelf.remove(sandbox)
                self._inquiries.close(sandbox)

    async def wait_for_end(self, sandbox: Sandbox) -> None:
        if not sandbox.final:
            await self._waiters.setdefault(sandbox, asyncio.Event()).wait()

    def _review(self, sandbox: Sandbox, *, last_chance: bool = False) -> None:
        now = self._clock.monotonic()
        identity = self._inquiries.name(sandbox, now, last_chance=last_chance)
        if identity and not sandbox.series:
            self._publish(sandbox, identity, now)
        elif identity and identity != sandbox.given_identity:
            self._rename(sandbox, identity, now)
        if sandbox.verdict is None or not sandbox.series:
            return
        word = self._inquiries.ending(sandbox)
        ending = endings.reconcile(sandbox.verdict, word)
        if sandbox.final:
            if ending.message != sandbox.final.message and word:
                sandbox.final = None
                sandbox.final = sandbox.record(ending)
                self._save(sandbox, sandbox.final)
            return
        waited = now - (sandbox.emptied_at or now)
        if word or last_chance or waited >= self._inquiries.patience(sandbox):
            self.finish(sandbox, sandbox.record(ending))

    def _publish(self, sandbox: Sandbox, identity: Identity, now: float) -> None:
        sandbox.given_identity = identity
        resumed = self._resume(sandbox)
        # The suffix that made its id unique stays with it.
        if resumed and is_suffixed(resumed.id, identity.id):
            identity = replace(identity, id=resumed.id)
        sandbox.identity = sandbox.series = self.shelf.claim(sandbox, identity, now)
        self._unnamed.pop(sandbox, None)
        self.live[sandbox.uid] = sandbox
        self._totals_of[sandbox] = self.totals.of(identity, now)
        self._totals_of[sandbox].add(sandbox)
        self.shelf.expose(sandbox)
        if resumed:
            self._save(sandbox, sandbox.record())
        else:
            self._announce("started", sandbox)
        if sandbox.counts()[2] > sandbox.old_news[2]:
            self.killed(sandbox)

    def _resume(self, sandbox: Sandbox) -> Record | None:
        entry = self._resumable.pop(sandbox.cgroup_key or "", None)
        if entry is None:
            return None
        earlier = entry.record
        # A key can recur (an inode in an ordinary folder; a host with no boot id), but a kernel's counter never falls.
        fell = sandbox.latest.source != "cgroup1" and (sandbox.life.cpu_seconds or 0) + 1e-6 < (
            earlier.usage.cpu_seconds or 0
        )
        if fell or not sandbox.adopted:
            self._recorder.save(as_lost(entry), entry.cgroup)
            return None
        sandbox.uid = earlier.uid
        sandbox.started_at = from_iso(earlier.started_at) if earlier.started_at else sandbox.started_at
        sandbox.life.resume(earlier.usage, self._clock.monotonic_at(sandbox.started_at))
        return earlier

    def _rename(self, sandbox: Sandbox, identity: Identity, now: float) -> None:
        """A late name goes into the record. The series keep their labels."""
        before, given, sandbox.given_identity = sandbox.identity, sandbox.given_identity, identity
        if before and given and identity.id == given.id:
            identity = replace(identity, id=before.id)
        elif not sandbox.final:
            if before and sandbox.series and before.id != sandbox.series.id:
                self.shelf.release(sandbox, before.id)
            identity = self.shelf.claim(sandbox, identity, now)
        sandbox.identity = identity
        if sandbox.final:
            sandbox.final = named(sandbox.final, identity)
        self._save(sandbox, sandbox.record())

    def _announce(self, kind: Kind, sandbox: Sandbox) -> None:
        record = sandbox.record()
        self._save(sandbox, record)
        self.events.add(kind, record)

    def _save(self, sandbox: Sandbox, record: Record) -> None:
        if sandbox.cgroup_key:
            self._recorder.save(record, sandbox.cgroup_key)
            if not sandbox.final:
                self._checkpointed[sandbox] = sandbox.life.cpu_seconds
