"""The `/v1` routes for records and events, which an exporter and the hub both have."""

import time
from typing import Annotated

from aiohttp import web
from msgspec import UNSET, Meta, Struct, UnsetType

from sandbox_exporter.errors import UserError
from sandbox_exporter.model.newer import as_json
from sandbox_exporter.query.stored import Found, StoredQueries
from sandbox_exporter.store.annotations import LABEL, Edit
from sandbox_exporter.store.base import StoreError
from sandbox_exporter.web import answers, filters
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.answers import Refusal
from sandbox_exporter.web.bodies import read_json
from sandbox_exporter.web.gate import described
from sandbox_exporter.web.grants import PerRequest
from sandbox_exporter.web.streams import EVENT_STREAM, Streams

SANDBOX = "/v1/sandboxes/{id:[^/]+}"
DEFAULT_PAGE, MAX_PAGE = 50, 200
MAX_WAIT_MS = 20_000
_NO_SUCH = "no sandbox has that id; GET /v1/sandboxes lists them"

_Name = Annotated[str, Meta(min_length=1, max_length=256)]
_Value = Annotated[str, Meta(max_length=256)]


class Wait(Struct):
    timeout_ms: Annotated[float, Meta(ge=0)] | None = None
    appear: bool = False  # also wait for a sandbox that is not known yet


class Annotation(Struct, forbid_unknown_fields=True):
    """What a harness says of a run. What is left out stays as it is, and null clears a value."""

    outcome: _Name | UnsetType | None = UNSET
    task: _Name | UnsetType | None = UNSET
    labels: dict[_Name, _Value | None] = {}

    def as_edit(self) -> Edit:
        words = {key: value for key, value in (("outcome", self.outcome), ("task", self.task)) if value is not UNSET}
        return words | {LABEL + key: value for key, value in self.labels.items()}


class Lookup:
    """Finds a sandbox by the id in a request's path."""

    def __init__(self, queries: PerRequest[StoredQueries], streams: Streams) -> None:
        self._queries = queries
        self._streams = streams

    async def find(self, request: web.Request, *, appear_ms: float = 0) -> Found:
        queries, name = self._queries(request), filters.as_text(request.match_info["id"])
        found = await queries.find(name)
        if found is None and appear_ms:
            async with self._streams.slot(appear_ms / 1000):
                found = await queries.appearance(name)
        if found is None:
            raise Refusal(404, _NO_SUCH)
        return await self.settled(request, found)

    async def settled(self, request: web.Request, found: Found) -> Found:
        """One that has just emptied is not shown as running."""
        return await self.waited(request, found, MAX_WAIT_MS) if found.is_ending else found

    async def waited(self, request: web.Request, found: Found, milliseconds: float) -> Found:
        async with self._streams.slot(milliseconds / 1000):
            return await self._queries(request).wait(found)
        return await self._queries(request).again(found)


class SandboxRoutes:
    def __init__(self, queries: PerRequest[StoredQueries], lookup: Lookup, streams: Streams, access: Access) -> None:
        self._queries = queries
        self._lookup = lookup
        self._streams = streams
        self._access = access

    def routes(self) -> list[web.RouteDef]:
        return [
            described(web.get("/v1/sandboxes", self._list), parameters=filters.PARAMETERS, large=True),
            web.get(SANDBOX, self._get),
            web.patch(SANDBOX, self._annotate),
            web.delete(SANDBOX, self._delete),
            web.post(f"{SANDBOX}/wait", self._wait),
            web.get("/v1/events", self._stream_events, allow_head=False),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        records, following = await self._queries(request).page(
            filters.selection(request),
            limit=min(filters.whole_number(request, "limit") or DEFAULT_PAGE, MAX_PAGE),
            cursor=filters.whole_number(request, "cursor"),
        )
        return answers.json([*map(as_json, records)], headers={"X-Next-Cursor": str(following)} if following else None)

    async def _get(self, request: web.Request) -> web.Response:
        record, _ = await self._lookup.find(request)
        return answers.json(as_json(record))

    async def _annotate(self, request: web.Request) -> web.Response:
        self._access.require_writer(request)
        said = await read_json(request, Annotation, like='{"outcome": "passed", "task": "t1", "labels": {"k": "v"}}')
        try:
            record, _ = await self._queries(request).annotate(await self._lookup.find(request), said.as_edit())
        except UserError as error:
            raise Refusal(400, str(error)) from error
        return answers.json(as_json(record))

    async def _delete(self, request: web.Request) -> web.Response:
        self._access.require_admin(request)
        record, _ = await self._lookup.find(request)
        if record.phase != "terminated":
            raise Refusal(409, "that sandbox is still running; only an ended record can be deleted")
        try:
            await self._queries(request).delete(record)
        except StoreError as error:
            raise answers.failed_reading(str(error)) from error
        return web.Response(status=204)

    async def _wait(self, request: web.Request) -> web.Response:
        asked = await read_json(request, Wait, like='{"timeout_ms": 5000}')
        allowed_ms, began = min(MAX_WAIT_MS if asked.timeout_ms is None else asked.timeout_ms, MAX_WAIT_MS), _now_ms()
        found = await self._lookup.find(request, appear_ms=allowed_ms if asked.appear else 0)
        if found.record.phase != "terminated":
            found = await self._lookup.waited(request, found, began + allowed_ms - _now_ms())
        return answers.json(as_json(found.record))

    async def _stream_events(self, request: web.Request) -> web.StreamResponse:
        events = self._queries(request).events(request.headers.get("Last-Event-ID") or None)
        return await self._streams.relay(request, events, EVENT_STREAM)


def _now_ms() -> float:
    return 1000 * time.monotonic()
