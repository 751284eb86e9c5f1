"""Follows the table `events`, for `/v1/events` and for waits. An event's id is the same on every replica."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

import msgspec

from sandbox_exporter.hub import changes
from sandbox_exporter.hub.database import Database
from sandbox_exporter.hub.store import HubStore
from sandbox_exporter.model import Record
from sandbox_exporter.model.newer import as_json
from sandbox_exporter.query.caller import Caller
from sandbox_exporter.query.waiters import Waiters
from sandbox_exporter.store.base import StoreError

POLL_SECONDS = 0.2
_KEEP_ALIVE_SECONDS = 15
_AT_ONCE = 50


class Events:
    def __init__(self, database: Database, store: HubStore, hub_id: str) -> None:
        self.waiters = Waiters()
        self._database = database
        self._store = store
        self._prefix = hub_id[:8]
        self._latest: int | None = None  # None while nobody listens
        self._readers = 0
        self._news = asyncio.Event()
        self._one_at_a_time = asyncio.Lock()
        self._shared: tuple[range, list[tuple[int, str, Record]]] = range(0), []

    async def poll(self) -> None:
        if not (self._readers or self.waiters):
            self._latest = None
            return
        with contextlib.suppress(StoreError):  # upkeep logs it
            earlier, self._latest = self._latest, await changes.last_event(self._database)
            self._shared = range(0), []
            if earlier != self._latest:
                self._news.set()
                self._news.clear()
                if earlier is not None and self.waiters:
                    ended = await self._database.fetch("SELECT uid FROM events WHERE number > $1", earlier)
                    self.waiters.tell(*(uid for (uid,) in ended))

    async def read(self, last_id: str | None, caller: Caller) -> AsyncGenerator[bytes, None]:
        """Each event comes with its record as it is now. It ends where the database fails, and the client resumes."""
        latest = await changes.last_event(self._database)
        done = latest if last_id is None else min(max(self._number_in(last_id), latest - changes.KEPT_EVENTS), latest)
        self._readers += 1
        try:
            yield b": connected\n\n"
            while True:
                if done >= (self._latest or 0):
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                            await self._news.wait()
                numbers = range(done + 1, min(self._latest or 0, done + _AT_ONCE) + 1)
                messages = [self._message(*each, caller) for each in await self._events(numbers)]
                done += len(numbers)
                yield b"".join(messages) or b": keep-alive\n\n"
        except StoreError:
            return
        finally:
            self._readers -= 1

    async def _events(self, numbers: range) -> list[tuple[int, str, Record]]:
        """Readers that have caught up ask for the same ones, and share one query."""
        async with self._one_at_a_time:
            if numbers and self._shared[0] != numbers:
                query = "SELECT number, kind, uid FROM events WHERE number BETWEEN $1 AND $2 ORDER BY number"
                rows = await self._database.fetch(query, numbers[0], numbers[-1])
                records = await self._store.by_uid([uid for _, _, uid in rows])
                self._shared = numbers, [(number, kind, records[uid]) for number, kind, uid in rows if uid in records]
            return self._shared[1] if numbers else []

    def _message(self, number: int, kind: str, record: Record, caller: Caller) -> bytes:
        if not caller.may_see(record.owner):
            return b""
        head = f"id: {self._prefix}-{number}\nevent: {kind}\ndata: ".encode()
        return head + msgspec.json.encode(as_json(caller.view(record))) + b"\n\n"

    def _number_in(self, last_id: str) -> int:
        """After an id from another database, all the kept events are new."""
        prefix, _, number = last_id.partition("-")
        return int(number) if prefix == self._prefix and number.isdecimal() and len(number) < 19 else 0
