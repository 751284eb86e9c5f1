"""What every store of records offers, whether it is in memory, in a file or in a database server."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol

from sandbox_exporter.model import Record

FILTERS = ("owner", "workload", "phase", "reason", "cause", "node", "task")


class Entry(NamedTuple):
    """A record with what is needed to tell, later, whether its sandbox still runs, and to go on following it."""

    record: Record
    written_at: float
    lease: str | None = None  # held by the process that will write its end
    cgroup: str | None = None
    state: bytes | None = None  # the writer's own, while it runs


class Selection(NamedTuple):
    equal: Mapping[str, str] = {}  # by the names in FILTERS
    owners: Collection[str] | None = None  # None for all


class Page(NamedTuple):
    records: list[Record]
    next_cursor: int | None


class RecordStore(Protocol):
    def save(self, entries: Iterable[Entry]) -> None:
        """Adds or replaces by uid. An end is never undone."""

    def get(self, uid: str) -> Record | None: ...

    def newest(self, name: str, owners: Collection[str] | None = None) -> Record | None:
        """By id, else by pod name, else by container id or at least 12 digits of it."""

    def page(self, selection: Selection, *, limit: int, cursor: int | None = None) -> Page:
        """Newest first."""

    def latest_ends(self, limit: int, owners: Collection[str] | None = None) -> list[Record]: ...

    def scan(self) -> Iterator[Record]:
        """Every record, oldest first."""

    def changes(self, *, after: int, limit: int) -> tuple[list[Record], int]:
        """The records that are new or changed since a cursor, which starts at 0, and the cursor after them."""

    def delete(self, uid: str) -> bool:
        """False where a copy of it cannot be erased yet."""

    def prune(self, *, before: float, max_bytes: int) -> bool:
        """Removes some of the oldest ended records, if too old or past the size. True while there may be more."""

    def close(self) -> None: ...
