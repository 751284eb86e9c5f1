"""What every store of records offers, whether it is in memory, in a file or in a database server."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

from sandbox_exporter.clock import from_iso
from sandbox_exporter.model import Record, Snapshot
from sandbox_exporter.store.annotations import Edit

FILTERS = ("owner", "workload", "phase", "reason", "cause", "node", "task")


class StoreError(Exception):
    """The store cannot do this now. The message says why."""


class Entry(NamedTuple):
    """A record with what is needed to tell, later, whether its sandbox still runs, and to go on following it."""

    record: Record
    written_at: float
    lease: str | None = None  # held by the process that will write its end
    cgroup: str | None = None
    state: bytes | None = None  # the writer's own, while it runs
    history: bytes | None = None  # see `histories`. None leaves a stored one as it is


class Selection(NamedTuple):
    equal: Mapping[str, str] = {}  # by the names in FILTERS
    owners: Collection[str] | None = None  # None for all
    labels: Mapping[str, str] = {}
    since: float | None = None  # it still runs, or it ended at this Unix time or later
    until: float | None = None  # it started before this Unix time
    q: str = ""  # the start of its id, its pod's name or its task

    def matches(self, record: Record) -> bool:
        """This decides. A store's own query only narrows down the records to ask about."""
        start, end = record.started_at or record.ended_at, record.ended_at
        return (
            all(getattr(record, name) == value for name, value in self.equal.items())
            and (self.owners is None or record.owner in self.owners)
            and self.labels.items() <= record.labels.items()
            and (self.since is None or (from_iso(end) >= self.since if end else record.phase != "terminated"))
            and (self.until is None or (start is not None and from_iso(start) < self.until))
            and any((name or "").startswith(self.q) for name in (record.id, record.source.pod, record.task))
        )


def after_all_with(prefix: str) -> str:
    """The end of the range of an index in which the names with this prefix lie."""
    return prefix + "\U0010ffff"


class Page(NamedTuple):
    records: list[Record]
    next_cursor: int | None


class RecordStore(Protocol):
    """What the queries ask of an exporter's store and of the hub's. Every record comes with its annotations."""

    async def get(self, uid: str) -> Record | None: ...

    async def newest(self, name: str, owners: Collection[str] | None = None) -> Record | None:
        """By id, else by pod name, else by container id or at least 12 digits of it."""

    async def page(self, selection: Selection, *, limit: int, cursor: int | None = None) -> Page:
        """Newest first."""

    async def latest_ends(self, limit: int, owners: Collection[str] | None = None) -> list[Record]: ...

    async def history(self, uid: str) -> list[Snapshot]:
        """The last two minutes of one that ended in trouble."""

    async def annotate(self, uid: str, edit: Edit) -> None: ...

    async def delete(self, uid: str) -> None: ...
