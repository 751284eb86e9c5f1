"""The routes, behind one gate."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from aiohttp import web

from sandbox_exporter.exposition.render import Exposition
from sandbox_exporter.health import Health
from sandbox_exporter.query.overview import Viewer
from sandbox_exporter.query.queries import Queries
from sandbox_exporter.supervisor.folder import Runs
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


class Backend(NamedTuple):
    """What the routes answer from."""

    queries: Queries
    viewer: Viewer
    exposition: Exposition
    runs: Runs
    health: Health
    on_tick: list[Callable[[], None]]


async def _ok(request: web.Request) -> web.Response:
    """No connection is accepted before the first reading, so healthy and ready are the same."""
    return web.Response(text="OK\n")


def build(
    backend: Backend, access: Access, connections: Connections, streams: Streams, headers: Mapping[str, str]
) -> web.Application:
    """`headers` are the user's, for every response."""
    queries = backend.queries
    snapshots, lookup = Snapshots(queries, streams), Lookup(queries, streams)
    overview = OverviewRoutes(queries, backend.viewer, connections)
    backend.on_tick.extend([snapshots.broadcast, overview.tick, connections.sweep, access.reread_tokens])
    public = [web.get(path, _ok) for path in ("/ping", "/-/healthy", "/-/ready")] + page.routes()

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(headers)

    private = [
        *MetricsRoutes(queries, backend.exposition, snapshots, connections).routes(),
        *SandboxRoutes(queries, lookup, snapshots, streams, access).routes(),
        *overview.routes(),
        *AdminRoutes(queries, backend.runs, lookup, streams, access, connections).routes(),
    ]
    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.add_routes(gated(route, connections, access) for route in private)
    app.add_routes(gated(route, connections, None) for route in public)
    if headers:
        app.on_response_prepare.append(add_headers)
    return app
