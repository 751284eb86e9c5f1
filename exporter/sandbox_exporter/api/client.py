"""The blocking client of an exporter or a hub."""

import contextlib
import time
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Unpack

from sandbox_exporter import client
from sandbox_exporter.api.blocking import items_of, result_of
from sandbox_exporter.api.requests import Event, Filters, Requests
from sandbox_exporter.api.steps import MeasuredStep, blocking_step
from sandbox_exporter.model import Record


class _Transport:
    def __init__(self, server: client.Client) -> None:
        self.server = server

    async def exchange(self, method: str, path: str, body: object, timeout: float) -> tuple[bytes, str | None]:
        with self.server.open(path, method=method, body=body, timeout=timeout) as response:
            return self.server.read(response), response.headers.get("X-Next-Cursor")

    async def lines(self, path: str, headers: Mapping[str, str], silence: float) -> AsyncGenerator[bytes, None]:
        with contextlib.closing(self.server.stream(path, timeout=silence, headers=headers)) as lines:
            for line in lines:
                yield line

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class Client:
    """Threads can share one, and it holds nothing open. With no `token`, it takes the one in the environment."""

    def __init__(self, url: str, *, token: str | None = None, timeout: float = 30, step_timeout: float = 2) -> None:
        transport = _Transport(client.Client(url, token=token))
        self._requests = Requests(transport, timeout=timeout, step_timeout=step_timeout)

    def step(self, sandbox_id: str, name: str) -> AbstractContextManager[MeasuredStep]:
        """Marks a `with` block as a step. It raises nothing of its own."""
        return blocking_step(self._requests.marks(sandbox_id, name))

    def annotate(
        self,
        sandbox_id: str,
        *,
        outcome: str | None = None,
        task: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Record:
        return result_of(self._requests.annotate(sandbox_id, outcome, task, labels))

    def get(self, sandbox_id: str) -> Record:
        return result_of(self._requests.get(sandbox_id))

    def list(self, *, limit: int | None = None, **filters: Unpack[Filters]) -> list[Record]:
        """Newest first."""
        return result_of(self._requests.list(limit, filters))

    def wait(self, sandbox_id: str, *, timeout: float | None = None, appear: bool = False) -> Record:
        """The final record, or TimeoutError. With `appear`, the sandbox need not be there yet."""
        return result_of(self._requests.wait(sandbox_id, timeout, appear))

    def events(self, *, after: str | None = None) -> Generator[Event, None, None]:
        """From when the first is asked for, or after the event with that id. It reconnects and resumes."""
        return items_of(self._requests.events(after))

    def send(self, records: Record | Iterable[Record]) -> None:
        """Gives a hub records that no exporter has, such as a probe's."""
        result_of(self._requests.send(records))
