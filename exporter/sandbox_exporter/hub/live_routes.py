"""The routes of a running sandbox, which the hub passes on to its node."""

import urllib.parse

import msgspec
from aiohttp import web

from sandbox_exporter.hub.queries import HubQueries
from sandbox_exporter.hub.relay import Relay
from sandbox_exporter.model import Record
from sandbox_exporter.model.newer import as_json
from sandbox_exporter.web import answers
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.answers import Refusal
from sandbox_exporter.web.gate import described
from sandbox_exporter.web.grants import GRANT, PerRequest
from sandbox_exporter.web.sandboxes import SANDBOX, Lookup
from sandbox_exporter.web.steps import NO_SUCH_STEP, read_beginning, read_ending
from sandbox_exporter.web.streams import EVENT_STREAM, Streams


class LiveRoutes:
    def __init__(
        self, queries: PerRequest[HubQueries], lookup: Lookup, relay: Relay, streams: Streams, access: Access
    ) -> None:
        self._queries = queries
        self._lookup = lookup
        self._relay = relay
        self._streams = streams
        self._access = access

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(f"{SANDBOX}/metrics", self._snapshot),
            web.get(f"{SANDBOX}/metrics/watch", self._watch, allow_head=False),
            web.get(f"{SANDBOX}/history", self._history),
            web.get(f"{SANDBOX}/processes", self._processes),
            web.post(f"{SANDBOX}/steps", self._begin_step),
            web.post(f"{SANDBOX}/steps/{{index}}/end", self._end_step),
            described(web.get(f"{SANDBOX}/logs", self._only_on_the_node), parameters=("follow",)),
            web.post(f"{SANDBOX}/terminate", self._only_on_the_node),
        ]

    async def _snapshot(self, request: web.Request) -> web.Response:
        return await self._passed_on(request, await self._running(request), "metrics")

    async def _watch(self, request: web.Request) -> web.StreamResponse:
        record = await self._running(request)
        pieces = self._relay.stream(record, request[GRANT].caller, _path(record, "metrics/watch"))
        return await self._streams.relay(request, pieces, EVENT_STREAM)

    async def _history(self, request: web.Request) -> web.Response:
        record, _ = await self._lookup.find(request)
        if record.phase == "terminated":
            return answers.json(await self._queries(request).stored_history(record))
        return await self._passed_on(request, record, "history")

    async def _processes(self, request: web.Request) -> web.Response:
        return await self._passed_on(request, await self._running(request), "processes")

    async def _begin_step(self, request: web.Request) -> web.Response:
        self._access.require_writer(request)
        body = msgspec.json.encode(await read_beginning(request))
        return await self._passed_on(request, await self._running(request), "steps", body)

    async def _end_step(self, request: web.Request) -> web.Response:
        """A step that has ended, as with its sandbox, needs no node."""
        self._access.require_writer(request)
        index = await read_ending(request)
        record, _ = await self._lookup.find(request)
        step = next((each for each in record.steps if each.index == index), None)
        if record.phase == "terminated" and step is None:
            raise Refusal(404, NO_SUCH_STEP)
        if step and (step.ended_at or record.phase == "terminated"):
            return answers.json(step)
        return await self._passed_on(request, record, f"steps/{index}/end", b"{}")

    async def _only_on_the_node(self, request: web.Request) -> web.Response:
        self._access.require_admin(request)
        await self._lookup.find(request)
        raise Refusal(409, "the hub has no run's output and ends no run; ask the exporter on the record's node")

    async def _running(self, request: web.Request) -> Record:
        record, _ = await self._lookup.find(request)
        if record.phase == "terminated":
            raise Refusal(410, as_json(record))
        return record

    async def _passed_on(
        self, request: web.Request, record: Record, tail: str, body: bytes | None = None
    ) -> web.Response:
        status, answer = await self._relay.ask(record, request[GRANT].caller, _path(record, tail), body)
        return web.Response(status=status, body=answer, content_type="application/json")


def _path(record: Record, tail: str) -> str:
    return f"/v1/sandboxes/{urllib.parse.quote(record.id, safe='')}/{tail}"
