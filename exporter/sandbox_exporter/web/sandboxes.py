"""The `/v1` routes for records, snapshots and events."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated

import msgspec
from aiohttp import web

from sandbox_exporter.fleet.monitor import Monitor
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.model import PHASES, REASONS, Record
from sandbox_exporter.store.database import NOT_ERASED
from sandbox_exporter.text import spelt_as_in
from sandbox_exporter.web import answers
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.answers import Refusal
from sandbox_exporter.web.connections import STALL_SECONDS
from sandbox_exporter.web.gate import described
from sandbox_exporter.web.snapshots import Ended, Snapshots
from sandbox_exporter.web.streams import EVENT_STREAM, Streams

SANDBOX = "/v1/sandboxes/{id:[^/]+}"
DEFAULT_PAGE, MAX_PAGE = 50, 200
MAX_WAIT_MS = 20_000
_KEEP_ALIVE_TICKS = 15
_LIST_PARAMETERS = ("team", "owner", "workload", "phase", "reason", "limit", "cursor")


class _Wait(msgspec.Struct):
    timeout_ms: Annotated[float, msgspec.Meta(ge=0)] | None = None


class Lookup:
    """Finds a sandbox by the id in a request's path."""

    def __init__(self, monitor: Monitor, streams: Streams) -> None:
        self._monitor = monitor
        self._streams = streams

    async def find(self, request: web.Request) -> tuple[Record, Sandbox | None]:
        """Its newest record, which is on the disk by now, and the sandbox itself if it runs or lingers."""
        monitor, name = self._monitor, request.match_info["id"]
        monitor.notifier.drain()
        if (sandbox := monitor.fleet.shelf.get(name)) is None:
            stored = await monitor.recorder.newest(name.encode(errors="replace").decode())
            if stored is None:
                raise Refusal(404, "no sandbox has that id; GET /v1/sandboxes lists them")
            if (sandbox := monitor.fleet.live.get(stored.uid)) is None:
                return stored, None
        sandbox.refresh(monitor.clock.monotonic())
        return await self.settled(sandbox), sandbox

    async def settled(self, sandbox: Sandbox) -> Record:
        """One that has just emptied is not shown as running: the runtime's word is at most seconds away."""
        if sandbox.emptied_at is not None and not sandbox.final:
            async with self._streams.slot(MAX_WAIT_MS / 1000):
                await self._monitor.fleet.wait_for_end(sandbox)
        record = sandbox.record()
        await self._monitor.recorder.flush()
        return record


class SandboxRoutes:
    def __init__(
        self, monitor: Monitor, lookup: Lookup, snapshots: Snapshots, streams: Streams, access: Access
    ) -> None:
        self._monitor = monitor
        self._fleet = monitor.fleet
        self._lookup = lookup
        self._snapshots = snapshots
        self._streams = streams
        self._access = access
        self._ticks = 0
        monitor.on_tick.append(self._keep_alive)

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
            "phase": _one_of(query.get("phase"), PHASES, "phase"),
            "reason": _one_of(query.get("reason"), REASONS, "reason"),
        }
        limit = _whole_number(query.get("limit"), "limit") or DEFAULT_PAGE
        self._monitor.notifier.drain()
        page = await self._monitor.recorder.page(
            {column: value.encode(errors="replace").decode() for column, value in filters.items() if value},
            limit=min(limit, MAX_PAGE),
            cursor=_whole_number(query.get("cursor"), "cursor"),
        )
        live = self._fleet.live
        records = [live[each.uid].record() if each.uid in live and not each.reason else each for each in page.records]
        return answers.json(records, headers={"X-Next-Cursor": str(page.next_cursor)} if page.next_cursor else None)

    async def _get(self, request: web.Request) -> web.Response:
        record, _ = await self._lookup.find(request)
        return answers.json(record)

    async def _delete(self, request: web.Request) -> web.Response:
        self._access.require_admin(request)
        record, _ = await self._lookup.find(request)
        if record.phase != "terminated":
            raise Refusal(409, "that sandbox is still running; only an ended record can be deleted")
        self._fleet.forget(record)
        recorder = self._monitor.recorder
        erased = all(await recorder.call(lambda database: database.delete(record.uid)))
        if await recorder.get(record.uid):
            raise answers.failed_reading("the record could not be deleted from the disk; see the exporter's log")
        if not erased:
            raise answers.failed_reading(NOT_ERASED)
        return web.Response(status=204)

    async def _snapshot(self, request: web.Request) -> web.StreamResponse:
        return await self._while_running(request, self._snapshots.once)

    async def _watch(self, request: web.Request) -> web.StreamResponse:
        return await self._while_running(request, lambda sandbox: self._snapshots.watch(request, sandbox))

    async def _while_running(
        self, request: web.Request, answer: Callable[[Sandbox], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        sandbox = self._fleet.shelf.get(request.match_info["id"])
        if sandbox is None:
            record, sandbox = await self._lookup.find(request)
            if sandbox is None and record.phase != "terminated":
                raise Refusal(409, "that sandbox is running, but this exporter does not watch it")
            if sandbox is None:
                raise Refusal(410, record)
        try:
            return await answer(sandbox)
        except Ended:
            raise Refusal(410, await self._lookup.settled(sandbox)) from None

    async def _history(self, request: web.Request) -> web.Response:
        _, sandbox = await self._lookup.find(request)
        return answers.json(sandbox.history() if sandbox else [])

    async def _wait(self, request: web.Request) -> web.Response:
        try:
            async with asyncio.timeout(STALL_SECONDS):
                asked = msgspec.json.decode((await request.read()).strip() or b"{}", type=_Wait).timeout_ms
        except TimeoutError:
            raise Refusal(408, "the body did not arrive in time") from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Refusal(400, f'the body must be like {{"timeout_ms": 5000}}: {error}') from error
        record, sandbox = await self._lookup.find(request)
        if record.phase != "terminated":
            async with self._streams.slot(min(MAX_WAIT_MS if asked is None else asked, MAX_WAIT_MS) / 1000):
                while sandbox is None and not record.reason:  # another process writes its record
                    await asyncio.sleep(0.2)
                    record = await self._monitor.recorder.get(record.uid) or record
                if sandbox:
                    await self._fleet.wait_for_end(sandbox)
            record = sandbox.record() if sandbox else record
            await self._monitor.recorder.flush()
        return answers.json(record)

    async def _stream_events(self, request: web.Request) -> web.StreamResponse:
        events = self._fleet.events.read(request.headers.get("Last-Event-ID") or None)
        return await self._streams.relay(request, events, EVENT_STREAM)

    def _keep_alive(self) -> None:
        self._ticks += 1
        if self._ticks % _KEEP_ALIVE_TICKS == 0:
            self._fleet.events.keep_alive()


def _one_of(given: str | None, choices: tuple[str, ...], name: str) -> str | None:
    chosen = spelt_as_in(choices, given or "")
    if given and not chosen:
        raise Refusal(400, f"{name} must be one of {', '.join(choices)}")
    return chosen


def _whole_number(given: str | None, name: str) -> int | None:
    if given and not (given.isascii() and given.isdigit() and len(given) < 20 and 0 < int(given) < 1 << 63):
        raise Refusal(400, f"{name} must be a whole number from 1" + (", as X-Next-Cursor gives" * (name == "cursor")))
    return int(given) if given else None
