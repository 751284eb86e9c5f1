"""A sandbox's snapshot, once or as a stream."""

import time
from collections import Counter

import msgspec
from aiohttp import web

from sandbox_exporter.analysis.snapshot import IncompleteReading
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.query.queries import HasEnded, Queries
from sandbox_exporter.web.answers import failed_reading
from sandbox_exporter.web.streams import Channel, Streams

_FRESH_SECONDS = 0.01  # requests this close together share a reading
_encode = msgspec.json.Encoder().encode


class Snapshots:
    def __init__(self, queries: Queries, streams: Streams) -> None:
        self._queries = queries
        self._streams = streams
        self._channels: dict[Sandbox, Channel] = {}
        self._watchers: Counter[Sandbox] = Counter()
        self._last: tuple[Sandbox | None, float, bytes] = (None, 0, b"")

    async def once(self, sandbox: Sandbox) -> web.Response:
        return web.Response(body=await self._fresh(sandbox), content_type="application/json")

    async def watch(self, request: web.Request, sandbox: Sandbox) -> web.StreamResponse:
        first = _event(await self._fresh(sandbox))
        channel = self._channels.setdefault(sandbox, Channel())
        self._watchers[sandbox] += 1
        try:
            with self._queries.streaming(sandbox):
                return await self._streams.join(request, channel, first)
        finally:
            self._watchers[sandbox] -= 1
            if not self._watchers[sandbox]:
                del self._channels[sandbox], self._watchers[sandbox]

    def broadcast(self) -> None:
        for sandbox, channel in self._channels.items():
            try:
                channel.send(_event(_encode(self._queries.last_snapshot(sandbox))))
            except HasEnded:
                channel.close()
            except IncompleteReading:
                channel.send(b": no reading\n\n")

    async def _fresh(self, sandbox: Sandbox) -> bytes:
        subject, taken, body = self._last
        if subject is sandbox and time.monotonic() - taken < _FRESH_SECONDS:
            return body
        try:
            body = _encode(await self._queries.snapshot(sandbox))
        except IncompleteReading as error:
            raise failed_reading(str(error)) from error
        self._last = (sandbox, time.monotonic(), body)
        return body


def _event(body: bytes) -> bytes:
    return b"data: %b\n\n" % body
