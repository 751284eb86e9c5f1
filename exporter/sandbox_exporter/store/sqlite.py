"""Records in SQLite. `serve`, `run` and the commands that read may all have the file open at once."""

import contextlib
import os
import sqlite3
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import msgspec
from msgspec.structs import force_setattr

from sandbox_exporter.clock import from_iso
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Record
from sandbox_exporter.sources.files import inode_of
from sandbox_exporter.store import sqlite_file, sqlite_pages, sqlite_pruning
from sandbox_exporter.store.annotations import Annotations, Edit
from sandbox_exporter.store.base import Entry, Page, Selection
from sandbox_exporter.store.schema import SHORT_CONTAINER_ID
from sandbox_exporter.store.sqlite_pages import OF_OWNERS, listed

IN_MEMORY = ":memory:"
NOT_ERASED = "the record is deleted, but a copy stays in records.db-wal while another process reads the state folder"

_COLUMNS = (
    "id, pod, container_id, owner, workload, phase, reason, cause, node, written_at, lease, cgroup, state, document"
)
_SAVE = f"""
INSERT INTO records (uid, revision, task, {_COLUMNS}) VALUES ({", ".join("?" * 17)})
ON CONFLICT (uid) DO UPDATE SET
    revision = max(excluded.revision, revision + 1),
    task = iif(instr(annotations, '"task":['), task, excluded.task),
    ({_COLUMNS}) = ({", ".join(f"excluded.{column}" for column in _COLUMNS.split(", "))})
WHERE records.phase != 'terminated' OR excluded.phase = 'terminated' OR records.reason = 'Lost'
"""
# As bytes, or one that is not UTF-8 would fail the whole query.
_ROW = "SELECT records.seq, CAST(document AS BLOB), revision, CAST(annotations AS BLOB)"
_NAMED = f"{_ROW} FROM names CROSS JOIN records USING (seq) WHERE"
_BY_ID = "kind = 'i' AND name = :name AND id = :name"
_BY_POD = "kind = 'p' AND name = :name AND pod = :name"
_BY_CONTAINER = (
    f"kind = 'c' AND name = substr(:name, 1, {SHORT_CONTAINER_ID}) AND substr(container_id, 1, length(:name)) = :name"
)
_RECENT_ROWS = 1000
_decode = msgspec.json.Decoder(Record).decode
_decode_annotations = msgspec.json.Decoder(Annotations).decode
_encode = msgspec.json.Encoder().encode


def describe_damage(count: int, path: str) -> str:
    return (
        f"{count} damaged {'record' if count == 1 else 'records'} in {path} could not be read; the others are unharmed"
    )


class SqliteStore:
    """One connection. Records come with their annotations, except to their writers, in `entries` and `runs`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.damaged: set[int] = set()  # the rows that this process has found unreadable
        self._db = sqlite_file.connect(path)
        self._inode = inode_of(path)
        self._version_at_opening = self._pragma("data_version")

    @classmethod
    def open(cls, state_dir: str) -> "SqliteStore":
        return cls(sqlite_file.create(state_dir))

    @classmethod
    def open_existing(cls, state_dir: str) -> "SqliteStore | None":
        path = os.path.join(state_dir, sqlite_file.FILE_NAME)
        try:
            os.stat(path)
            return cls(path)
        except FileNotFoundError:
            return None
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"cannot open {path}: {error}; check --state-dir, or ask the exporter by --url") from error

    def close(self) -> None:
        self._db.close()

    def transaction(self) -> contextlib.AbstractContextManager[None]:
        return sqlite_file.transaction(self._db)

    def wait_for_locks(self, seconds: float) -> None:
        self._db.execute(f"PRAGMA busy_timeout = {round(1000 * seconds)}")

    def is_replaced(self) -> bool:
        """Its file has been removed or set aside."""
        return inode_of(self.path) != self._inode

    def has_other_writers(self) -> bool:
        return self._pragma("data_version") != self._version_at_opening

    def save(self, entries: Iterable[Entry]) -> None:
        entries = list(entries)
        rows = [
            (
                *(record.uid, record.revision, record.task, record.id, record.source.pod, record.source.container_id),
                *(record.owner, record.workload, record.phase, record.reason, record.cause, record.node, *rest),
                _encode(record).decode(),
            )
            for record, *rest, _ in entries
        ]
        with self.transaction():
            self._db.executemany(_SAVE, rows)
            histories = [(each.history, each.record.uid) for each in entries if each.history]
            self._db.executemany("INSERT OR REPLACE INTO histories SELECT uid, ? FROM records WHERE uid = ?", histories)

    def history(self, uid: str) -> bytes | None:
        row = self._db.execute("SELECT history FROM histories WHERE uid = ?", (uid,)).fetchone()
        return bytes(row[0]) if row else None

    def save_output(self, uid: str, output: bytes) -> None:
        self._db.execute("INSERT OR REPLACE INTO outputs VALUES (?, ?)", (uid, output))

    def output(self, uid: str) -> bytes | None:
        row = self._db.execute("SELECT output FROM outputs WHERE uid = ?", (uid,)).fetchone()
        return bytes(row[0]) if row else None

    def save_progress(self, uid: str, progress: bytes) -> None:
        """Marks a record as a run's, with its supervisor's readings."""
        self._db.execute("INSERT OR REPLACE INTO runs SELECT seq, ? FROM records WHERE uid = ?", (progress, uid))

    def runs(self, *, after: int, unended: Iterable[int] = ()) -> list[tuple[int, Record, bytes]]:
        """The number, record and progress of each later run, and of those among `unended` that have ended."""
        select = f"{_ROW}, progress FROM runs JOIN records USING (seq) WHERE"
        query = f"{select} seq IN (SELECT value FROM json_each(?)) AND phase = 'terminated' UNION ALL {select} seq > ?"
        return [(row[0], record, row[4]) for record, row in self._read(query, (listed(list(unended)), after), own=True)]

    def runs_so_far(self) -> tuple[int, list[tuple[int, Record, bytes]]]:
        """The last run's number, and the runs up to it that have not ended."""
        last = self._db.execute("SELECT coalesce(max(seq), 0) FROM runs").fetchone()[0]
        query = f"{_ROW}, progress FROM records INDEXED BY unended CROSS JOIN runs USING (seq)"
        query += " WHERE phase != 'terminated' AND seq <= ?"
        return last, [(row[0], record, row[4]) for record, row in self._read(query, (last,), own=True)]

    def notes(self, scope: str) -> dict[str, bytes]:
        return dict(self._db.execute("SELECT name, value FROM notes WHERE scope = ?", (scope,)))

    def save_notes(self, scope: str, notes: Mapping[str, bytes | None]) -> None:
        """None removes one."""
        with self.transaction():
            for name, value in notes.items():
                if value is None:
                    self._db.execute("DELETE FROM notes WHERE scope = ? AND name = ?", (scope, name))
                else:
                    self._db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", (scope, name, value))

    def get(self, uid: str) -> Record | None:
        return next(self._records(f"{_ROW} FROM records WHERE uid = ?", (uid,)), None)

    def newest(self, name: str, owners: Collection[str] | None = None) -> Record | None:
        queries = (
            f"{_NAMED} {way} AND {OF_OWNERS} ORDER BY names.seq DESC" for way in (_BY_ID, _BY_POD, _BY_CONTAINER)
        )
        values = {"name": name, "owners": listed(owners)}
        return next((record for query in queries for record in self._records(query, values)), None)

    def with_id(self, sandbox_id: str) -> list[Record]:
        """Every record with exactly this id, oldest first."""
        return list(self._records(f"{_NAMED} {_BY_ID} ORDER BY names.seq", {"name": sandbox_id}))

    def page(self, selection: Selection, *, limit: int, cursor: int | None = None) -> Page:
        clauses = sqlite_pages.clauses(self._db, selection, cursor)
        rows = (each for clause, values in clauses for each in self._read(f"{_ROW} {clause}", values))
        found = list(islice((each for each in rows if selection.matches(each[0])), limit + 1))
        return Page([record for record, _ in found[:limit]], found[limit - 1][1][0] if len(found) > limit else None)

    def latest_ends(self, limit: int, owners: Collection[str] | None = None) -> list[Record]:
        query = f"{_ROW} FROM records WHERE phase = 'terminated' AND {OF_OWNERS} ORDER BY written_at DESC"
        return list(islice(self._records(query, {"owners": listed(owners)}), limit))

    def scan(self) -> Iterator[Record]:
        return self._records(f"{_ROW} FROM records ORDER BY seq", ())

    def identity(self) -> str:
        return str(self._db.execute("SELECT id FROM identity").fetchone()[0])

    def changes(self, *, after: int) -> Generator[tuple[int, Record], None, None]:
        """The records that are new or changed since a cursor, which starts at 0, each with the cursor after it."""
        query = f"{_ROW}, number FROM changes CROSS JOIN records USING (seq) WHERE number > ? ORDER BY number"
        return ((row[4], record) for record, row in self._read(query, (after,)))

    def count_changes(self, *, after: int) -> int:
        return int(self._db.execute("SELECT count(*) FROM changes WHERE number > ?", (after,)).fetchone()[0])

    def annotations(self, uids: Collection[str]) -> dict[str, Annotations]:
        """By uid, for those that have any."""
        query = "SELECT uid, CAST(annotations AS BLOB) FROM json_each(?) CROSS JOIN records ON uid = value"
        found = {}
        for uid, stored in self._db.execute(f"{query} WHERE annotations IS NOT NULL", (listed(uids),)).fetchall():
            with contextlib.suppress(ValueError):
                found[uid] = _decode_annotations(stored)
        return found

    def annotate(self, uid: str, edit: Edit, now: float) -> None:
        with self.transaction():
            annotations = self.annotations([uid]).get(uid, Annotations()).edited(edit, now)
            self._db.execute(
                "UPDATE records SET annotations = ?, task = iif(?, ?, task) WHERE uid = ?",
                (_encode(annotations).decode(), "task" in edit, edit.get("task"), uid),
            )

    def entries(self, condition: str = "1", values: tuple[object, ...] = ()) -> list[Entry]:
        query = f"{_ROW}, written_at, lease, cgroup, state FROM records WHERE {condition}"
        return [
            Entry(record, *row[4:])._replace(history=self.history(record.uid) if record.reason else None)
            for record, row in self._read(query, values, own=True)
        ]

    def unended(self) -> list[Entry]:
        return self.entries("phase != 'terminated'")

    def recent_in_cgroup(self, cgroup: str) -> list[Entry]:
        return self.entries(f"seq > (SELECT max(seq) FROM records) - {_RECENT_ROWS} AND cgroup = ?", (cgroup,))

    def delete(self, uid: str) -> bool:
        """A long read by another process keeps a copy in the write-ahead log for now."""
        its_names = "SELECT * FROM names_of_records WHERE seq = ?"
        with self.transaction():
            for (seq,) in self._db.execute("SELECT seq FROM records WHERE uid = ?", (uid,)).fetchall():
                self._db.execute(f"DELETE FROM names WHERE (kind, name, seq) IN ({its_names})", (seq,))
                self._db.execute("DELETE FROM records WHERE seq = ?", (seq,))
        return not self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def prune(self, *, before: float, max_bytes: int) -> bool:
        """Removes some of the oldest ended records, if too old or past the size. True while there may be more."""
        return sqlite_pruning.prune(self._db, before=before, max_bytes=max_bytes)

    def set_damaged_aside(self) -> None:
        """Moves the rows that could not be read to a table of their own. Where that fails, they are only skipped."""
        rows = listed(self.damaged)
        among = "WHERE seq IN (SELECT value FROM json_each(?))"
        with contextlib.suppress(sqlite3.OperationalError):
            if self.damaged and self._db.execute(f"SELECT 1 FROM records {among}", (rows,)).fetchone():
                with self.transaction():
                    kept = f"SELECT seq, uid, document, output FROM records LEFT JOIN outputs USING (uid) {among}"
                    self._db.execute(f"INSERT OR REPLACE INTO damaged {kept}", (rows,))
                    self._db.execute(f"DELETE FROM records {among}", (rows,))

    def _records(self, query: str, values: Any) -> Iterator[Record]:
        return (record for record, _ in self._read(query, values))

    def _read(self, query: str, values: Any, *, own: bool = False) -> Iterator[tuple[Record, Any]]:
        """Each readable record, with its row. `own` gives it as its writer saved it."""
        with contextlib.closing(self._db.execute(query, values)) as rows:
            for row in rows:
                try:
                    record = _decode(row[1])
                    for time in filter(None, (record.started_at, record.ended_at)):
                        from_iso(time)
                    force_setattr(record, "revision", row[2])
                    if row[3] and not own:
                        record = _decode_annotations(row[3]).applied_to(record)
                except (ValueError, TypeError):
                    self.damaged.add(row[0])
                    continue
                yield record, row

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])
