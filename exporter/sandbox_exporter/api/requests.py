"""What `Client` and `AsyncClient` ask of an exporter or a hub, and how they take its answers."""

import contextlib
import math
import time
import urllib.parse
from collections.abc import AsyncGenerator, Iterable, Mapping
from functools import partial
from http import HTTPStatus
from itertools import islice
from typing import NamedTuple, Protocol, TypedDict, TypeVar

from sandbox_exporter.api.steps import Marks
from sandbox_exporter.client import Refused, Server, Unreachable, sandbox_path
from sandbox_exporter.errors import UserError
from sandbox_exporter.forwarding import wire
from sandbox_exporter.model import Cause, Phase, Reason, Record, Step

T = TypeVar("T")

_LONGEST_POLL_SECONDS = 20
_SILENCE_SECONDS = 45  # three of the stream's keep-alives
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 5
_PAGE = 200
_BATCH = wire.MAX_BATCH_BYTES // wire.MAX_RECORD_BYTES - 1
_PASSING = (429, 502, 503, 504)


class Filters(TypedDict, total=False):
    owner: str
    workload: str
    task: str
    node: str
    phase: Phase
    reason: Reason
    cause: Cause
    labels: Mapping[str, str]
    since: str
    q: str


class Event(NamedTuple):
    kind: str  # `started`, `oom_kill`, `finding` or `ended`
    record: Record
    id: str  # give it to `events` as `after`, to go on from here


class Transport(Protocol):
    """Its calls raise Unreachable or Refused."""

    @property
    def server(self) -> Server: ...

    async def exchange(self, method: str, path: str, body: object, timeout: float) -> tuple[bytes, str | None]:
        """The answer's body, and its cursor to the next page."""

    def lines(self, path: str, headers: Mapping[str, str], silence: float) -> AsyncGenerator[bytes, None]: ...

    async def sleep(self, seconds: float) -> None: ...


class Requests:
    def __init__(self, transport: Transport, *, timeout: float, step_timeout: float) -> None:
        self._transport = transport
        self._timeout = timeout
        self._step_timeout = step_timeout

    def marks(self, sandbox_id: str, name: str) -> Marks:
        return Marks(name, partial(self._begin_step, sandbox_id), partial(self._end_step, sandbox_id))

    async def get(self, sandbox_id: str) -> Record:
        return await self._ask("GET", sandbox_path(sandbox_id), Record)

    async def annotate(
        self, sandbox_id: str, outcome: str | None, task: str | None, labels: Mapping[str, str] | None
    ) -> Record:
        given = {"outcome": outcome, "task": task, "labels": None if labels is None else dict(labels)}
        body = {name: value for name, value in given.items() if value is not None}
        return await self._ask("PATCH", sandbox_path(sandbox_id), Record, body)

    async def list(self, limit: int | None, filters: Filters) -> list[Record]:
        query = [(name, value) for name, value in filters.items() if name != "labels" and value is not None]
        query += [("label", f"{key}={value}") for key, value in filters.get("labels", {}).items()]
        records: list[Record] = []
        cursor = None
        while (wanted := _PAGE if limit is None else min(limit - len(records), _PAGE)) > 0:
            page = [*query, ("limit", wanted), *([("cursor", cursor)] if cursor else [])]
            path = f"/v1/sandboxes?{urllib.parse.urlencode(page, errors='replace')}"
            body, following = await self._transport.exchange("GET", path, None, self._timeout)
            records += self._transport.server.decode(body, list[Record])
            if following in (None, cursor):
                break
            cursor = following
        return records

    async def wait(self, sandbox_id: str, timeout: float | None, appear: bool) -> Record:
        """Once the server has answered, a restart of it is waited out."""
        deadline, has_answered = time.monotonic() + (math.inf if timeout is None else timeout), False
        seconds, pause = 0.0, _FIRST_PAUSE_SECONDS  # the first answer comes at once
        while True:
            body = {"timeout_ms": round(seconds * 1000)} | ({"appear": True} if appear else {})
            try:
                record = await self._ask(
                    "POST", sandbox_path(sandbox_id, "/wait"), Record, body, seconds + self._timeout
                )
                if record.phase == "terminated":
                    return record
            except (Unreachable, Refused) as error:
                is_awaited = appear and isinstance(error, Refused) and error.status == HTTPStatus.NOT_FOUND
                if not is_awaited and not (has_answered and _may_pass(error) and time.monotonic() < deadline):
                    raise
                if not is_awaited:
                    await self._transport.sleep(min(pause, max(deadline - time.monotonic(), 0)))
                    pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
            has_answered, seconds = True, min(deadline - time.monotonic(), _LONGEST_POLL_SECONDS)
            if seconds <= 0:
                raise TimeoutError(f"the sandbox {sandbox_id} has not ended in {timeout:g} s")

    async def events(self, after: str | None) -> AsyncGenerator[Event, None]:
        """Only the first connection must succeed."""
        has_connected, pause = False, _FIRST_PAUSE_SECONDS
        while True:
            fields: dict[bytes, bytes] = {}
            lines = self._transport.lines("/v1/events", {"Last-Event-ID": after} if after else {}, _SILENCE_SECONDS)
            try:
                async with contextlib.aclosing(lines):
                    async for line in lines:
                        has_connected, pause = True, _FIRST_PAUSE_SECONDS
                        if line.strip():
                            name, _, value = line.partition(b":")
                            fields[name] = value.strip()
                            continue
                        after = fields.get(b"id", b"").decode(errors="replace") or after
                        if b"data" in fields:
                            record = self._transport.server.decode(fields[b"data"], Record)
                            yield Event(fields.get(b"event", b"").decode(errors="replace"), record, after or "")
                        fields = {}
            except (Unreachable, Refused) as error:
                if not (has_connected and _may_pass(error)):
                    raise
            await self._transport.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def send(self, records: Record | Iterable[Record]) -> None:
        remaining = iter([records] if isinstance(records, Record) else records)
        problems = []
        while batch := tuple(islice(remaining, _BATCH)):
            receipt = await self._ask("POST", wire.PATH, wire.Receipt, batch)
            problems += [f"{batch[each.index].id}: {each.error}" for each in receipt.refused]
        if problems:
            raise UserError(f"the hub refused {len(problems)} of the records, and took any others; {problems[0]}")

    async def _begin_step(self, sandbox_id: str, name: str) -> int:
        """A sandbox that has only just started may not have its name yet."""
        path, pauses = sandbox_path(sandbox_id, "/steps"), [self._step_timeout / part for part in (4, 8, 16, 32, 64)]
        while True:
            try:
                return (await self._ask("POST", path, Step, {"name": name}, self._step_timeout)).index
            except Refused as error:
                if error.status != HTTPStatus.NOT_FOUND or not pauses:
                    raise
            await self._transport.sleep(pauses.pop())

    async def _end_step(self, sandbox_id: str, index: int) -> Step:
        return await self._ask("POST", sandbox_path(sandbox_id, f"/steps/{index}/end"), Step, {}, self._step_timeout)

    async def _ask(
        self, method: str, path: str, shape: type[T], body: object = None, timeout: float | None = None
    ) -> T:
        answer, _ = await self._transport.exchange(method, path, body, timeout or self._timeout)
        return self._transport.server.decode(answer, shape)


def _may_pass(error: UserError) -> bool:
    return not isinstance(error, Refused) or error.status in _PASSING
