"""Removes the oldest records from `records.db`."""

import math
import sqlite3

from sandbox_exporter.store.sqlite_file import transaction

_BEFORE_ALL_NAMES, _AFTER_ALL_NAMES = ("", "", 0), ("~", "", 0)
_PRUNE_BATCH = 200
_MOST_OVERHEAD = 3  # a record with its indexes takes at most this many times its length
_SWEPT_PER_PRUNED = 32  # names. A record has up to four, so no more than about an eighth of them are stale


def prune(db: sqlite3.Connection, *, before: float, max_bytes: int) -> bool:
    pages, free, size = (
        db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "freelist_count", "page_size")
    )
    excess = (pages - free) * size - max_bytes
    oldest = db.execute(
        "SELECT seq, written_at, length(CAST(document AS BLOB)) + coalesce(length(output), 0) "
        "FROM records LEFT JOIN outputs USING (uid) WHERE phase = 'terminated' AND written_at < ? "
        "ORDER BY written_at LIMIT ?",
        (math.inf if excess > 0 else before, _PRUNE_BATCH),
    )
    doomed = []
    for seq, written_at, length in oldest.fetchall():
        if written_at >= before and excess <= 0:
            break
        doomed.append(seq)
        excess -= _MOST_OVERHEAD * length
    if doomed:
        with transaction(db):
            db.execute(f"DELETE FROM records WHERE seq IN ({','.join(map(str, doomed))})")
            _sweep_names(db, len(doomed) * _SWEPT_PER_PRUNED, up_to=max(doomed))
    return bool(doomed)


def _sweep_names(db: sqlite3.Connection, count: int, *, up_to: int) -> None:
    """Of the next `count` names, drops those whose record has gone. `up_to` spares a look at newer records."""
    onward = "FROM names WHERE (kind, name, seq) >= (?, ?, ?)"
    start = db.execute("SELECT * FROM swept_to").fetchone()
    end = db.execute(f"SELECT * {onward} ORDER BY 1, 2, 3 LIMIT 1 OFFSET ?", (*start, count)).fetchone()
    db.execute(
        f"DELETE {onward} AND (kind, name, seq) < (?, ?, ?) AND seq <= ? AND seq NOT IN (SELECT seq FROM records)",
        (*start, *(end or _AFTER_ALL_NAMES), up_to),
    )
    db.execute("UPDATE swept_to SET (kind, name, seq) = (?, ?, ?)", end or _BEFORE_ALL_NAMES)
