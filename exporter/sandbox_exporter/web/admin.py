"""The admin routes for sandboxes that `run` started: their output, and ending them."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from aiohttp import web

from sandbox_exporter.model import Record
from sandbox_exporter.query.queries import Queries
from sandbox_exporter.supervisor.folder import NOT_A_RUN, POLL_SECONDS, RunFolder, Runs, is_run
from sandbox_exporter.supervisor.tail import KEPT_BYTES, TailReader
from sandbox_exporter.web import answers
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.answers import Refusal
from sandbox_exporter.web.connections import Connections
from sandbox_exporter.web.gate import described
from sandbox_exporter.web.grants import PerRequest
from sandbox_exporter.web.sandboxes import SANDBOX, Lookup
from sandbox_exporter.web.streams import Streams

# The output is whatever the sandbox chose to print, so no browser may take it for a page.
_TEXT = {
    "Content-Type": "text/plain; charset=utf-8",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": "sandbox; default-src 'none'",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",
}
_PIECE_BYTES = 16 << 10
_FOLLOW = {"true": True, "1": True, "": True, "false": False, "0": False}


async def _followed(folder: RunFolder, reader: TailReader) -> AsyncGenerator[bytes, None]:
    while True:
        runs = folder.is_supervised()
        yield (piece := reader.read(_PIECE_BYTES))
        if not (piece or runs):
            return
        if not piece:
            await asyncio.sleep(POLL_SECONDS)


class AdminRoutes:
    def __init__(
        self,
        queries: PerRequest[Queries],
        runs: Runs,
        lookup: Lookup,
        streams: Streams,
        access: Access,
        connections: Connections,
    ) -> None:
        self._connections = connections
        self._queries = queries
        self._runs = runs
        self._lookup = lookup
        self._streams = streams
        self._access = access

    def routes(self) -> list[web.RouteDef]:
        return [
            described(web.get(f"{SANDBOX}/logs", self._logs, allow_head=False), parameters=("follow",)),
            web.post(f"{SANDBOX}/terminate", self._terminate),
        ]

    async def _logs(self, request: web.Request) -> web.StreamResponse:
        record, folder = await self._find(request)
        follow = _FOLLOW.get(request.query.get("follow", "false").lower())
        if follow is None:
            raise Refusal(400, "follow must be true or false")
        if follow and (reader := folder.open_output()):
            with contextlib.closing(reader):
                return await self._streams.relay(request, _followed(folder, reader), _TEXT)
        async with self._connections.reserving(request, 2 * KEPT_BYTES):
            if (output := folder.last_output()) is None:
                output = await self._queries(request).output(record)
            return await answers.sent(request, web.Response(body=output, headers=_TEXT))

    async def _terminate(self, request: web.Request) -> web.Response:
        record, folder = await self._find(request)
        if record.reason:
            return answers.json(record)
        try:
            folder.ask_to_stop()
        except OSError as error:
            raise answers.failed_reading(f"cannot write to the state folder: {error.strerror}") from error
        return answers.json(record, status=202)

    async def _find(self, request: web.Request) -> tuple[Record, RunFolder]:
        self._access.require_admin(request)
        record, _ = await self._lookup.find(request)
        if not is_run(record):
            raise Refusal(409, NOT_A_RUN)
        return record, RunFolder(self._runs, record.id)
