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


def build(
    monitor: Monitor, access: Access, connections: Connections, streams: Streams, headers: Mapping[str, str]
) -> web.Application:
    """`headers` are the user's, for every response."""
    snapshots, lookup = Snapshots(monitor, streams), Lookup(monitor, streams)
    public = [web.get(path, _ok) for path in ("/ping", "/-/healthy", "/-/ready")] + page.routes()
    public_paths = {route.path for route in public}

    @web.middleware
    async def gate(request: web.Request, handler: Handler) -> web.StreamResponse:
        connection = request.protocol
        connections.begin(connection)
        try:
            if request.path not in public_paths:
                await access.require_reader(request)
            return await handler(request)
        except Refusal as refusal:
            return refusal.response
        except web.HTTPError as error:
            allowed = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else None
            return answers.json({"error": error.reason}, status=error.status, headers=allowed)
        except ConnectionError:
            return web.Response(status=400)  # the client has gone
        except Exception:
            log.exception("a request failed")
            return answers.failed_reading("an unexpected failure; see the exporter's log").response
        finally:
            connections.end(connection)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(headers)

    app = web.Application(middlewares=[gate], client_max_size=MAX_BODY_BYTES)
    app.add_routes(MetricsRoutes(monitor, snapshots, connections.sweep).routes())
    app.add_routes(SandboxRoutes(monitor, lookup, snapshots, streams, access).routes())
    app.add_routes(OverviewRoutes(monitor).routes())
    app.add_routes(AdminRoutes(monitor, lookup, streams, access).routes())
    app.add_routes(public)
    if headers:
        app.on_response_prepare.append(add_headers)
    return app
