"""`/metrics` and `/metrics/watch`."""

import asyncio
import time
from collections.abc import Iterator
from itertools import chain

from aiohttp import web
from isal import isal_zlib

from sandbox_exporter.exposition import formats
from sandbox_exporter.exposition.formats import Format
from sandbox_exporter.exposition.render import Exposition, Page
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.query.queries import HasEnded, Queries
from sandbox_exporter.web.access import EXECD_HEADER
from sandbox_exporter.web.answers import Refusal, failed_reading
from sandbox_exporter.web.connections import Connections
from sandbox_exporter.web.grants import GRANT, PerRequest
from sandbox_exporter.web.snapshots import Snapshots

_TURN_SECONDS = 0.003  # rendering gives the event loop a turn this often
_GZIP_WINDOW_BITS = 31
_PIECE_BYTES = 128 << 10
_SCRAPE_BYTES, _ROW_BYTES = 768 << 10, 700  # a compressor and a few pieces; the reading of one sandbox
_ENDED = "the sandbox is not running; /v1/sandboxes says why"
_OF_ALL_OWNERS = "/metrics tells of all owners, so it needs a token without `owners`; ask /v1/sandboxes/ID/metrics"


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


def pieces(page: Page, *, openmetrics: bool, gzip: bool) -> Iterator[bytes]:
    """The page a piece at a time, so that memory does not grow with it."""
    compressor = isal_zlib.compressobj(1, wbits=_GZIP_WINDOW_BITS) if gzip else None
    parts, size = [], 0
    for part in page.parts(openmetrics=openmetrics):
        parts.append(part)
        size += len(part)
        if size >= _PIECE_BYTES:
            yield compressor.compress(b"".join(parts)) if compressor else b"".join(parts)
            parts, size = [], 0
    yield compressor.compress(b"".join(parts)) + compressor.flush() if compressor else b"".join(parts)


class MetricsRoutes:
    def __init__(
        self, queries: PerRequest[Queries], exposition: Exposition, snapshots: Snapshots, connections: Connections
    ) -> None:
        self._queries = queries
        self._exposition = exposition
        self._snapshots = snapshots
        self._connections = connections
        self._one_at_a_time = asyncio.Lock()
        # A request may join a reading that has not begun. So each is fresh, and a crowd shares them.
        self._not_begun: asyncio.Task[Page] | None = None

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/metrics", self._metrics), web.get("/metrics/watch", self._watch, allow_head=False)]

    async def _metrics(self, request: web.Request) -> web.StreamResponse:
        chosen = choose_format(request)
        if chosen == "json":
            try:
                return await self._snapshots.once(self._main(request))
            except HasEnded:
                raise failed_reading(_ENDED) from None
        if request[GRANT].caller.owners is not None:
            raise Refusal(403, _OF_ALL_OWNERS)
        gzip = formats.takes_gzip(request.headers.get("Accept-Encoding", ""))
        headers = {"Content-Type": formats.CONTENT_TYPES[chosen], "Vary": "Accept, Accept-Encoding"}
        headers |= {"Content-Encoding": "gzip"} if gzip else {}
        async with self._connections.reserving(request, _SCRAPE_BYTES + _ROW_BYTES * self._queries(request).live_count):
            self._not_begun = self._not_begun or asyncio.create_task(self._read())
            body = pieces(await asyncio.shield(self._not_begun), openmetrics=chosen == "openmetrics", gzip=gzip)
            first, second = next(body), next(body, None)
            if second is None or request.method == "HEAD":
                return web.Response(body=first, headers=headers)
            response, turn_ends = web.StreamResponse(headers=headers), time.monotonic() + _TURN_SECONDS
            await response.prepare(request)
            for piece in chain((first, second), body):
                await self._connections.send(request, response, piece)
                if time.monotonic() > turn_ends:
                    await asyncio.sleep(0)
                    turn_ends = time.monotonic() + _TURN_SECONDS
            return response

    async def _read(self) -> Page:
        async with self._one_at_a_time:
            self._not_begun = None
            return await self._exposition.page()

    async def _watch(self, request: web.Request) -> web.StreamResponse:
        try:
            return await self._snapshots.watch(request, self._main(request))
        except HasEnded:
            raise failed_reading(_ENDED) from None

    def _main(self, request: web.Request) -> Sandbox:
        sandbox = self._queries(request).main_sandbox()
        if sandbox is None and request[GRANT].caller.owners is not None:
            raise Refusal(403, _OF_ALL_OWNERS)
        if sandbox is None:
            raise HasEnded
        return sandbox
