"""The routes, behind one gate."""

import logging
from collections.abc import Mapping

from aiohttp import web
from aiohttp.typedefs import Handler

from sandbox_exporter.fleet.monitor import Monitor
from sandbox_exporter.web import answers, page
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.admin import AdminRoutes
from sandbox_exporter.web.answers import Refusal
from sandbox_exporter.web.connections import Connections
from sandbox_exporter.web.metrics import MetricsRoutes
from sandbox_exporter.web.overview import OverviewRoutes
from sandbox_exporter.web.sandboxes import Lookup, SandboxRoutes
from sandbox_exporter.web.snapshots import Snapshots
from sandbox_exporter.web.streams import Streams

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 4096


async def _ok(request: web.Request) -> web.Response:
    """No connection is accepted before the first reading, so healthy and ready are the same."""
    return web.Response(text="OK\n")


def _gated(route: web.RouteDef, connections: Connections, access: Access | None) -> web.RouteDef:
    """Not a middleware, which would take a tenth off the rate of snapshots."""
    handler: Handler = route.handler

    async def gate(request: web.Request) -> web.StreamResponse:
        connection = request.protocol
        connections.begin(connection)
        try:
            if access and not access.admits_reader(request):
                await access.require_password(request)
            return await handler(request)
        except Refusal as refusal:
            return refusal.response
        except web.HTTPError as error:
            return answers.json({"error": error.reason}, status=error.status)
        except ConnectionError:
            return web.Response(status=400)  # the client has gone
        except Exception:
            log.exception("a request failed")
            return answers.failed_reading("an unexpected failure; see the exporter's log").response
        finally:
            connections.end(connection)

    return web.route(route.method, route.path, gate, **route.kwargs)


def build(
    monitor: Monitor, access: Access, connections: Connections, streams: Streams, headers: Mapping[str, str]
) -> web.Application:
    """`headers` are the user's, for every response."""
    snapshots, lookup = Snapshots(monitor, streams), Lookup(monitor, streams)
    public = [web.get(path, _ok) for path in ("/ping", "/-/healthy", "/-/ready")] + page.routes()

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(headers)

    private = [
        *MetricsRoutes(monitor, snapshots, connections.sweep).routes(),
        *SandboxRoutes(monitor, lookup, snapshots, streams, access).routes(),
        *OverviewRoutes(monitor).routes(),
        *AdminRoutes(monitor, lookup, streams, access).routes(),
    ]
    app = web.Application(client_max_size=MAX_BODY_BYTES)
    app.add_routes(_gated(route, connections, access) for route in private)
    app.add_routes(_gated(route, connections, None) for route in public)
    if headers:
        app.on_response_prepare.append(add_headers)
    return app
