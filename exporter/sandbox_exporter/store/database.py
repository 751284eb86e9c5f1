"""Records in SQLite. `serve`, `run` and the commands that read may all have the file open at once."""

import contextlib
import math
import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Record
from sandbox_exporter.store.schema import FORMATS, NAMES_OF_RECORDS, SHORT_CONTAINER_ID

FILE_NAME = "records.db"
NOT_ERASED = "the record is deleted, but a copy stays in records.db-wal while another process reads the state folder"
FILTERS = ("owner", "workload", "phase", "reason")

_SAVE = """
INSERT INTO records (uid, id, pod, container_id, owner, workload, phase, reason, written_at, lease, cgroup, document)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT (uid) DO UPDATE SET
    (id, pod, container_id, owner, workload, phase, reason, written_at, lease, cgroup, document) =
    (excluded.id, excluded.pod, excluded.container_id, excluded.owner, excluded.workload, excluded.phase,
     excluded.reason, excluded.written_at, excluded.lease, excluded.cgroup, excluded.document)
WHERE records.phase != 'terminated' OR excluded.phase = 'terminated' OR records.reason = 'Lost'
"""
_NAMED = "SELECT document FROM names CROSS JOIN records USING (seq) WHERE"
_BY_ID = "kind = 'i' AND name = :name AND id = :name"
_BY_POD = "kind = 'p' AND name = :name AND pod = :name"
_BY_CONTAINER = (
    f"kind = 'c' AND name = substr(:name, 1, {SHORT_CONTAINER_ID}) AND substr(container_id, 1, length(:name)) = :name"
)
_BEFORE_ALL_NAMES, _AFTER_ALL_NAMES = ("", "", 0), ("~", "", 0)
_PRUNE_BATCH = 200
_MOST_OVERHEAD = 3  # a record with its indexes takes at most this many times its length
_SWEPT_PER_PRUNED = 24  # names. A record has up to three, so no more than about an eighth of them are stale
_decode = msgspec.json.Decoder(Record).decode


class Entry(NamedTuple):
    """A record with what is needed to tell, later, whether its sandbox still runs."""

    record: Record
    written_at: float
    lease: str | None = None  # held by the process that will write its end
    cgroup: str | None = None


class Page(NamedTuple):
    records: list[Record]
    next_cursor: int | None


def is_corruption(error: sqlite3.Error) -> bool:
    return _primary_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _primary_code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


class Database:
    def __init__(self, path: str) -> None:
        self.path = path
        self._db = sqlite3.connect(path, timeout=30, isolation_level=None, check_same_thread=False)
        try:
            self._prepare()
        except BaseException:
            self._db.close()
            raise

    @classmethod
    def open(cls, state_dir: str) -> "Database":
        """Makes the folder and the file where needed, private to the user."""
        os.makedirs(state_dir, mode=0o700, exist_ok=True)
        path = os.path.join(state_dir, FILE_NAME)
        # Only a new file: closing any descriptor of one in use would drop this process's locks on it.
        with contextlib.suppress(FileExistsError):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        return cls(path)

    @classmethod
    def open_existing(cls, state_dir: str) -> "Database | None":
        path = os.path.join(state_dir, FILE_NAME)
        try:
            os.stat(path)
            return cls(path)
        except FileNotFoundError:
            return None
        except (OSError, sqlite3.Error) as error:
            raise UserError(f"cannot open {path}: {error}; check --state-dir, or ask the exporter by --url") from error

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Holds the write lock, so that what is read inside stays true. It may be nested."""
        if self._db.in_transaction:
            yield
            return
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def save(self, entries: Iterable[Entry]) -> None:
        rows = [
            (
                *(record.uid, record.id, record.source.pod, record.source.container_id),
                *(record.owner, record.workload, record.phase, record.reason, written_at, lease, cgroup),
                msgspec.json.encode(record).decode(),
            )
            for record, written_at, lease, cgroup in entries
        ]
        with self.transaction():
            self._db.executemany(_SAVE, rows)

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
        select = "SELECT seq, document, progress FROM runs JOIN records USING (seq) WHERE"
        rows = self._db.execute(
            f"{select} seq IN (SELECT value FROM json_each(?)) AND phase = 'terminated' UNION ALL {select} seq > ?",
            (msgspec.json.encode(list(unended)).decode(), after),
        )
        return [(seq, _decode(document), progress) for seq, document, progress in rows]

    def runs_so_far(self) -> tuple[int, list[tuple[int, Record, bytes]]]:
        """The last run's number, and the runs up to it that have not ended."""
        last = self._db.execute("SELECT coalesce(max(seq), 0) FROM runs").fetchone()[0]
        rows = self._db.execute(
            "SELECT seq, document, progress FROM records INDEXED BY unended CROSS JOIN runs USING (seq) "
            "WHERE phase != 'terminated' AND seq <= ?",
            (last,),
        )
        return last, [(seq, _decode(document), progress) for seq, document, progress in rows]

    def get(self, uid: str) -> Record | None:
        return self._first("SELECT document FROM records WHERE uid = ?", (uid,))

    def newest(self, name: str) -> Record | None:
        """By id, else by pod name, else by container id or at least 12 digits of it."""
        queries = (f"{_NAMED} {way} ORDER BY names.seq DESC LIMIT 1" for way in (_BY_ID, _BY_POD, _BY_CONTAINER))
        return next(filter(None, (self._first(query, {"name": name}) for query in queries)), None)

    def with_id(self, sandbox_id: str) -> list[Record]:
        """Every record with exactly this id, oldest first."""
        rows = self._db.execute(f"{_NAMED} {_BY_ID} ORDER BY names.seq", {"name": sandbox_id})
        return [_decode(row[0]) for row in rows]

    def page(self, filters: Mapping[str, str], *, limit: int, cursor: int | None = None) -> Page:
        """Newest first. `filters` has keys from FILTERS."""
        conditions = [f"{column} = :{column}" for column in FILTERS if column in filters]
        table = "records"
        if filters.get("phase", "terminated") != "terminated":
            table, conditions = "records INDEXED BY unended", [*conditions, "phase != 'terminated'"]
        rows = self._db.execute(
            f"SELECT seq, document FROM {table} WHERE {' AND '.join(['seq < :cursor', *conditions])} "
            "ORDER BY seq DESC LIMIT :limit",
            {**filters, "cursor": (1 << 63) - 1 if cursor is None else cursor, "limit": limit + 1},
        ).fetchall()
        return Page([_decode(row[1]) for row in rows[:limit]], rows[limit - 1][0] if len(rows) > limit else None)

    def latest_ends(self, limit: int) -> list[Record]:
        query = "SELECT document FROM records WHERE phase = 'terminated' ORDER BY written_at DESC LIMIT ?"
        return [_decode(row[0]) for row in self._db.execute(query, (limit,))]

    def scan(self) -> Iterator[Record]:
        """Every record, oldest first."""
        return (_decode(row[0]) for row in self._db.execute("SELECT document FROM records ORDER BY seq"))

    def unended(self) -> list[Entry]:
        rows = self._db.execute("SELECT document, written_at, lease, cgroup FROM records WHERE phase != 'terminated'")
        return [Entry(_decode(document), *rest) for document, *rest in rows]

    def delete(self, uid: str) -> bool:
        """False where a long read by another process keeps a copy in the write-ahead log for now."""
        its_names = "SELECT * FROM names_of_records WHERE seq = ?"
        with self.transaction():
            for (seq,) in self._db.execute("SELECT seq FROM records WHERE uid = ?", (uid,)).fetchall():
                self._db.execute(f"DELETE FROM names WHERE (kind, name, seq) IN ({its_names})", (seq,))
                self._db.execute("DELETE FROM records WHERE seq = ?", (seq,))
        return not self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def prune(self, *, before: float, max_bytes: int) -> bool:
        """Removes some of the oldest ended records, if too old or past the size. True while there may be more."""
        pages, free, size = (self._pragma(name) for name in ("page_count", "freelist_count", "page_size"))
        excess = (pages - free) * size - max_bytes
        oldest = self._db.execute(
            "SELECT seq, written_at, length(document) + coalesce(length(output), 0) "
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
            with self.transaction():
                self._db.execute(f"DELETE FROM records WHERE seq IN ({','.join(map(str, doomed))})")
                self._sweep_names(len(doomed) * _SWEPT_PER_PRUNED, up_to=max(doomed))
        return bool(doomed)

    def _sweep_names(self, count: int, *, up_to: int) -> None:
        """Of the next `count` names, drops those whose record has gone. `up_to` spares a look at newer records."""
        onward = "FROM names WHERE (kind, name, seq) >= (?, ?, ?)"
        start = self._db.execute("SELECT * FROM swept_to").fetchone()
        end = self._db.execute(f"SELECT * {onward} ORDER BY 1, 2, 3 LIMIT 1 OFFSET ?", (*start, count)).fetchone()
        self._db.execute(
            f"DELETE {onward} AND (kind, name, seq) < (?, ?, ?) AND seq <= ? AND seq NOT IN (SELECT seq FROM records)",
            (*start, *(end or _AFTER_ALL_NAMES), up_to),
        )
        self._db.execute("UPDATE swept_to SET (kind, name, seq) = (?, ?, ?)", end or _BEFORE_ALL_NAMES)

    def _first(self, query: str, values: Sequence[str] | Mapping[str, str]) -> Record | None:
        row = self._db.execute(query, values).fetchone()
        return _decode(row[0]) if row else None

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])

    def _prepare(self) -> None:
        version = self._pragma("user_version")
        if version > len(FORMATS):
            raise UserError(
                f"{self.path} has format {version}, and this version reads up to {len(FORMATS)}; "
                "upgrade sandbox-exporter, or give another --state-dir"
            )
        # With a write-ahead log, NORMAL loses nothing to a crash of the process, and needs no fsync per record.
        self._db.executescript("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
        self._db.execute("PRAGMA secure_delete = ON")  # a deleted output may hold a secret
        self._db.execute("PRAGMA temp_store = MEMORY")  # a container with a read-only root has no temporary folder
        if version == 0:
            self._use_write_ahead_log()
        if version < len(FORMATS):
            self._migrate()

    def _migrate(self) -> None:
        try:
            with self.transaction():
                version = self._pragma("user_version")  # again, because another process may have been first
                for number, statements in enumerate(FORMATS[version:], start=version + 1):
                    for statement in (*statements, f"PRAGMA user_version = {number}"):
                        self._db.execute(statement)
        except sqlite3.OperationalError as error:
            if _primary_code(error) != sqlite3.SQLITE_READONLY:
                raise
            self._db.execute(f"CREATE TEMP VIEW names {NAMES_OF_RECORDS}")  # a read-only copy can still be read

    def _use_write_ahead_log(self) -> None:
        """SQLite does not wait for the lock that this needs, and many `run`s may be first at once."""
        for attempts_left in range(600, -1, -1):
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if _primary_code(error) != sqlite3.SQLITE_BUSY or not attempts_left:
                    raise
                time.sleep(0.05)


def set_aside(state_dir: str) -> str:
    """Moves a corrupt database out of the way, whole, and gives its new path."""
    path = os.path.join(state_dir, FILE_NAME)
    aside = f"{path}.corrupt-{time.strftime('%Y%m%dT%H%M%S')}-{os.urandom(2).hex()}"
    for suffix in ("-wal", "-shm", ""):
        with contextlib.suppress(FileNotFoundError):
            os.rename(path + suffix, aside + suffix)
    return aside
