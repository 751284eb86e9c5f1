"""Stores a batch: the highest revision of each record, and the later of each annotation."""

import random
from collections.abc import Mapping
from typing import NamedTuple

from sandbox_exporter.clock import from_iso
from sandbox_exporter.forwarding.wire import MOST_RECORDS, Refused, Registration
from sandbox_exporter.hub import changes, nodes, rows
from sandbox_exporter.hub.batch import Item
from sandbox_exporter.hub.database import POSITION_LAG_SECONDS, POSITIONS_PER_MS, Database, Writer, position_at
from sandbox_exporter.hub.rows import Row
from sandbox_exporter.query.caller import EVERYONE, Caller
from sandbox_exporter.store.annotations import Annotations
from sandbox_exporter.store.histories import pack_history

_HALF_LAG = POSITION_LAG_SECONDS / 2
_TOO_OLD = "it ended longer ago than the hub's records.max_age"


class Sender(NamedTuple):
    name: str = ""  # of its token
    caller: Caller = EVERYONE
    origin: str = ""
    registration: Registration | None = None


async def take(
    database: Database, sender: Sender, items: Mapping[int, Item], now: float, max_age: float
) -> list[Refused]:
    """The items are by their place in the batch."""
    uids, refused = [item.record.uid for item in items.values()], []
    async with database.writing() as db:
        if sender.registration:
            await nodes.note_heard(db, sender.origin, sender.name, sender.registration, now)
        if not items:
            return []
        deleted = {uid for (uid,) in await db.fetch("SELECT uid FROM deleted WHERE uid = ANY($1)", uids)}
        stored = {row.sent.uid: row for row in await rows.select(db, "uid = ANY($1)", uids)}
        changed: dict[str, Row] = {}
        for index, item in items.items():
            uid = item.record.uid
            before = changed.get(uid) or stored.get(uid)
            row = _merged(before, item, sender, now)
            if error := _objection(before, item, sender) or (row.seen_at < now - max_age and _TOO_OLD):
                refused.append(Refused(index, error))
            elif row != before and uid not in deleted:
                changed[uid] = row
        changed |= await _positioned(db, changed)
        await changes.write(db, [(stored.get(uid), row) for uid, row in changed.items()])
    return refused


def _objection(before: Row | None, item: Item, sender: Sender) -> str | None:
    if not sender.caller.may_see(item.record.owner):
        return "its owner is not one of this token's"
    if before is None:
        return None
    is_own = before.sender in ("", sender.name) or (sender.origin and before.origin == sender.origin)
    return None if is_own and sender.caller.may_see(before.sent.owner) else "its uid is another sender's; use a new one"


def _merged(before: Row | None, item: Item, sender: Sender, now: float) -> Row:
    record, extras = item.record, item.extras
    annotations = before.annotations if before else Annotations()
    annotations = annotations.merged(extras.annotations) if extras.annotations else annotations
    history = pack_history(extras.history) if extras.history else None
    if before:
        ours, theirs = ((each.revision, each.phase == "terminated") for each in (before.sent, record))
        if theirs <= ours:
            return before._replace(annotations=annotations, new_history=before.new_history or history)
    seen_at = min(from_iso(record.ended_at), now) if record.ended_at else now
    position = before.position if before else 0
    return Row(
        position, seen_at, None, sender.name, sender.origin, item.is_newer, item.document, annotations, record, history
    )


async def _positioned(db: Writer, changed: Mapping[str, Row]) -> dict[str, Row]:
    """The rows that are new or have fallen too far behind, each at a free position."""
    due = {
        uid: position_at(min(max(from_iso(row.sent.started_at), row.seen_at - _HALF_LAG), row.seen_at))
        if row.sent.started_at
        else position_at(row.seen_at)
        for uid, row in changed.items()
        if row.position <= position_at(row.seen_at - POSITION_LAG_SECONDS)
    }
    if not due:
        return {}
    while True:
        first = random.randrange(1, POSITIONS_PER_MS - MOST_RECORDS)
        free = {uid: position + number for number, (uid, position) in enumerate(due.items(), start=first)}
        if not await db.fetch("SELECT 1 FROM records WHERE position = ANY($1)", [*free.values()]):
            break
    await db.make_room(free.values())
    moves = [(position, changed[uid].position) for uid, position in free.items() if changed[uid].position]
    await db.for_each("UPDATE records SET position = $1 WHERE position = $2", moves)
    return {uid: changed[uid]._replace(position=position) for uid, position in free.items()}
