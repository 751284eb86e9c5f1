"""The numbered log of starts, kills and ends that `/v1/events` streams and resumes from."""

import asyncio
import os
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable

import msgspec

from sandbox_exporter.fleet.fleet import Change, Kind
from sandbox_exporter.model import Record
from sandbox_exporter.query.caller import Caller
from sandbox_exporter.query.waiters import Waiters
from sandbox_exporter.store.server_store import BATCH_SECONDS

KEPT_EVENTS = 4096  # and older ones that a reader has yet to take
_MOST_KEPT_BYTES = 16 << 20
_PIECE_BYTES = 6 << 10
_KEEP_ALIVE_TICKS = 15


class EventLog:
    """Every reader goes through the one log at its own pace, so none has a copy."""

    def __init__(self, as_stored: Callable[[list[Record]], Awaitable[list[Record]]]) -> None:
        """An event is shown only after `as_stored`, so that a crash cannot lose a record that a client has seen."""
        self.waiters = Waiters()
        self.listeners: list[Callable[[Kind, Record], None]] = []  # told of each event as it is shown
        self._as_stored = as_stored
        self._run = os.urandom(4).hex()
        self._count = 0
        self._kept: deque[bytes] = deque()
        self._kept_bytes = 0
        self._readers: dict[object, int] = {}  # how many events each is past
        self._news = asyncio.Event()
        self._ticks = 0
        self._unshown: list[tuple[Kind, Record]] = []
        self._showing: asyncio.Task[None] | None = None

    def on_change(self, change: Change) -> None:
        if change.kind == "deleted":
            self.forget(change.record.uid)
        elif change.kind != "changed":
            self._unshown.append((change.kind, change.record))
            if self._readers:
                self._start_showing()
            elif len(self._unshown) == 1:  # nobody is waiting, so the store may take its time
                asyncio.get_running_loop().call_later(BATCH_SECONDS, self._start_showing)
        self.waiters.tell(change.record.uid, change.record.id, change.record.source.pod)

    def forget(self, uid: str) -> None:
        """A deleted record is not sent again."""
        self._unshown = [each for each in self._unshown if each[1].uid != uid]
        mark = b'"uid":%b' % msgspec.json.encode(uid)
        self._kept = deque(b"" if mark in message else message for message in self._kept)
        self._kept_bytes = sum(map(len, self._kept))

    def tick(self) -> None:
        self._ticks += 1
        if self._ticks % _KEEP_ALIVE_TICKS == 0:
            self._wake_readers()

    async def read(self, last_id: str | None, caller: Caller) -> AsyncGenerator[bytes, None]:
        """The events after that one, or from now on, in pieces. It ends where the reader has fallen off the log."""
        reader, showing = object(), self._start_showing()
        if showing:
            await asyncio.shield(showing)
        self._readers[reader] = self._count if last_id is None else self._number_in(last_id)
        self._start_showing()
        try:
            yield b": connected\n\n"
            while True:
                if self._readers[reader] == self._count:
                    await self._news.wait()
                if self._count - self._readers[reader] > len(self._kept):
                    return
                yield self._next_piece(reader, caller) or b": keep-alive\n\n"
        finally:
            del self._readers[reader]

    async def drained(self) -> None:
        while showing := self._start_showing():
            await showing

    def _start_showing(self) -> asyncio.Task[None] | None:
        if self._unshown and not self._showing:
            self._showing = asyncio.create_task(self._show())
        return self._showing

    def _next_piece(self, reader: object, caller: Caller) -> bytes:
        behind, piece = self._count - self._readers[reader], b""
        while behind and len(piece) < _PIECE_BYTES:
            piece += _as_seen_by(caller, self._kept[-behind])
            behind -= 1
        self._readers[reader] = self._count - behind
        return piece

    def _number_in(self, last_id: str) -> int:
        """After an id from before a restart, all the kept events are new."""
        run, _, number = last_id.partition("-")
        seen = int(number) if run == self._run and number.isdecimal() and len(number) < 19 else 0
        return min(max(seen, self._count - len(self._kept)), self._count)

    def _wake_readers(self) -> None:
        self._news.set()
        self._news.clear()

    async def _show(self) -> None:
        try:
            while self._unshown:
                events, self._unshown = self._unshown, []
                records = await self._as_stored([record for _, record in events])
                for (kind, _), record in zip(events, records, strict=True):
                    for listener in self.listeners:
                        listener(kind, record)
                    self._count += 1
                    head = f"id: {self._run}-{self._count}\nevent: {kind}\ndata: ".encode()
                    self._kept.append(head + msgspec.json.encode(record) + b"\n\n")
                    self._kept_bytes += len(self._kept[-1])
                wanted = max(KEPT_EVENTS, self._count - min(self._readers.values(), default=self._count))
                while len(self._kept) > wanted or self._kept_bytes > _MOST_KEPT_BYTES:
                    self._kept_bytes -= len(self._kept.popleft())
                self._wake_readers()
                if self._unshown and not self._readers:
                    asyncio.get_running_loop().call_later(BATCH_SECONDS, self._start_showing)
                    break
        finally:
            self._showing = None


def _as_seen_by(caller: Caller, message: bytes) -> bytes:
    if caller.owners is None or not message:
        return message
    head, mark, data = message.partition(b"\ndata: ")
    record = msgspec.json.decode(data, type=Record)
    return head + mark + msgspec.json.encode(caller.view(record)) + b"\n\n" if caller.may_see(record.owner) else b""
