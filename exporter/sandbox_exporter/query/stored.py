"""List, get, wait, annotate and delete, from a `RecordStore`. An exporter and the hub each add what only they know."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import NamedTuple

from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.model import Record, Snapshot
from sandbox_exporter.query.caller import Caller
from sandbox_exporter.query.waiters import Waiters
from sandbox_exporter.store.annotations import Edit
from sandbox_exporter.store.base import Page, RecordStore, Selection

_POLL_SECONDS = 1  # for a change of which there is no news, such as one by another process


class Found(NamedTuple):
    record: Record
    sandbox: Sandbox | None  # while it runs or lingers in this process

    @property
    def is_ending(self) -> bool:
        """Its last process has gone, and its verdict is at most seconds away."""
        return self.sandbox is not None and self.sandbox.emptied is not None and not self.sandbox.final


class StoredQueries(ABC):
    def __init__(self, store: RecordStore, waiters: Waiters, caller: Caller) -> None:
        self._store = store
        self._waiters = waiters
        self._caller = caller

    async def page(self, selection: Selection, *, limit: int, cursor: int | None = None) -> Page:
        allowed = selection._replace(owners=self._caller.owners)
        records, following = await self._store.page(allowed, limit=limit, cursor=cursor)
        return Page([*map(self._caller.view, await self._brought_up_to_date(records))], following)

    async def find(self, name: str) -> Found | None:
        """The newest run with this id, pod name or container id."""
        return self._found(await self._store.newest(name, self._caller.owners))

    async def again(self, found: Found) -> Found:
        """The same run, as it is now."""
        return self._found(await self._store.get(found.record.uid)) or found

    async def appearance(self, name: str) -> Found:
        """Waits until there is a run of that name. The caller sets the time limit."""
        return await self._first(name, lambda: self.find(name))

    async def wait(self, found: Found) -> Found:
        """Until its end is final. The caller sets the time limit."""

        async def ended() -> Found | None:
            now = await self.again(found)
            return now if now.record.phase == "terminated" else None

        return await self._first(found.record.uid, ended)

    async def stored_history(self, record: Record) -> list[Snapshot]:
        return await self._store.history(record.uid)

    async def annotate(self, found: Found, edit: Edit) -> Found:
        if edit:
            await self._store.annotate(found.record.uid, edit)
        return await self.again(found)

    async def delete(self, record: Record) -> None:
        await self._store.delete(record.uid)

    @abstractmethod
    def events(self, last_id: str | None) -> AsyncGenerator[bytes, None]:
        """Server-sent events, after that one or from now on."""

    async def _brought_up_to_date(self, records: list[Record]) -> list[Record]:
        return records

    def _found(self, record: Record | None) -> Found | None:
        return Found(self._caller.view(record), None) if record and self._caller.may_see(record.owner) else None

    async def _first(self, name: str, look: Callable[[], Awaitable[Found | None]]) -> Found:
        with self._waiters.listening(name) as news:
            while (found := await look()) is None:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_POLL_SECONDS):
                        await news.wait()
                news.clear()
            return found
