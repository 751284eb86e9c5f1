"""`/metrics` and `/metrics/watch`."""

import asyncio
import time
from collections.abc import Callable

from aiohttp import web
from isal import isal_zlib

from sandbox_exporter.exposition import formats
from sandbox_exporter.exposition.formats import Format
from sandbox_exporter.exposition.render import Page
from sandbox_exporter.fleet.monitor import Monitor
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.web.access import EXECD_HEADER
from sandbox_exporter.web.answers import Refusal, failed_reading
from sandbox_exporter.web.snapshots import Ended, Snapshots

_TURN_SECONDS = 0.003  # rendering gives the event loop a turn this often
_GZIP_WINDOW_BITS = 31
_LARGE_BYTES = 64 << 10  # more than a socket is sure to take at once
_ENDED = "the sandbox is not running; /v1/sandboxes says why"


def choose_format(request: web.BaseRequest) -> Format:
    headers = request.headers
    named = formats.by_accept(headers.get("Accept", ""))
    asked = request.query.get("format", "").lower() if request.rel_url.raw_query_string else ""
    if asked == "json":
        return "json"
    if asked == "prometheus":
        return "prometheus"
    if asked:
        raise Refusal(400, "format must be json or prometheus")
    if named:
        return named
    return (
        "json" if EXECD_HEADER in headers or headers.get("User-Agent", "").startswith("OpenSandbox") else "prometheus"
    )


async def scrape(monitor: Monitor, *, openmetrics: bool, gzip: bool) -> bytearray:
    await monitor.refresh()
    compressor = isal_zlib.compressobj(1, wbits=_GZIP_WINDOW_BITS) if gzip else None
    body, turn_ends = bytearray(), time.monotonic() + _TURN_SECONDS
    for part in Page(monitor).families(openmetrics=openmetrics):
        body += compressor.compress(part) if compressor else part
        if time.monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + _TURN_SECONDS
    if compressor:
        body += compressor.flush()
    return body


class MetricsRoutes:
    def __init__(self, monitor: Monitor, snapshots: Snapshots, make_room: Callable[[], None]) -> None:
        self._monitor = monitor
        self._snapshots = snapshots
        self._make_room = make_room
        self._one_at_a_time = asyncio.Lock()
        # A request may join a scrape that has read nothing yet. So each is fresh, and a crowd costs no more than two.
        self._not_begun: dict[tuple[bool, bool], asyncio.Task[bytearray]] = {}

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/metrics", self._metrics), web.get("/metrics/watch", self._watch, allow_head=False)]

    async def _metrics(self, request: web.Request) -> web.Response:
        chosen = choose_format(request)
        if chosen == "json":
            try:
                return await self._snapshots.once(self._main())
            except Ended:
                raise failed_reading(_ENDED) from None
        gzip = formats.takes_gzip(request.headers.get("Accept-Encoding", ""))
        form = (chosen == "openmetrics", gzip)
        if form not in self._not_begun:
            self._not_begun[form] = asyncio.create_task(self._scrape(*form))
        body = await asyncio.shield(self._not_begun[form])
        if len(body) > _LARGE_BYTES:
            self._make_room()
        headers = {"Content-Type": formats.CONTENT_TYPES[chosen], "Vary": "Accept, Accept-Encoding"}
        return web.Response(body=body, headers=headers | ({"Content-Encoding": "gzip"} if gzip else {}))

    async def _scrape(self, openmetrics: bool, gzip: bool) -> bytearray:
        async with self._one_at_a_time:
            del self._not_begun[openmetrics, gzip]
            return await scrape(self._monitor, openmetrics=openmetrics, gzip=gzip)

    async def _watch(self, request: web.Request) -> web.StreamResponse:
        try:
            return await self._snapshots.watch(request, self._main())
        except Ended:
            raise failed_reading(_ENDED) from None

    def _main(self) -> Sandbox:
        sandbox = self._monitor.main_sandbox()
        if sandbox is None:
            raise Ended
        return sandbox
