"""Background work in the event loop."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def running_tasks(*work: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    tasks = [asyncio.create_task(each) for each in work]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    """On a fixed grid, so it never drifts. Turns that were missed, as in a frozen process, are skipped."""
    loop = asyncio.get_running_loop()
    due = loop.time()
    while True:
        due += seconds * (1 + max((loop.time() - due) // seconds, 0))
        await asyncio.sleep(due - loop.time())
        try:
            await chore()
        except Exception:  # the next turn may well succeed, and the other sandboxes need it
            log.exception("%s failed", chore.__name__)
