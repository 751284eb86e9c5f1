"""List, get, wait and snapshot, from the running sandboxes and the store."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import NamedTuple

from sandbox_exporter.analysis.snapshot import LEAST_SPAN_SECONDS
from sandbox_exporter.clock import Clock
from sandbox_exporter.fleet.fleet import Fleet
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.model import Program, Record, Snapshot, Step
from sandbox_exporter.model.events import Deleted
from sandbox_exporter.query.caller import Caller
from sandbox_exporter.query.event_log import EventLog
from sandbox_exporter.query.stored import Found, StoredQueries
from sandbox_exporter.store.base import Page, Selection
from sandbox_exporter.store.server_store import ServerStore
from sandbox_exporter.watch.sampler import Sampler

_MOST_PROGRAMS = 100
_WHY_HIDDEN = {
    "namespace": "that sandbox's processes cannot be seen; run the exporter in the host's PID namespace",
    "isolated": "that sandbox has a kernel of its own, as under gVisor or Kata, so the host cannot see its processes",
}
_SECOND_READING_SECONDS = 0.6  # a supervisor publishes one within this


class Node(NamedTuple):
    """What one exporter answers from."""

    name: str
    is_sidecar: bool
    fleet: Fleet
    store: ServerStore
    sampler: Sampler
    events: EventLog
    clock: Clock
    take_notices: Callable[[], None]  # those that the kernel has waiting
    refresh_all: Callable[[], Awaitable[None]]
    main_sandbox: Callable[[], Sandbox | None]

    @property
    def wall_offset(self) -> float:
        return self.clock.wall() - self.clock.monotonic()


class HasEnded(Exception):
    pass


class CannotSee(Exception):
    pass


class Queries(StoredQueries):
    def __init__(self, node: Node, caller: Caller) -> None:
        super().__init__(node.store, node.events.waiters, caller)
        self._node = node

    @property
    def live_count(self) -> int:
        return len(self._node.fleet.live)

    async def page(self, selection: Selection, *, limit: int, cursor: int | None = None) -> Page:
        self._node.take_notices()
        return await super().page(selection, limit=limit, cursor=cursor)

    def watched(self, name: str) -> Sandbox | None:
        """The one with this id, while it runs or lingers here."""
        return self._visible(self._node.fleet.series.get(name))

    def main_sandbox(self) -> Sandbox | None:
        return self._visible(self._node.main_sandbox())

    async def find(self, name: str) -> Found | None:
        """The newest run with this id, pod name or container id."""
        node = self._node
        node.take_notices()
        if (sandbox := self.watched(name)) is None:
            stored = await super().find(name)
            if stored is None or (sandbox := node.fleet.live.get(stored.record.uid)) is None:
                return stored
        node.sampler.refresh(sandbox.uid)
        return await self.current(sandbox)

    async def current(self, sandbox: Sandbox) -> Found:
        """A record that has been shown must be on the disk."""
        (record,) = await self._node.store.annotated([sandbox.record()])
        if sandbox.final and not record.reason:
            return await self.current(sandbox)
        return Found(self._caller.view(record), sandbox)

    async def again(self, found: Found) -> Found:
        return await (self.current(found.sandbox) if found.sandbox else super().again(found))

    async def wait(self, found: Found) -> Found:
        if found.sandbox is None:
            return await super().wait(found)
        with self._waiters.listening(found.sandbox.uid) as news:
            while not found.sandbox.final:
                await news.wait()
                news.clear()
        return await self.current(found.sandbox)

    async def snapshot(self, sandbox: Sandbox) -> Snapshot:
        """From a fresh reading. Raises HasEnded or IncompleteReading."""
        sampler, clock = self._node.sampler, self._node.clock
        sampler.refresh(sandbox.uid)
        sampler.attend(sandbox.uid)
        since = sandbox.recent.since if sandbox.recent else 0
        if (wait := since + LEAST_SPAN_SECONDS - clock.monotonic()) > 0:
            await asyncio.sleep(wait)
            sampler.refresh(sandbox.uid)
        while (
            sandbox.latest.at <= since
            and sandbox.emptied is None
            and clock.monotonic() < since + _SECOND_READING_SECONDS
        ):
            await asyncio.sleep(LEAST_SPAN_SECONDS / 2)
            sampler.refresh(sandbox.uid)
        return self.last_snapshot(sandbox)

    def last_snapshot(self, sandbox: Sandbox) -> Snapshot:
        """As of the last reading or tick."""
        if sandbox.emptied is not None:
            raise HasEnded
        return sandbox.snapshot(self._node.wall_offset)

    def streaming(self, sandbox: Sandbox) -> contextlib.AbstractContextManager[None]:
        """Inside, it is read first on every tick."""
        return self._node.sampler.streaming(sandbox.uid)

    async def history(self, found: Found) -> list[Snapshot]:
        recent = found.sandbox.history(self._node.wall_offset) if found.sandbox else []
        return recent or await self.stored_history(found.record)

    def view_of_step(self, step: Step) -> Step:
        return self._caller.part(step)

    def processes(self, sandbox: Sandbox) -> list[Program]:
        """Now, the largest first. Raises HasEnded or CannotSee."""
        self._node.sampler.refresh(sandbox.uid)
        inspector = self._node.sampler.inspector(sandbox.uid)
        if sandbox.emptied is not None:
            raise HasEnded
        if inspector is None:
            raise CannotSee("this exporter does not read that sandbox's processes; its record has those that are known")
        found = inspector.programs_now(sandbox.latest)
        if isinstance(found, str):
            raise CannotSee(_WHY_HIDDEN[found])
        return found[:_MOST_PROGRAMS]

    async def output(self, record: Record) -> bytes:
        return await self._node.store.on_disk(lambda disk: disk.output(record.uid)) or b""

    def events(self, last_id: str | None) -> AsyncGenerator[bytes, None]:
        return self._node.events.read(last_id, self._caller)

    async def delete(self, record: Record) -> None:
        self._node.fleet.apply(Deleted(record.uid))
        self._node.events.forget(record.uid)
        await super().delete(record)

    async def _brought_up_to_date(self, records: list[Record]) -> list[Record]:
        live = self._node.fleet.live
        running = [live[each.uid].record() for each in records if each.uid in live and not each.reason]
        fresh = {each.uid: each for each in await self._node.store.annotated(running)} if running else {}
        return [fresh.get(each.uid, each) for each in records]

    def _visible(self, sandbox: Sandbox | None) -> Sandbox | None:
        """The host has no owner, so only a caller who may see everything sees it."""
        owner = sandbox.identity.owner if sandbox and sandbox.identity else ""
        return sandbox if self._caller.may_see(owner) else None
