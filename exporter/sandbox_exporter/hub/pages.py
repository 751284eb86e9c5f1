"""The queries that find a selection's records in the hub's database, newest first."""

from collections.abc import AsyncGenerator, Collection
from typing import NamedTuple

from sandbox_exporter.hub.database import Reader, position_at
from sandbox_exporter.hub.rows import in_column, labels_in_column
from sandbox_exporter.hub.schema import IS_LONG_RUN
from sandbox_exporter.store.base import FILTERS, Selection, after_all_with

_SEARCHED = ("id", "pod", "task")
_WITH_PREFIX = "({}) AS named".format(
    " UNION ALL ".join(f"SELECT position FROM records WHERE {name} >= $1 AND {name} < $2" for name in _SEARCHED)
)
_FEW = 1000
_SHORT_RUN_SECONDS = 3600  # with room for a later revision to move the start


class Conditions:
    def __init__(self, owners: Collection[str] | None) -> None:
        self.values: list[object] = []
        self._parts = ["TRUE"]
        if owners is not None:
            self.add("owner = {}" if len(owners) == 1 else "owner = ANY({})", _one_or_list(owners))

    def add(self, condition: str, *values: object) -> "Conditions":
        first = len(self.values) + 1
        self.values += values
        self._parts.append(condition.format(*(f"${number}" for number in range(first, first + len(values)))))
        return self

    def __str__(self) -> str:
        return " AND ".join(self._parts)


def _one_or_list(names: Collection[str]) -> object:
    """Only for a single value does an index give the rows in order."""
    listed = [*map(in_column, names)]
    return listed[0] if len(listed) == 1 else listed


def conditions_of(selection: Selection) -> Conditions:
    where = Conditions(selection.owners)
    for name in FILTERS:
        if name in selection.equal:
            where.add(f"{name} = {{}}", in_column(selection.equal[name]))
    if selection.equal.get("phase", "terminated") != "terminated":
        where.add("phase != 'terminated'")
    for key, value in selection.labels.items():
        where.add("strpos(labels, {}) > 0", labels_in_column({key: value}))
    if selection.since is not None:
        where.add("(ended_at IS NULL OR ended_at >= {})", selection.since)
    if selection.until is not None:
        where.add("coalesce(started_at, ended_at) < {}", selection.until)
    if selection.q:
        prefix = in_column(selection.q)
        # As an expression, which keeps the planner off the names' indexes: `stretches` has already used them.
        starts = " OR ".join(f"substr({name}, 1, {len(prefix)}) = {{0}}" for name in _SEARCHED)
        where.add(f"({starts})", prefix)
    return where


class Stretch(NamedTuple):
    """The positions from `first` up to, but not including, `end`."""

    first: int
    end: int
    only: str = "TRUE"


async def stretches(db: Reader, selection: Selection, below: int) -> AsyncGenerator[Stretch, None]:
    """They hold all the selection's records, from the newest down. Take the next only where more are needed."""
    if not selection.q:
        # Outside the times that were asked for, only a long run can match.
        end = below if selection.until is None else position_at(selection.until + _SHORT_RUN_SECONDS)
        first = min(position_at((selection.since or 0) - _SHORT_RUN_SECONDS), end)
        for stretch in (Stretch(end, below, IS_LONG_RUN), Stretch(first, end), Stretch(0, first, IS_LONG_RUN)):
            yield stretch
        return
    prefix = in_column(selection.q)
    bounds = prefix, after_all_with(prefix)
    if len(found := await db.fetch(f"SELECT position FROM {_WITH_PREFIX} LIMIT {_FEW}", *bounds)) < _FEW:
        if found:
            yield Stretch(0, below, f"position IN ({', '.join(str(each) for (each,) in found)})")
        return
    # A common prefix is found among the newest at once. Else one pass over the index shows where it lies.
    older = f"SELECT position FROM records WHERE position < {below} ORDER BY 1 DESC LIMIT 1 OFFSET {_FEW}"
    edge = next((position for (position,) in await db.fetch(older)), 0)
    yield Stretch(edge, below)
    ((first, last),) = await db.fetch(f"SELECT min(position + 0), max(position + 0) FROM {_WITH_PREFIX}", *bounds)
    yield Stretch(first or 0, min((last or 0) + 1, edge))
