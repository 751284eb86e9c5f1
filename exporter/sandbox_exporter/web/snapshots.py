"""A sandbox's snapshot, once or as a stream."""

import asyncio

import msgspec
from aiohttp import web

from sandbox_exporter.analysis.snapshot import LEAST_SPAN_SECONDS, IncompleteReading
from sandbox_exporter.fleet.monitor import Monitor
from sandbox_exporter.fleet.sandbox import ATTENTION_SECONDS, Sandbox
from sandbox_exporter.web.answers import failed_reading
from sandbox_exporter.web.streams import Channel, Streams

_FRESH_SECONDS = 0.01  # requests this close together share a reading
_encode = msgspec.json.Encoder().encode


class Ended(Exception):
    pass


class Snapshots:
    def __init__(self, monitor: Monitor, streams: Streams) -> None:
        self._clock = monitor.clock
        self._streams = streams
        self._channels: dict[Sandbox, Channel] = {}
        self._last: tuple[Sandbox | None, float, bytes] = (None, 0, b"")
        monitor.on_tick.append(self._broadcast)

    async def once(self, sandbox: Sandbox) -> web.Response:
        return web.Response(body=await self._fresh(sandbox), content_type="application/json")

    async def watch(self, request: web.Request, sandbox: Sandbox) -> web.StreamResponse:
        first = _event(await self._fresh(sandbox))
        channel = self._channels.setdefault(sandbox, Channel())
        sandbox.watchers += 1
        try:
            return await self._streams.join(request, channel, first)
        finally:
            sandbox.watchers -= 1
            if not sandbox.watchers:
                del self._channels[sandbox]

    async def _fresh(self, sandbox: Sandbox) -> bytes:
        now, (subject, taken, body) = self._clock.monotonic(), self._last
        if subject is sandbox and now - taken < _FRESH_SECONDS:
            return body
        sandbox.refresh(now)
        sandbox.attended_until = max(sandbox.attended_until, now + ATTENTION_SECONDS)
        if now - sandbox.measured_since < LEAST_SPAN_SECONDS:
            await asyncio.sleep(sandbox.measured_since + LEAST_SPAN_SECONDS - now)
            sandbox.refresh(now := self._clock.monotonic())
        if sandbox.emptied_at is not None:
            raise Ended
        try:
            body = _encode(sandbox.snapshot())
        except IncompleteReading as error:
            raise failed_reading(str(error)) from error
        self._last = (sandbox, now, body)
        return body

    def _broadcast(self) -> None:
        for sandbox, channel in self._channels.items():
            if sandbox.emptied_at is not None:
                channel.close()
                continue
            try:
                channel.send(_event(_encode(sandbox.snapshot())))
            except IncompleteReading:
                channel.send(b": no reading\n\n")


def _event(body: bytes) -> bytes:
    return b"data: %b\n\n" % body
