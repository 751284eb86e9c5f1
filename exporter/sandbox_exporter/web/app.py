"""The routes, behind one gate."""

from collections.abc import Mapping

from aiohttp import web

from sandbox_exporter.fleet.monitor import Monitor
from sandbox_exporter.web import page
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.admin import AdminRoutes
from sandbox_exporter.web.connections import Connections
from sandbox_exporter.web.gate import gated
from sandbox_exporter.web.metrics import MetricsRoutes
from sandbox_exporter.web.overview import OverviewRoutes
from sandbox_exporter.web.sandboxes import Lookup, SandboxRoutes
from sandbox_exporter.web.snapshots import Snapshots
from sandbox_exporter.web.streams import Streams

MAX_BODY_BYTES = 4096


async def _ok(request: web.Request) -> web.Response:
    """No connection is accepted before the first reading, so healthy and ready are the same."""
    return web.Response(text="OK\n")


def build(
    monitor: Monitor, access: Access, connections: Connections, streams: Streams, headers: Mapping[str, str]
) -> web.Application:
    """`headers` are the user's, for every response."""
    snapshots, lookup = Snapshots(monitor, streams), Lookup(monitor, streams)
    public = [web.get(path, _ok) for path in ("/ping", "/-/healthy", "/-/ready")] + page.routes()

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(headers)

    private = [
        *MetricsRoutes(monitor, snapshots, connections).routes(),
        *SandboxRoutes(monitor, lookup, snapshots, streams, access).routes(),
        *OverviewRoutes(monitor, connections).routes(),
        *AdminRoutes(monitor, lookup, streams, access, connections).routes(),
    ]
    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.add_routes(gated(route, connections, access) for route in private)
    app.add_routes(gated(route, connections, None) for route in public)
    if headers:
        app.on_response_prepare.append(add_headers)
    return app
