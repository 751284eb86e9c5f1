"""An exporter's routes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from aiohttp import web

from sandbox_exporter.exposition.render import Exposition
from sandbox_exporter.health import Health
from sandbox_exporter.query.caller import EVERYONE
from sandbox_exporter.query.overview import Viewer
from sandbox_exporter.query.queries import Node, Queries
from sandbox_exporter.supervisor.folder import Runs
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.admin import AdminRoutes
from sandbox_exporter.web.connections import Connections
from sandbox_exporter.web.grants import per_request
from sandbox_exporter.web.live import LiveRoutes
from sandbox_exporter.web.metrics import MetricsRoutes
from sandbox_exporter.web.overview import OverviewRoutes
from sandbox_exporter.web.sandboxes import Lookup, SandboxRoutes
from sandbox_exporter.web.snapshots import Snapshots
from sandbox_exporter.web.steps import StepRoutes
from sandbox_exporter.web.streams import Streams


class Backend(NamedTuple):
    """What the routes answer from."""

    node: Node
    exposition: Exposition
    runs: Runs
    health: Health
    on_tick: list[Callable[[], None]]

    def routes(self, access: Access, connections: Connections, streams: Streams) -> list[web.RouteDef]:
        node, queries = self.node, per_request(partial(Queries, self.node))
        snapshots, lookup = Snapshots(Queries(node, EVERYONE), streams), Lookup(queries, streams)
        overview = OverviewRoutes(partial(Viewer, node), lambda: len(node.fleet.live), connections)
        live = LiveRoutes(queries, lookup, snapshots)
        self.on_tick.extend([snapshots.broadcast, overview.tick])
        return [
            *MetricsRoutes(queries, self.exposition, snapshots, connections).routes(),
            *SandboxRoutes(queries, lookup, streams, access).routes(),
            *live.routes(),
            *StepRoutes(node, queries, lookup, live, access).routes(),
            *overview.routes(),
            *AdminRoutes(queries, self.runs, lookup, streams, access, connections).routes(),
        ]
