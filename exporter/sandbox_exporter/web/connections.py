"""Keeps clients that stall from using up the descriptors or the memory that a scrape needs."""

import time
from collections.abc import Callable

from aiohttp import web

from sandbox_exporter.fleet.health import Health

Connection = web.RequestHandler  # aiohttp's protocol

STALL_SECONDS = 10  # to send the first request, or to take some of an answer
_IDLE_SECONDS = 300  # between requests
_MAX_UNSENT_BYTES = 32 << 20  # over all clients


class Connections:
    def __init__(self, health: Health, *, most: int, monotonic: Callable[[], float] = time.monotonic) -> None:
        self._health = health
        self._most = most
        self._monotonic = monotonic
        self._resting: dict[Connection, float] = {}  # until when, longest at rest first
        self._busy: set[Connection] = set()
        self._unsent: dict[Connection, tuple[int, float]] = {}  # how much, and since when it has been no less

    def admit(self, connection: Connection) -> Connection:
        """At the cap, the connection that has done nothing for longest makes room."""
        while len(self._resting) + len(self._busy) >= self._most and self._resting:
            self._drop(next(iter(self._resting)))
        self._resting[connection] = self._monotonic() + STALL_SECONDS
        return connection

    def begin(self, connection: Connection) -> None:
        self._resting.pop(connection, None)
        self._busy.add(connection)

    def end(self, connection: Connection) -> None:
        self._busy.discard(connection)
        self._resting[connection] = self._monotonic() + _IDLE_SECONDS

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
            if now - since >= STALL_SECONDS or total - size > _MAX_UNSENT_BYTES:
                total -= size
                self._drop(connection)

    def _drop(self, connection: Connection) -> None:
        self._resting.pop(connection, None)
        if connection.transport:
            self._health.clients_dropped += 1
            connection.transport.abort()
