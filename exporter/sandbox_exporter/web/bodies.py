"""Reads a request's small JSON body."""

import asyncio
from typing import TypeVar

import msgspec
from aiohttp import web

from sandbox_exporter.web.answers import Refusal
from sandbox_exporter.web.connections import STALL_SECONDS

T = TypeVar("T")


async def read_json(request: web.Request, shape: type[T], *, like: str) -> T:
    """An empty body counts as `{}`. `like` is an example for the refusal."""
    try:
        async with asyncio.timeout(STALL_SECONDS):
            body = await request.read()
        return msgspec.json.decode(body.decode("utf-8-sig").strip() or "{}", type=shape)
    except TimeoutError:
        raise Refusal(408, "the body did not arrive in time") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Refusal(400, f"the body must be like {like}: {error}") from error
