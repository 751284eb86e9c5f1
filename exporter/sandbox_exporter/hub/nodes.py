"""The exporters that report: where each can be reached, and what becomes of its sandboxes when it falls silent."""

from sandbox_exporter.forwarding.wire import Registration
from sandbox_exporter.hub import changes, rows
from sandbox_exporter.hub.database import Database, Reader, Writer


async def note_heard(db: Writer, origin: str, sender: str, registration: Registration, now: float) -> None:
    values = (origin, sender, registration.url, registration.key, now)
    update = "UPDATE nodes SET sender = $2, url = $3, key = $4, seen_at = $5 WHERE origin = $1 RETURNING 1"
    if not await db.fetch(update, *values):
        await db.fetch("INSERT INTO nodes VALUES ($1, $2, $3, $4, $5)", *values)
        lost = await rows.select(db, "lost_at IS NOT NULL AND origin = $1", origin)
        await changes.write(db, [(row, row.with_lost_at(None)) for row in lost])


async def give_up_on_silent(database: Database, *, since: float) -> None:
    if not await database.fetch("SELECT 1 FROM nodes WHERE seen_at < $1 LIMIT 1", since):
        return
    async with database.writing() as db:
        for origin, seen_at in await db.fetch("DELETE FROM nodes WHERE seen_at < $1 RETURNING origin, seen_at", since):
            running = await rows.select(db, "phase != 'terminated' AND origin = $1", origin)
            await changes.write(db, [(row, row.with_lost_at(seen_at)) for row in running])


async def address_for(db: Reader, uid: str) -> Registration | None:
    """Only what was registered with the token that sent the record."""
    query = "SELECT url, key FROM records JOIN nodes USING (origin, sender) WHERE uid = $1 AND url IS NOT NULL"
    return next((Registration(*row) for row in await db.fetch(query, uid)), None)


async def count(db: Reader) -> int:
    return int((await db.fetch("SELECT count(*) FROM nodes"))[0][0])
