"""The asyncio client of an exporter or a hub."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Self, Unpack

import aiohttp
import msgspec
from yarl import URL

from sandbox_exporter.api.requests import Event, Filters, Requests
from sandbox_exporter.api.steps import MeasuredStep, async_step
from sandbox_exporter.client import MAX_BODY_BYTES, MAX_LINE_BYTES, MAX_REFUSAL_BYTES, Server
from sandbox_exporter.model import Record


class _Transport:
    def __init__(self, server: Server) -> None:
        self.server = server

    async def exchange(self, method: str, path: str, body: object, timeout: float) -> tuple[bytes, str | None]:
        async with self._open(method, path, body, {}, aiohttp.ClientTimeout(total=timeout)) as response:
            return await _read(response, MAX_BODY_BYTES), response.headers.get("X-Next-Cursor")

    async def lines(self, path: str, headers: Mapping[str, str], silence: float) -> AsyncGenerator[bytes, None]:
        timeout = aiohttp.ClientTimeout(connect=silence, sock_read=silence)
        async with self._open("GET", path, None, headers, timeout) as response:
            async for line in response.content:
                yield line

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    @contextlib.asynccontextmanager
    async def _open(
        self, method: str, path: str, body: object, headers: Mapping[str, str], timeout: aiohttp.ClientTimeout
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        server = self.server
        try:
            async with aiohttp.request(
                method,
                URL(server.url + path, encoded=True),
                data=None if body is None else msgspec.json.encode(body),
                headers={**server.headers(), **headers},
                timeout=timeout,
                allow_redirects=False,  # a redirect would hand the token to another host
                proxy=server.proxy,
                ssl=server.tls or True,
                read_bufsize=MAX_LINE_BYTES,
            ) as response:
                if response.status >= 300:
                    raise server.refused(response.status, await _read(response, MAX_REFUSAL_BYTES))
                yield response
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, ValueError) as error:
            raise server.unreachable(error) from error


async def _read(response: aiohttp.ClientResponse, most: int) -> bytes:
    try:
        return await response.content.readexactly(most)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


class AsyncClient:
    """As `Client`, with calls that are awaited. It holds nothing open, so `async with` is optional."""

    def __init__(self, url: str, *, token: str | None = None, timeout: float = 30, step_timeout: float = 2) -> None:
        self._requests = Requests(_Transport(Server(url, token=token)), timeout=timeout, step_timeout=step_timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    def step(self, sandbox_id: str, name: str) -> AbstractAsyncContextManager[MeasuredStep]:
        return async_step(self._requests.marks(sandbox_id, name))

    async def annotate(
        self,
        sandbox_id: str,
        *,
        outcome: str | None = None,
        task: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Record:
        return await self._requests.annotate(sandbox_id, outcome, task, labels)

    async def get(self, sandbox_id: str) -> Record:
        return await self._requests.get(sandbox_id)

    async def list(self, *, limit: int | None = None, **filters: Unpack[Filters]) -> list[Record]:
        return await self._requests.list(limit, filters)

    async def wait(self, sandbox_id: str, *, timeout: float | None = None, appear: bool = False) -> Record:
        return await self._requests.wait(sandbox_id, timeout, appear)

    def events(self, *, after: str | None = None) -> AsyncGenerator[Event, None]:
        return self._requests.events(after)

    async def send(self, records: Record | Iterable[Record]) -> None:
        await self._requests.send(records)
