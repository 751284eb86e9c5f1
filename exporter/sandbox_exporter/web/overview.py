"""`/v1/overview`. However many pages are open, each answer is made at most once a tick."""

import asyncio
import re

import msgspec
from aiohttp import web
from isal import igzip

from sandbox_exporter.exposition import formats
from sandbox_exporter.query.overview import Viewer
from sandbox_exporter.query.queries import Queries
from sandbox_exporter.web import answers
from sandbox_exporter.web.answers import Refusal
from sandbox_exporter.web.connections import Connections

_HEADERS = {"Cache-Control": "no-store", "Vary": "Accept-Encoding"}
_ANSWER_BYTES, _ROW_BYTES = 256 << 10, 1 << 10
_UID = re.compile(r"[\w-]{1,64}", re.ASCII)


class OverviewRoutes:
    def __init__(self, queries: Queries, viewer: Viewer, connections: Connections) -> None:
        self._queries = queries
        self._connections = connections
        self._viewer = viewer
        self._one_at_a_time = asyncio.Lock()
        self._bodies: dict[tuple[str | None, bool], bytes] = {}  # by uid, and whether compressed

    def tick(self) -> None:
        self._bodies.clear()

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/v1/overview", self._answer), web.get("/v1/overview/{uid}", self._answer)]

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        async with self._connections.reserving(request, _ANSWER_BYTES + _ROW_BYTES * self._queries.live_count):
            return await answers.sent(request, await self._response(request))

    async def _response(self, request: web.Request) -> web.Response:
        uid, gzip = request.match_info.get("uid"), formats.takes_gzip(request.headers.get("Accept-Encoding", ""))
        async with self._one_at_a_time:
            if (uid, False) not in self._bodies:
                self._bodies[uid, False] = await self._make(uid)
            if (uid, gzip) not in self._bodies:
                self._bodies[uid, gzip] = igzip.compress(self._bodies[uid, False], 1)
            body = self._bodies[uid, gzip]
        headers = _HEADERS | ({"Content-Encoding": "gzip"} if gzip else {})
        return web.Response(body=body, headers=headers, content_type="application/json")

    async def _make(self, uid: str | None) -> bytes:
        if uid is None:
            return msgspec.json.encode(await self._viewer.overview())
        if _UID.fullmatch(uid) and (detail := await self._viewer.detail(uid)):
            return msgspec.json.encode(detail)
        raise Refusal(404, "no run has that uid; its record may have been deleted or pruned")
