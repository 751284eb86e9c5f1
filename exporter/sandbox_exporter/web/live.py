"""The `/v1` routes that read a sandbox which this exporter watches."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.query.queries import CannotSee, HasEnded, Queries
from sandbox_exporter.web import answers
from sandbox_exporter.web.answers import Refusal
from sandbox_exporter.web.gate import described
from sandbox_exporter.web.grants import PerRequest
from sandbox_exporter.web.sandboxes import SANDBOX, Lookup
from sandbox_exporter.web.snapshots import Snapshots


class LiveRoutes:
    def __init__(self, queries: PerRequest[Queries], lookup: Lookup, snapshots: Snapshots) -> None:
        self._queries = queries
        self._lookup = lookup
        self._snapshots = snapshots

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get(f"{SANDBOX}/metrics", self._snapshot),
            web.get(f"{SANDBOX}/metrics/watch", self._watch, allow_head=False),
            described(web.get(f"{SANDBOX}/history", self._history), large=True),
            web.get(f"{SANDBOX}/processes", self._processes),
        ]

    async def _snapshot(self, request: web.Request) -> web.StreamResponse:
        return await self.while_running(request, self._snapshots.once)

    async def _watch(self, request: web.Request) -> web.StreamResponse:
        return await self.while_running(request, lambda sandbox: self._snapshots.watch(request, sandbox))

    async def while_running(
        self, request: web.Request, answer: Callable[[Sandbox], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        queries = self._queries(request)
        sandbox = queries.watched(request.match_info["id"])
        if sandbox is None:
            record, sandbox = await self._lookup.find(request)
            if sandbox is None and record.phase != "terminated":
                raise Refusal(409, "that sandbox is running, but this exporter does not watch it")
            if sandbox is None:
                raise Refusal(410, record)
        try:
            return await answer(sandbox)
        except HasEnded:
            found = await self._lookup.settled(request, await queries.current(sandbox))
            raise Refusal(410, found.record) from None

    async def _history(self, request: web.Request) -> web.Response:
        return answers.json(await self._queries(request).history(await self._lookup.find(request)))

    async def _processes(self, request: web.Request) -> web.StreamResponse:
        async def listed(sandbox: Sandbox) -> web.Response:
            try:
                return answers.json(self._queries(request).processes(sandbox))
            except CannotSee as error:
                raise Refusal(409, str(error)) from error

        return await self.while_running(request, listed)
