"""Server-sent events. A message is framed once and handed to each client's socket, so none can hold up another."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Callable

from aiohttp import HttpVersion11, web

from sandbox_exporter.fleet.health import Health
from sandbox_exporter.web.answers import Refusal

_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_SOCKET_BUFFER_BYTES = 64 << 10  # left to grow, it would hide a client that never reads for hours


class Channel:
    """Clients that get the same messages."""

    def __init__(self) -> None:
        self.clients: dict[asyncio.Transport, bool] = {}  # whether each takes chunks: nginx asks in HTTP/1.0
        self.closed = asyncio.Event()

    def send(self, message: bytes) -> None:
        framed = (message, b"%x\r\n%b\r\n" % (len(message), message))
        for transport, chunked in self.clients.items():
            if not transport.is_closing():
                transport.write(framed[chunked])

    def close(self) -> None:
        self.clients.clear()
        self.closed.set()


class Streams:
    def __init__(self, health: Health, *, most: int) -> None:
        self._health = health
        self._most = most
        self._held: set[asyncio.Timeout] = set()

    @contextlib.asynccontextmanager
    async def slot(self, seconds: float | None = None) -> AsyncIterator[None]:
        """One of the places for streams and waits. Its body is cut short after that time, or at shutdown."""
        if len(self._held) >= self._most:
            self._health.clients_dropped += 1
            raise Refusal(503, f"{self._most} streams and waits are open, which is the cap", {"Retry-After": "5"})
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds) as timeout:
                self._held.add(timeout)
                self._health.streams += 1
                try:
                    yield
                finally:
                    self._held.remove(timeout)
                    self._health.streams -= 1

    async def serve(self, request: web.Request, channel: Channel, first: Callable[[], bytes]) -> web.StreamResponse:
        """Sends `first()`, then the channel's messages with no gap, until the channel or the client closes."""
        response, transport = web.StreamResponse(headers=_HEADERS), request.transport
        async with self.slot():
            await response.prepare(request)
            if transport is None or transport.is_closing():
                return response
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER_BYTES)
            greeting = Channel()
            greeting.clients[transport] = channel.clients[transport] = request.version >= HttpVersion11
            try:
                greeting.send(first())
                await channel.closed.wait()
            finally:
                channel.clients.pop(transport, None)
        return response

    def close(self) -> None:
        self._most = 0
        for timeout in self._held:
            if not timeout.expired():
                timeout.reschedule(0)
