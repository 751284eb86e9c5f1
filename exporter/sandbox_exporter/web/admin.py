"""The admin routes for sandboxes that `run` started: their output, and ending them."""

import asyncio
import contextlib

from aiohttp import web

from sandbox_exporter.fleet.monitor import Monitor
from sandbox_exporter.model import Record
from sandbox_exporter.supervisor.folder import NOT_A_RUN, POLL_SECONDS, RunFolder, is_run
from sandbox_exporter.web import answers
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.answers import Refusal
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
_FOLLOW = {"true": True, "1": True, "": True, "false": False, "0": False}


class AdminRoutes:
    def __init__(self, monitor: Monitor, lookup: Lookup, streams: Streams, access: Access) -> None:
        self._monitor = monitor
        self._lookup = lookup
        self._streams = streams
        self._access = access

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(f"{SANDBOX}/logs", self._logs, allow_head=False),
            web.post(f"{SANDBOX}/terminate", self._terminate),
        ]

    async def _logs(self, request: web.Request) -> web.StreamResponse:
        record, folder = await self._find(request)
        follow = _FOLLOW.get(request.query.get("follow", "false").lower())
        if follow is None:
            raise Refusal(400, "follow must be true or false")
        reader = folder.open_output()
        if reader is None:
            stored = await self._monitor.recorder.call(lambda database: database.output(record.uid))
            return web.Response(body=next(filter(None, stored), b""), headers=_TEXT)
        with contextlib.closing(reader):
            if not follow:
                return web.Response(body=reader.read(), headers=_TEXT)
            response = web.StreamResponse(headers=_TEXT)
            async with self._streams.slot():
                await response.prepare(request)
                while folder.is_supervised():
                    await response.write(reader.read())
                    await asyncio.sleep(POLL_SECONDS)
                await response.write(reader.read())
            return response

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
        return record, RunFolder(self._monitor.supervised.runs, record.id)
