"""List, get, wait and snapshot, from the running sandboxes and the store."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from typing import NamedTuple

from sandbox_exporter.analysis.snapshot import LEAST_SPAN_SECONDS
from sandbox_exporter.clock import Clock
from sandbox_exporter.fleet.fleet import Fleet
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.model import Record, Snapshot
from sandbox_exporter.model.events import Deleted
from sandbox_exporter.query.caller import Caller
from sandbox_exporter.query.event_log import EventLog
from sandbox_exporter.store.base import Page, Selection
from sandbox_exporter.store.server_store import ServerStore
from sandbox_exporter.store.sqlite import NOT_ERASED
from sandbox_exporter.watch.sampler import Sampler

_POLL_SECONDS = 0.2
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


class Found(NamedTuple):
    record: Record
    sandbox: Sandbox | None  # while it runs or lingers here

    @property
    def is_ending(self) -> bool:
        """Its last process has gone, and its verdict is at most seconds away."""
        return self.sandbox is not None and self.sandbox.emptied is not None and not self.sandbox.final


class HasEnded(Exception):
    pass


class NotDeleted(Exception):
    pass


class Queries:
    def __init__(self, node: Node, caller: Caller) -> None:
        self._node = node
        self._caller = caller

    @property
    def live_count(self) -> int:
        return len(self._node.fleet.live)

    async def page(self, equal: Mapping[str, str], *, limit: int, cursor: int | None = None) -> Page:
        node, live = self._node, self._node.fleet.live
        node.take_notices()
        records, following = await node.store.page(Selection(equal, self._caller.owners), limit=limit, cursor=cursor)
        current = (live[each.uid].record() if each.uid in live and not each.reason else each for each in records)
        return Page([*map(self._caller.view, current)], following)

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
            stored = await node.store.newest(name, self._caller.owners)
            if stored is None or (sandbox := node.fleet.live.get(stored.uid)) is None:
                return Found(self._caller.view(stored), None) if stored else None
        node.sampler.refresh(sandbox.uid)
        return await self.current(sandbox)

    async def current(self, sandbox: Sandbox) -> Found:
        """A record that has been shown must be on the disk."""
        record = sandbox.record()
        await self._node.store.flush()
        return (
            Found(self._caller.view(record), sandbox)
            if sandbox.final is None or record.reason
            else await self.current(sandbox)
        )

    async def wait(self, found: Found) -> Found:
        """Until its end is final. The caller sets the time limit."""
        record, sandbox = found
        if sandbox:
            if not sandbox.final:
                await self._node.events.end_of(sandbox.uid)
            return await self.current(sandbox)
        while not record.reason:  # another process writes its record
            await asyncio.sleep(_POLL_SECONDS)
            record = await self._node.store.get(record.uid) or record
        return Found(self._caller.view(record), None)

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

    def history(self, found: Found) -> list[Snapshot]:
        return found.sandbox.history(self._node.wall_offset) if found.sandbox else []

    async def output(self, record: Record) -> bytes:
        return await self._node.store.on_disk(lambda disk: disk.output(record.uid)) or b""

    def events(self, last_id: str | None) -> AsyncGenerator[bytes, None]:
        return self._node.events.read(last_id, self._caller)

    async def delete(self, record: Record) -> None:
        node = self._node
        node.fleet.apply(Deleted(record.uid))
        node.events.forget(record.uid)
        erased = all(await node.store.call(lambda store: store.delete(record.uid)))
        if await node.store.get(record.uid):
            raise NotDeleted("the record could not be deleted from the disk; see the exporter's log")
        if not erased:
            raise NotDeleted(NOT_ERASED)

    def _visible(self, sandbox: Sandbox | None) -> Sandbox | None:
        """The host has no owner, so only a caller who may see everything sees it."""
        owner = sandbox.identity.owner if sandbox and sandbox.identity else ""
        return sandbox if self._caller.may_see(owner) else None
