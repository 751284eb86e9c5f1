"""The hub's own `/metrics`. They tell nothing of any owner."""

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest

from sandbox_exporter import __version__
from sandbox_exporter.exposition.formats import CONTENT_TYPES
from sandbox_exporter.health import Health


class HubMetrics:
    def __init__(self, health: Health) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Gauge("sandbox_hub_build_info", "The version.", ["version"], registry=registry).labels(__version__).set(1)
        streams = Gauge("sandbox_hub_streams", "Streams and waits that are open.", registry=registry)
        streams.set_function(lambda: health.streams)
        self.records = Counter("sandbox_hub_records", "Records that were sent here.", ["result"], registry=registry)
        for result in ("accepted", "refused"):
            self.records.labels(result)
        self.refused_batches = Counter("sandbox_hub_refused_batches", "Malformed or too large.", registry=registry)
        self.nodes = Gauge("sandbox_hub_nodes", "Exporters that report to any replica.", registry=registry)
        self.database_up = Gauge("sandbox_hub_database_up", "1 where the database answers.", registry=registry)

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/metrics", self._answer)]

    async def _answer(self, request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(self._registry), headers={"Content-Type": CONTENT_TYPES["prometheus"]})
