"""The numbered log of starts, kills and ends that `/v1/events` streams and resumes from."""

import asyncio
import os
from collections import deque
from collections.abc import Awaitable, Callable
from itertools import islice
from typing import Literal

import msgspec

from sandbox_exporter.model import Record

Kind = Literal["started", "oom_kill", "ended"]

KEPT_EVENTS = 4096


class EventLog:
    def __init__(self, committed: Callable[[], Awaitable[None]]) -> None:
        """An event is shown only after `committed`, so that a crash cannot lose a record that a client has seen."""
        self.on_events: Callable[[bytes], None] = lambda messages: None
        self._committed = committed
        self._run = os.urandom(4).hex()
        self._count = 0
        self._kept: deque[bytes] = deque(maxlen=KEPT_EVENTS)
        self._unshown: list[tuple[Kind, Record]] = []
        self._showing: asyncio.Task[None] | None = None

    def add(self, kind: Kind, record: Record) -> None:
        self._unshown.append((kind, record))
        self._showing = self._showing or asyncio.create_task(self._show())

    def after(self, last_id: str) -> bytes:
        """The kept events that follow one. After an id from before a restart, that is all of them."""
        run, _, number = last_id.partition("-")
        seen = int(number) if run == self._run and number.isdecimal() and len(number) < 19 else 0
        return b"".join(islice(self._kept, max(len(self._kept) - (self._count - seen), 0), None))

    async def drained(self) -> None:
        if self._showing:
            await self._showing

    async def _show(self) -> None:
        try:
            while self._unshown:
                events, self._unshown = self._unshown, []
                await self._committed()
                messages = []
                for kind, record in events:
                    self._count += 1
                    head = f"id: {self._run}-{self._count}\nevent: {kind}\ndata: ".encode()
                    messages.append(head + msgspec.json.encode(record) + b"\n\n")
                self._kept.extend(messages)
                self.on_events(b"".join(messages))
        finally:
            self._showing = None
