"""Listening, and stopping."""

import asyncio
import asyncio.sslproto
import contextlib
import errno
import logging
import re
import socket
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, NamedTuple

from aiohttp import web

from sandbox_exporter.errors import UserError
from sandbox_exporter.memory_budget import MemoryBudget
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.connections import STALL_SECONDS, Connection, Connections
from sandbox_exporter.web.site import Site, build
from sandbox_exporter.web.streams import Streams

if TYPE_CHECKING:
    from sandbox_exporter.web.web_config import WebConfig

_BACKLOG = 4096
_ACCEPTS_PER_TURN = 64
_OWN_DESCRIPTORS = 3 * _ACCEPTS_PER_TURN  # connections not yet counted, the database, files open for one reading
_UNSTREAMED_CONNECTIONS = 64  # always left for scrapes and health checks
_SHUTDOWN_SECONDS = 0.3
_BUFFER_BYTES = 16 << 10


class ClientLimits(NamedTuple):
    streams: int
    descriptors: int
    memory: MemoryBudget
    body_bytes: int = 0  # for a route that reads a large body itself


class Address(NamedTuple):
    host: str  # empty for every interface
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        match = re.fullmatch(r"(?:\[([^]]+)\]|([^:\[\]/]*)):([0-9]{1,5})", text.strip())
        if not match or int(match[3]) > 65535:
            raise ValueError(f"{text!r} is not HOST:PORT; write it like 127.0.0.1:44772, [::1]:44772 or :44772")
        return cls(match[1] or match[2], int(match[3]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def bind(self) -> socket.socket:
        both = not self.host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both or ":" in self.host else socket.AF_INET
        try:
            return socket.create_server(self, family=family, dualstack_ipv6=both, backlog=_BACKLOG)
        except OSError as error:
            cause = "the port is in use" if error.errno == errno.EADDRINUSE else str(error.strerror).split(" (")[0]
            raise UserError(f"cannot listen on {self}: {cause}; give another --web.listen-address") from error


@contextlib.asynccontextmanager
async def serving(
    site: Site, listener: socket.socket, access: Access, web_config: "WebConfig | None", limits: ClientLimits
) -> AsyncIterator[None]:
    health = site.health
    tls = web_config.ssl_context if web_config else None
    most = min(limits.descriptors - _OWN_DESCRIPTORS, limits.memory.connections(tls=bool(tls)))
    most = max(most, 2 * _UNSTREAMED_CONNECTIONS)
    connections = Connections(health, most=most)
    streams = Streams(health, connections, most=min(limits.streams, most - _UNSTREAMED_CONNECTIONS))
    application = build(site, access, connections, streams, web_config.headers if web_config else {})

    runner = web.AppRunner(application, handler_cancellation=True, shutdown_timeout=_SHUTDOWN_SECONDS)
    await runner.setup()
    loop, manager = asyncio.get_running_loop(), runner.server
    assert manager is not None
    # aiohttp logs a malformed request with its text, which may hold a token.
    silent = logging.Logger("requests", logging.CRITICAL)
    _limit_buffers(listener)

    def connect() -> Connection:
        made = Connection(manager, loop=loop, access_log=silent, logger=silent, lingering_time=1, auto_decompress=False)
        made.body_bytes = limits.body_bytes
        return connections.admit(made)

    server = await loop.create_server(
        connect,
        sock=listener,
        backlog=_ACCEPTS_PER_TURN,
        ssl=tls,
        ssl_handshake_timeout=STALL_SECONDS if tls else None,
    )
    listener.listen(_BACKLOG)  # asyncio uses its one number for both
    try:
        yield
    finally:
        server.close()
        streams.close()
        await runner.cleanup()


def _limit_buffers(listener: socket.socket) -> None:
    """Left alone, the buffers of one client that never reads grow to megabytes, and we are charged for them."""
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
    with contextlib.suppress(OSError):  # gVisor lacks it
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _BUFFER_BYTES)
    asyncio.sslproto.SSLProtocol.max_size = _BUFFER_BYTES  # else 256 KiB for each connection
