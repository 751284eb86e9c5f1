"""Keeps a stream of JSON lines from a runtime's API going through outages."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable

import aiohttp
import msgspec

from sandbox_exporter.text import printable

log = logging.getLogger(__name__)

_MAX_LINE_BYTES = 8 << 20
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10.0


class Connection:
    def __init__(self, name: str) -> None:
        self.up = False
        self.tried = asyncio.Event()  # set once the first attempt has succeeded or failed
        self._name = name
        self._pause = _FIRST_PAUSE

    def established(self) -> None:
        if self.tried.is_set() and not self.up:
            log.info("%s is back", self._name)
        self.up = True
        self.tried.set()

    async def keep(self, follow: Callable[[], Awaitable[None]]) -> None:
        """Runs `follow` again whenever it returns or fails."""
        loop = asyncio.get_running_loop()
        while True:
            began = loop.time()
            try:
                await follow()
            except (aiohttp.ClientError, OSError, ValueError, msgspec.DecodeError) as error:
                if self.up or not self.tried.is_set():
                    log.warning("%s cannot be followed, so names and exit codes may lag: %s", self._name, _cause(error))
                self.up = False
                self.tried.set()
            if loop.time() - began > _LONGEST_PAUSE:
                self._pause = _FIRST_PAUSE
            await asyncio.sleep(self._pause)
            self._pause = min(self._pause * 2, _LONGEST_PAUSE)


def _cause(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientResponseError):  # its own text could show the request's headers
        return f"HTTP {error.status} {printable(error.message)}"
    return printable(str(error)) or type(error).__name__


async def lines(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    partial = b""
    async for chunk in response.content.iter_any():
        *whole, partial = (partial + chunk).split(b"\n")
        if len(partial) > _MAX_LINE_BYTES:
            raise ValueError("an event is over 8 MiB")
        for line in whole:
            if line.strip():
                yield line
