"""Keeps clients that stall from using up the descriptors or the memory that a scrape needs."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable
from typing import cast

from aiohttp import web

from sandbox_exporter.health import Health

STALL_SECONDS = 10  # to send the first request, or to take some of an answer
_CROWDED_STALL_SECONDS = 0.5  # to take some of a large answer, while others wait for its memory
_IDLE_SECONDS = 300  # between requests
_MAX_UNSENT_BYTES = 32 << 20  # over all clients
_LARGE_ANSWERS_BYTES = 16 << 20  # the part of that for large answers
_MAX_REQUEST_BYTES = 24 << 10
_TOO_LARGE = (
    b"HTTP/1.1 413 Content Too Large\r\nConnection: close\r\n"
    b"Content-Type: application/json\r\nContent-Length: 36\r\n\r\n"
    b'{"error":"the request is too large"}'
)


class Connection(web.RequestHandler):
    """aiohttp's protocol, which by itself would hold a megabyte of headers for each client."""

    received = 0  # bytes since its last answer
    body_bytes = 0  # that a request may have beyond the usual
    _refused = False

    def data_received(self, data: bytes) -> None:
        self.received += len(data)
        if self.received <= _MAX_REQUEST_BYTES + self.body_bytes and not self._refused:
            super().data_received(data)
        elif self.transport and not self._refused:
            self._refused = True
            self.transport.write(_TOO_LARGE)
            # Closing on a client that is still sending would lose it the answer.
            asyncio.get_running_loop().call_later(1, self.transport.abort)


def connection_of(request: web.BaseRequest) -> Connection:
    return cast(Connection, request.protocol)


class Connections:
    def __init__(self, health: Health, *, most: int, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._health = health
        self._most = most
        self._monotonic = monotonic
        self._resting: dict[Connection, float] = {}  # until when, longest at rest first
        self._busy: set[Connection] = set()
        self._unsent: dict[Connection, tuple[int, float]] = {}  # how much, and since when it has been no less
        self._reserved: dict[Connection, int] = {}  # bytes for the large answer that each is getting
        self._waiting: dict[Connection, tuple[int, asyncio.Event]] = {}

    def admit(self, connection: Connection) -> Connection:
        """At the cap, the connection that has done nothing for longest makes room."""
        while len(self._resting) + len(self._busy) >= self._most and (idle := self._resting or self._waiting):
            self._drop(next(iter(idle)))
        self._resting[connection] = self._monotonic() + STALL_SECONDS
        return connection

    def begin(self, connection: Connection) -> None:
        self._resting.pop(connection, None)
        self._busy.add(connection)

    def end(self, connection: Connection) -> None:
        connection.received = 0
        self._busy.discard(connection)
        self._resting[connection] = self._monotonic() + _IDLE_SECONDS

    @contextlib.asynccontextmanager
    async def reserving(self, request: web.BaseRequest, size: int) -> AsyncIterator[None]:
        """Waits until there is memory for a large answer. Make it and send it inside."""
        connection, turn = connection_of(request), asyncio.Event()
        self._waiting[connection] = min(size, _LARGE_ANSWERS_BYTES), turn
        try:
            self._admit_waiting()
            await turn.wait()
            yield
        finally:
            self._waiting.pop(connection, None)
            self._reserved.pop(connection, None)
            self._admit_waiting()

    async def send(self, request: web.BaseRequest, response: web.StreamResponse, piece: bytes) -> None:
        """Writes one piece of an answer, and waits until the client has taken enough of it."""
        await response.write(piece)
        await request.writer.drain()
        self._unsent.pop(connection_of(request), None)

    def sweep(self) -> None:
        now = self._monotonic()
        for connection, until in list(self._resting.items()):
            used = until > now + STALL_SECONDS  # a new one has no transport until its TLS handshake is done
            if now >= until or (used and connection.transport is None):
                self._drop(connection)
        before, self._unsent = self._unsent, {}
        for connection in (*self._resting, *self._busy):
            if connection.transport and (size := connection.transport.get_write_buffer_size()):
                earlier, since = before.get(connection, (0, now))
                self._unsent[connection] = (size, since if size >= earlier else now)
        total = sum(size for size, _ in self._unsent.values())
        for connection, (size, since) in sorted(self._unsent.items(), key=lambda each: each[1][1]):
            patience = _CROWDED_STALL_SECONDS if self._waiting and connection in self._reserved else STALL_SECONDS
            if now - since >= patience or total - size > _MAX_UNSENT_BYTES:
                total -= size
                self._drop(connection)

    def _admit_waiting(self) -> None:
        """The newest first, so that a scrape does not time out behind a crowd that never reads."""
        while self._waiting:
            connection = next(reversed(self._waiting))
            size, turn = self._waiting[connection]
            if size + sum(self._reserved.values()) > _LARGE_ANSWERS_BYTES:
                return
            del self._waiting[connection]
            self._reserved[connection] = size
            turn.set()

    def _drop(self, connection: Connection) -> None:
        self._resting.pop(connection, None)
        self._waiting.pop(connection, None)
        self._busy.discard(connection)
        if connection.transport:
            self._health.clients_dropped += 1
            connection.transport.abort()
