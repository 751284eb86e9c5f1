"""The queries that find a selection's records in the hub's database, newest first."""

from collections.abc import AsyncGenerator, Collection

from sandbox_exporter.hub.database import IS_LONG_RUN, POSITION_LAG_SECONDS, Reader, position_at
from sandbox_exporter.hub.rows import in_column, labels_in_column
from sandbox_exporter.store.base import FILTERS, Selection, after_all_with

_SEARCHED = ("id", "pod", "task")
_FEW = 1000
_REVISED_START_SECONDS = 3600  # a later revision may put the start this much before its position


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


async def stretches(db: Reader, selection: Selection, below: int) -> AsyncGenerator[str, None]:
    """Conditions on `position` that hold all the selection's records, from the newest down."""
    if selection.q:
        prefix = in_column(selection.q)
        named = " UNION ALL ".join(
            f"SELECT position FROM records WHERE {name} >= $1 AND {name} < $2" for name in _SEARCHED
        )
        query, bounds = f"FROM ({named}) AS named", (prefix, after_all_with(prefix))
        if len(found := await db.fetch(f"SELECT position {query} LIMIT {_FEW}", *bounds)) < _FEW:
            yield f"position IN ({', '.join(str(each) for (each,) in [(0,), *found])})"
            return
        # A common prefix is found among the newest at once. Else one pass over the index shows where it lies.
        edge = await db.fetch(
            f"SELECT position FROM records WHERE position < $1 ORDER BY 1 DESC LIMIT 1 OFFSET {_FEW}", below
        )
        yield f"position >= {edge[0][0] if edge else 0}"
        if edge:
            ((first, last),) = await db.fetch(f"SELECT min(position + 0), max(position + 0) {query}", *bounds)
            yield f"position BETWEEN {first or 0} AND {min(last or 0, edge[0][0] - 1)}"
        return
    earlier = "TRUE"
    if selection.until is not None:
        latest = position_at(selection.until + _REVISED_START_SECONDS)
        earlier = f"position < {latest}"
        yield f"position >= {latest} AND {IS_LONG_RUN}"
    if selection.since is None:
        yield earlier
    else:
        oldest = position_at(selection.since - POSITION_LAG_SECONDS)
        yield f"{earlier} AND position >= {oldest}"
        yield f"{earlier} AND position < {oldest} AND phase != 'terminated'"
