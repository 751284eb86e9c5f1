"""`/v1/overview`. However many pages are open, each answer is made at most once a tick."""

import asyncio
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Protocol
from weakref import WeakValueDictionary

import msgspec
from aiohttp import web
from isal import igzip

from sandbox_exporter.exposition import formats
from sandbox_exporter.model.overview import Detail, Overview
from sandbox_exporter.query.caller import Caller
from sandbox_exporter.web import answers
from sandbox_exporter.web.answers import Refusal
from sandbox_exporter.web.connections import Connections
from sandbox_exporter.web.grants import GRANT

_HEADERS = {"Cache-Control": "no-store", "Vary": "Accept-Encoding"}
_ANSWER_BYTES, _ROW_BYTES = 256 << 10, 1 << 10
_KEPT_VIEWS = 8
_UID = re.compile(r"[\w-]{1,64}", re.ASCII)


class Views(Protocol):
    """The page's data, for one caller."""

    async def overview(self) -> Overview: ...

    async def detail(self, uid: str) -> Detail | None: ...


class OverviewRoutes:
    def __init__(
        self, views: Callable[[Caller], Views], row_count: Callable[[], int], connections: Connections
    ) -> None:
        self._views = lru_cache(_KEPT_VIEWS)(views)  # each keeps the rows that have not changed
        self._row_count = row_count
        self._connections = connections
        self._one_at_a_time: WeakValueDictionary[tuple[Caller, str | None], asyncio.Lock] = WeakValueDictionary()
        self._bodies: dict[tuple[Caller, str | None, bool], bytes] = {}  # by uid, and whether compressed

    def tick(self) -> None:
        self._bodies.clear()

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/v1/overview", self._answer), web.get("/v1/overview/{uid}", self._answer)]

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        async with self._connections.reserving(request, _ANSWER_BYTES + _ROW_BYTES * self._row_count()):
            return await answers.sent(request, await self._response(request))

    async def _response(self, request: web.Request) -> web.Response:
        uid, gzip = request.match_info.get("uid"), formats.takes_gzip(request.headers.get("Accept-Encoding", ""))
        caller = request[GRANT].caller
        async with self._one_at_a_time.setdefault((caller, uid), asyncio.Lock()):
            if (caller, uid, False) not in self._bodies:
                self._bodies[caller, uid, False] = await self._make(self._views(caller), uid)
            if (caller, uid, gzip) not in self._bodies:
                self._bodies[caller, uid, gzip] = igzip.compress(self._bodies[caller, uid, False], 1)
            body = self._bodies[caller, uid, gzip]
        headers = _HEADERS | ({"Content-Encoding": "gzip"} if gzip else {})
        return web.Response(body=body, headers=headers, content_type="application/json")

    async def _make(self, views: Views, uid: str | None) -> bytes:
        if uid is None:
            return msgspec.json.encode(await views.overview())
        if _UID.fullmatch(uid) and (detail := await views.detail(uid)):
            return msgspec.json.encode(detail)
        raise Refusal(404, "no run has that uid; its record may have been deleted or pruned")
