"""The hub's `RecordStore`, the same over SQLite and PostgreSQL."""

import contextlib
import time
from collections.abc import Collection

from sandbox_exporter.config import Retention
from sandbox_exporter.hub import changes, pages, rows
from sandbox_exporter.hub.database import Database
from sandbox_exporter.hub.pages import Conditions
from sandbox_exporter.hub.rows import Row, in_column
from sandbox_exporter.model import Record, Snapshot
from sandbox_exporter.store.annotations import Edit
from sandbox_exporter.store.base import Page, Selection, after_all_with
from sandbox_exporter.store.histories import unpack_history
from sandbox_exporter.store.schema import SHORT_CONTAINER_ID

_AFTER_ALL = (1 << 63) - 1


class HubStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def get(self, uid: str) -> Record | None:
        return (await self.by_uid([uid])).get(uid)

    async def by_uid(self, uids: list[str]) -> dict[str, Record]:
        return {row.sent.uid: row.shown() for row in await rows.select(self._database, "uid = ANY($1)", uids)}

    async def newest(self, name: str, owners: Collection[str] | None = None) -> Record | None:
        key = in_column(name)
        ways = [Conditions(owners).add("id = {}", key), Conditions(owners).add("pod = {}", key)]
        end = after_all_with(key) if len(key) >= SHORT_CONTAINER_ID else key
        ways.append(Conditions(owners).add("container_id BETWEEN {} AND {}", key, end))
        for where, order in zip(ways, ("position", "position", "position + 0"), strict=True):
            for row in await rows.select(self._database, f"{where} ORDER BY {order} DESC LIMIT 1", *where.values):
                return row.shown()
        return None

    async def page(self, selection: Selection, *, limit: int, cursor: int | None = None) -> Page:
        where, below = pages.conditions_of(selection), cursor or _AFTER_ALL
        found: list[tuple[int, Record]] = []
        async with contextlib.aclosing(pages.stretches(self._database, selection, below)) as stretches:
            async for first, end, only in stretches:
                end = min(end, below)
                while first < end:
                    clause = f"{where} AND {only} AND position >= {first} AND position < {end} ORDER BY position DESC"
                    stored = await rows.fetch(self._database, f"{clause} LIMIT {limit + 1}", *where.values)
                    shown = ((row.position, row.shown()) for row in rows.readable(stored))
                    found += (each for each in shown if selection.matches(each[1]))
                    if len(found) > limit:
                        return Page([record for _, record in found[:limit]], found[limit - 1][0])
                    end = stored[-1][0] if len(stored) > limit else first
        return Page([record for _, record in found], None)

    async def latest_ends(self, limit: int, owners: Collection[str] | None = None) -> list[Record]:
        return await self._listed(Conditions(owners).add("phase = 'terminated'"), "seen_at", limit)

    async def unended(self, limit: int, owners: Collection[str] | None = None) -> list[Record]:
        # The list has SQLite take the small index of these, and not the owner's.
        where = Conditions(owners).add("phase != 'terminated' AND phase IN ('pending', 'starting', 'running')")
        return await self._listed(where, "position + 0", limit)

    async def history(self, uid: str) -> list[Snapshot]:
        for (packed,) in await self._database.fetch("SELECT history FROM records WHERE uid = $1", uid):
            return unpack_history(packed)
        return []

    async def annotate(self, uid: str, edit: Edit) -> None:
        async with self._database.writing() as db:
            for row in await rows.select(db, "uid = $1", uid):
                await rows.write(db, [row._replace(annotations=row.annotations.edited(edit, time.time()))])

    async def delete(self, uid: str) -> None:
        async with self._database.writing() as db:
            await db.fetch("DELETE FROM records WHERE uid = $1", uid)
            await db.fetch("INSERT INTO deleted VALUES ($1, $2) ON CONFLICT DO NOTHING", uid, time.time())

    async def expire(self, retention: Retention, now: float) -> None:
        """A deleted record needs no mark once it is too old to be taken again."""
        async with self._database.writing() as db:
            await db.fetch("DELETE FROM deleted WHERE deleted_at < $1", now - retention.max_age)
            await db.fetch("DELETE FROM events WHERE number <= $1", await changes.last_event(db) - changes.KEPT_EVENTS)
        await self._database.expire(now - retention.max_age, retention.max_size)

    async def _listed(self, where: Conditions, order: str, limit: int) -> list[Record]:
        found = await rows.select(self._database, f"{where} ORDER BY {order} DESC LIMIT {limit}", *where.values)
        return [*map(Row.shown, found)]
