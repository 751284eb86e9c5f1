"""What the hub needs of SQLite or PostgreSQL. Statements are written as for PostgreSQL; failures are `StoreError`."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

# A record's `position` is its key and its place in lists: its start in Unix milliseconds, and then 20 bits more.
POSITIONS_PER_MS = 1 << 20
# A long run is moved up as it goes on, so its position is never further than this before the last news of it.
POSITION_LAG_SECONDS = 2 * 86400
QUERY_SECONDS = 30


def position_at(unix_seconds: float) -> int:
    return min(max(int(unix_seconds * 1000), 0) * POSITIONS_PER_MS, (1 << 63) - 1)


class Reader(Protocol):
    async def fetch(self, statement: str, *values: object) -> Sequence[Sequence[Any]]: ...


class Writer(Reader, Protocol):
    async def for_each(self, statement: str, rows: Sequence[Sequence[object]]) -> None: ...

    async def make_room(self, positions: Iterable[int]) -> None:
        """Before records are put there."""


class Database(Reader, Protocol):
    description: str

    def writing(self) -> AbstractAsyncContextManager[Writer]:
        """A transaction. There is one at a time over all replicas, so events are committed in their order."""

    async def expire(self, before: float, max_bytes: int) -> None:
        """Removes records that were last heard of before that Unix time."""

    async def aclose(self) -> None: ...
