"""Asks a sandbox's node, at the address that it registered, for what only that node knows."""

import contextlib
import json
from collections.abc import AsyncGenerator, AsyncIterator

import aiohttp
import msgspec
from yarl import URL

from sandbox_exporter.hub import nodes
from sandbox_exporter.hub.database import Reader
from sandbox_exporter.model import Record
from sandbox_exporter.query.caller import Caller
from sandbox_exporter.tls import verifying_context
from sandbox_exporter.web.access import OWNERS_HEADER
from sandbox_exporter.web.answers import Refusal

_MAX_ANSWER_BYTES = 4 << 20
_PASSED_ON = (200, 201, 400, 404, 409, 410, 500, 503)
_FOR_AN_ANSWER = aiohttp.ClientTimeout(total=25, connect=3)
_FOR_A_STREAM = aiohttp.ClientTimeout(connect=3, sock_read=25)


class Relay:
    def __init__(self, database: Reader) -> None:
        self._database = database
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=verifying_context()),
            cookie_jar=aiohttp.DummyCookieJar(),
            auto_decompress=False,
            headers={"Accept-Encoding": "identity", "Content-Type": "application/json"},
        )

    async def close(self) -> None:
        await self._session.close()

    async def ask(self, record: Record, caller: Caller, path: str, body: bytes | None = None) -> tuple[int, bytes]:
        """The status and the body. Given a body, it is a POST."""
        async with self._request(record, caller, path, body, _FOR_AN_ANSWER) as response:
            return response.status, await _whole(response)

    async def stream(self, record: Record, caller: Caller, path: str) -> AsyncGenerator[bytes, None]:
        async with self._request(record, caller, path, None, _FOR_A_STREAM) as response:
            if response.status != 200:
                raise Refusal(response.status, msgspec.Raw(await _whole(response)))
            yield await response.content.readany()
            with contextlib.suppress(aiohttp.ClientError, OSError):  # too late for a refusal
                async for piece in response.content.iter_any():
                    yield piece

    @contextlib.asynccontextmanager
    async def _request(
        self, record: Record, caller: Caller, path: str, body: bytes | None, timeout: aiohttp.ClientTimeout
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        node = await nodes.address_for(self._database, record.uid)
        if node is None:
            raise Refusal(409, "that sandbox's node has given the hub no address; start it with --hub.advertise-url")
        headers = {"Authorization": f"Bearer {node.key}", OWNERS_HEADER: _in_ascii(caller)}
        method, url = "GET" if body is None else "POST", URL(f"{node.url}{path}", encoded=True)
        try:
            async with self._session.request(
                method, url, data=body, headers=headers, allow_redirects=False, timeout=timeout
            ) as response:
                if response.status not in _PASSED_ON:
                    raise Refusal(502, f"that sandbox's node answered {response.status}; check its --hub.advertise-url")
                yield response
        except (aiohttp.ClientError, OSError, UnicodeError) as error:
            raise Refusal(502, "that sandbox's node cannot be reached from the hub; try again later") from error


def _in_ascii(caller: Caller) -> str:
    return json.dumps(None if caller.owners is None else [*caller.owners])


async def _whole(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for piece in response.content.iter_any():
        body += piece
        if len(body) > _MAX_ANSWER_BYTES:
            break
    if len(body) > _MAX_ANSWER_BYTES or response.content_type != "application/json":
        raise Refusal(502, "that sandbox's node does not answer as an exporter does; check its --hub.advertise-url")
    return bytes(body)
