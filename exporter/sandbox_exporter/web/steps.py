"""The `/v1` routes for steps."""

from typing import Annotated

from aiohttp import web
from msgspec import Meta, Struct

from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.query.queries import Node, Queries
from sandbox_exporter.query.steps import TooManySteps, begin_step, end_step
from sandbox_exporter.web import answers
from sandbox_exporter.web.access import Access
from sandbox_exporter.web.answers import Refusal
from sandbox_exporter.web.bodies import read_json
from sandbox_exporter.web.grants import PerRequest
from sandbox_exporter.web.live import LiveRoutes
from sandbox_exporter.web.sandboxes import SANDBOX, Lookup

NO_SUCH_STEP = "that sandbox has no step with that index; its record lists its steps"


class StepToBegin(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(min_length=1, max_length=256)]


class _Empty(Struct, forbid_unknown_fields=True):
    pass


async def read_beginning(request: web.Request) -> StepToBegin:
    return await read_json(request, StepToBegin, like='{"name": "run the tests"}')


async def read_ending(request: web.Request) -> int:
    """The step's index, or 0, which none has."""
    await read_json(request, _Empty, like="{}")
    text = request.match_info["index"]
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else 0


class StepRoutes:
    def __init__(
        self, node: Node, queries: PerRequest[Queries], lookup: Lookup, live: LiveRoutes, access: Access
    ) -> None:
        self._node = node
        self._queries = queries
        self._lookup = lookup
        self._live = live
        self._access = access

    def routes(self) -> list[web.RouteDef]:
        return [web.post(f"{SANDBOX}/steps", self._begin), web.post(f"{SANDBOX}/steps/{{index}}/end", self._end)]

    async def _begin(self, request: web.Request) -> web.StreamResponse:
        self._access.require_writer(request)
        name = (await read_beginning(request)).name

        async def begin(sandbox: Sandbox) -> web.Response:
            try:
                return answers.json(await begin_step(self._node, sandbox, name))
            except TooManySteps as error:
                raise Refusal(409, str(error)) from error

        return await self._live.while_running(request, begin)

    async def _end(self, request: web.Request) -> web.Response:
        """Safe to repeat, also after the sandbox's end."""
        self._access.require_writer(request)
        index, queries = await read_ending(request), self._queries(request)
        sandbox = queries.watched(request.match_info["id"]) or (await self._lookup.find(request)).sandbox
        if sandbox:
            await end_step(self._node, sandbox, index)
            if (step := sandbox.step(index)) and step.ended_at:
                return answers.json(queries.view_of_step(step))
        record, _ = await self._lookup.find(request)
        if step := next((each for each in record.steps if each.index == index), None):
            return answers.json(step)
        raise Refusal(404, NO_SUCH_STEP)
