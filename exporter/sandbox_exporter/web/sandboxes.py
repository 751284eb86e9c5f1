"""The `/v1` routes for records, snapshots and events."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated

import msgspec
from aiohttp import web

from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.model import CAUSES, PHASES, REASONS
from sandbox_exporter.query.queries import Found, HasEnded, NotDeleted, Queries
from sandbox_exporter.text import spelt_as_in
from sandbox_exporter.web import answers
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.answers import Refusal
from sandbox_exporter.web.connections import STALL_SECONDS
from sandbox_exporter.web.gate import described
from sandbox_exporter.web.snapshots import Snapshots
from sandbox_exporter.web.streams import EVENT_STREAM, Streams

SANDBOX = "/v1/sandboxes/{id:[^/]+}"
DEFAULT_PAGE, MAX_PAGE = 50, 200
MAX_WAIT_MS = 20_000
_LIST_PARAMETERS = ("team", "owner", "workload", "task", "node", "phase", "reason", "cause", "limit", "cursor")


class _Wait(msgspec.Struct):
    timeout_ms: Annotated[float, msgspec.Meta(ge=0)] | None = None


class Lookup:
    """Finds a sandbox by the id in a request's path."""

    def __init__(self, queries: Queries, streams: Streams) -> None:
        self._queries = queries
        self._streams = streams

    async def find(self, request: web.Request) -> Found:
        found = await self._queries.find(request.match_info["id"].encode(errors="replace").decode())
        if found is None:
            raise Refusal(404, "no sandbox has that id; GET /v1/sandboxes lists them")
        return await self.settled(found)

    async def settled(self, found: Found) -> Found:
        """One that has just emptied is not shown as running."""
        return await self.waited(found, MAX_WAIT_MS) if found.is_ending else found

    async def waited(self, found: Found, milliseconds: float) -> Found:
        async with self._streams.slot(milliseconds / 1000):
            return await self._queries.wait(found)
        return await self._queries.current(found.sandbox) if found.sandbox else found


class SandboxRoutes:
    def __init__(
        self, queries: Queries, lookup: Lookup, snapshots: Snapshots, streams: Streams, access: Access
    ) -> None:
        self._queries = queries
        self._lookup = lookup
        self._snapshots = snapshots
        self._streams = streams
        self._access = access

    def routes(self) -> list[web.RouteDef]:
        return [
            described(web.get("/v1/sandboxes", self._list), parameters=_LIST_PARAMETERS, large=True),
            web.get(SANDBOX, self._get),
            web.delete(SANDBOX, self._delete),
            web.get(f"{SANDBOX}/metrics", self._snapshot),
            web.get(f"{SANDBOX}/metrics/watch", self._watch, allow_head=False),
            described(web.get(f"{SANDBOX}/history", self._history), large=True),
            web.post(f"{SANDBOX}/wait", self._wait),
            web.get("/v1/events", self._stream_events, allow_head=False),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        query = request.query
        filters = {
            "owner": query.get("team") or query.get("owner"),
            "workload": query.get("workload"),
            "task": query.get("task"),
            "node": query.get("node"),
            "cause": _one_of(query.get("cause"), CAUSES, "cause"),
            "phase": _one_of(query.get("phase"), PHASES, "phase"),
            "reason": _one_of(query.get("reason"), REASONS, "reason"),
        }
        limit = _whole_number(query.get("limit"), "limit") or DEFAULT_PAGE
        records, following = await self._queries.page(
            {column: value.encode(errors="replace").decode() for column, value in filters.items() if value},
            limit=min(limit, MAX_PAGE),
            cursor=_whole_number(query.get("cursor"), "cursor"),
        )
        return answers.json(records, headers={"X-Next-Cursor": str(following)} if following else None)

    async def _get(self, request: web.Request) -> web.Response:
        record, _ = await self._lookup.find(request)
        return answers.json(record)

    async def _delete(self, request: web.Request) -> web.Response:
        self._access.require_admin(request)
        record, _ = await self._lookup.find(request)
        if record.phase != "terminated":
            raise Refusal(409, "that sandbox is still running; only an ended record can be deleted")
        try:
            await self._queries.delete(record)
        except NotDeleted as error:
            raise answers.failed_reading(str(error)) from error
        return web.Response(status=204)

    async def _snapshot(self, request: web.Request) -> web.StreamResponse:
        return await self._while_running(request, self._snapshots.once)

    async def _watch(self, request: web.Request) -> web.StreamResponse:
        return await self._while_running(request, lambda sandbox: self._snapshots.watch(request, sandbox))

    async def _while_running(
        self, request: web.Request, answer: Callable[[Sandbox], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        sandbox = self._queries.watched(request.match_info["id"])
        if sandbox is None:
            record, sandbox = await self._lookup.find(request)
            if sandbox is None and record.phase != "terminated":
                raise Refusal(409, "that sandbox is running, but this exporter does not watch it")
            if sandbox is None:
                raise Refusal(410, record)
        try:
            return await answer(sandbox)
        except HasEnded:
            found = await self._lookup.settled(await self._queries.current(sandbox))
            raise Refusal(410, found.record) from None

    async def _history(self, request: web.Request) -> web.Response:
        return answers.json(self._queries.history(await self._lookup.find(request)))

    async def _wait(self, request: web.Request) -> web.Response:
        try:
            async with asyncio.timeout(STALL_SECONDS):
                asked = msgspec.json.decode((await request.read()).strip() or b"{}", type=_Wait).timeout_ms
        except TimeoutError:
            raise Refusal(408, "the body did not arrive in time") from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Refusal(400, f'the body must be like {{"timeout_ms": 5000}}: {error}') from error
        found = await self._lookup.find(request)
        if found.record.phase != "terminated":
            found = await self._lookup.waited(found, min(MAX_WAIT_MS if asked is None else asked, MAX_WAIT_MS))
        return answers.json(found.record)

    async def _stream_events(self, request: web.Request) -> web.StreamResponse:
        events = self._queries.events(request.headers.get("Last-Event-ID") or None)
        return await self._streams.relay(request, events, EVENT_STREAM)


def _one_of(given: str | None, choices: tuple[str, ...], name: str) -> str | None:
    chosen = spelt_as_in(choices, given or "")
    if given and not chosen:
        raise Refusal(400, f"{name} must be one of {', '.join(choices)}")
    return chosen


def _whole_number(given: str | None, name: str) -> int | None:
    if given and not (given.isascii() and given.isdigit() and len(given) < 20 and 0 < int(given) < 1 << 63):
        raise Refusal(400, f"{name} must be a whole number from 1" + (", as X-Next-Cursor gives" * (name == "cursor")))
    return int(given) if given else None
