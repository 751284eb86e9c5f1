"""Answers that stay open. No client can hold up another."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Mapping

from aiohttp import HttpVersion11, web

from sandbox_exporter.health import Health
from sandbox_exporter.web.answers import Refusal
from sandbox_exporter.web.connections import Connections

EVENT_STREAM = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class Channel:
    """Clients that get the same small messages, each framed once."""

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
    def __init__(self, health: Health, connections: Connections, *, most: int) -> None:
        self._health = health
        self._connections = connections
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

    async def join(self, request: web.Request, channel: Channel, first: bytes) -> web.StreamResponse:
        """Sends `first`, then the channel's messages, until the channel or the client closes."""
        response, transport = web.StreamResponse(headers=EVENT_STREAM), request.transport
        async with self.slot():
            await response.prepare(request)
            await response.write(first)
            if transport is None or transport.is_closing():
                return response
            channel.clients[transport] = request.version >= HttpVersion11
            try:
                await channel.closed.wait()
            finally:
                channel.clients.pop(transport, None)
        return response

    async def relay(
        self, request: web.Request, pieces: AsyncGenerator[bytes, None], headers: Mapping[str, str]
    ) -> web.StreamResponse:
        """Asks for each piece only once the client has taken the last."""
        response = web.StreamResponse(headers=headers)
        async with contextlib.aclosing(pieces), self.slot():
            first = await anext(pieces)  # before the headers, on which a client may act
            await response.prepare(request)
            if request.transport:
                request.transport.set_write_buffer_limits(1)
            await self._connections.send(request, response, first)
            async for piece in pieces:
                await self._connections.send(request, response, piece)
                await asyncio.sleep(0)  # a client that catches up quickly must not keep the loop to itself
        return response

    def close(self) -> None:
        self._most = 0
        for timeout in self._held:
            if not timeout.expired():
                timeout.reschedule(0)
