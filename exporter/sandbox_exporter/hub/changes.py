"""Writes changed rows, and the events that follow from them."""

from collections.abc import Iterator, Sequence

from sandbox_exporter.hub import rows
from sandbox_exporter.hub.database import Reader, Writer
from sandbox_exporter.hub.rows import Row
from sandbox_exporter.model import Record

KEPT_EVENTS = 100_000

Change = tuple[Row | None, Row]  # before and after


async def last_event(db: Reader) -> int:
    return int((await db.fetch("SELECT coalesce(max(number), 0) FROM events"))[0][0])


async def write(db: Writer, changes: Sequence[Change]) -> None:
    if not changes:
        return
    await rows.write(db, [after for _, after in changes])
    news = [(kind, after.sent.uid) for before, after in changes for kind in _kinds(before, after.shown())]
    if news:
        numbered = [(number, *each) for number, each in enumerate(news, start=await last_event(db) + 1)]
        await db.for_each("INSERT INTO events VALUES ($1, $2, $3)", numbered)


def _kinds(earlier: Row | None, now: Record) -> Iterator[str]:
    before = earlier.shown() if earlier else None
    if before is None:
        yield "started"
    if (now.usage.oom_kills or 0) > ((before and before.usage.oom_kills) or 0):
        yield "oom_kill"
    if now.phase != "terminated":
        if _warnings(now) - _warnings(before):
            yield "finding"
    elif before is None or before.phase != "terminated" or (before.cause == "node_lost" != now.cause):
        yield "ended"


def _warnings(record: Record | None) -> set[str]:
    return {each.id for each in record.findings if each.severity != "info"} if record else set()
