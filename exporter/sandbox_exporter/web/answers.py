"""JSON answers, and the refusals that handlers raise."""

from collections.abc import Mapping

import msgspec
from aiohttp import web

_encode = msgspec.json.Encoder().encode


class Refusal(Exception):
    """Becomes a response. The body is `{"error": ...}` for a message, and otherwise the value itself."""

    def __init__(self, status: int, body: object, headers: Mapping[str, str] | None = None) -> None:
        self.response = json({"error": body} if isinstance(body, str) else body, status=status, headers=headers)


def json(value: object, *, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    return web.Response(body=_encode(value), status=status, headers=headers, content_type="application/json")


def failed_reading(message: str) -> Refusal:
    return Refusal(500, {"code": "RUNTIME_ERROR", "message": message})


async def sent(request: web.BaseRequest, response: web.StreamResponse) -> web.StreamResponse:
    """Sends an answer now, and waits until the client has taken nearly all of it."""
    await response.prepare(request)
    await response.write_eof()
    return response
