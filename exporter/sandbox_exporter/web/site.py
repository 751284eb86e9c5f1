"""The routes of an exporter or of the hub, with the page and the health checks, behind one gate."""

from collections.abc import Callable, Mapping
from typing import Protocol

from aiohttp import web

from sandbox_exporter.health import Health
from sandbox_exporter.web import page
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.connections import Connections
from sandbox_exporter.web.gate import gated
from sandbox_exporter.web.streams import Streams

MAX_BODY_BYTES = 4096


class Site(Protocol):
    @property
    def health(self) -> Health: ...

    @property
    def on_tick(self) -> list[Callable[[], None]]:
        """Each of these is called every second."""

    def routes(self, access: Access, connections: Connections, streams: Streams) -> list[web.RouteDef]:
        """Those that need a credential, where any is set."""


async def _ok(request: web.Request) -> web.Response:
    """No connection is accepted before the first reading, so healthy and ready are the same."""
    return web.Response(text="OK\n")


def build(
    site: Site, access: Access, connections: Connections, streams: Streams, headers: Mapping[str, str]
) -> web.Application:
    """`headers` are the user's, for every response."""
    private = site.routes(access, connections, streams)
    public = [web.get(path, _ok) for path in ("/ping", "/-/healthy", "/-/ready")] + page.routes()
    site.on_tick.extend([connections.sweep, access.reread_tokens])

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(headers)

    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.add_routes(gated(route, connections, access) for route in private)
    app.add_routes(gated(route, connections, None) for route in public)
    if headers:
        app.on_response_prepare.append(add_headers)
    return app
