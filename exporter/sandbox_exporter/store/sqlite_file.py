"""Opens `records.db`: making it, bringing it up to the current format, and setting it aside if it is corrupt."""

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence

from sandbox_exporter.errors import UserError
from sandbox_exporter.store.schema import FORMATS

FILE_NAME = "records.db"
PATIENCE_SECONDS = 30  # for another process's lock


def is_corruption(error: Exception) -> bool:
    return _primary_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_locked(error: Exception) -> bool:
    return _primary_code(error) == sqlite3.SQLITE_BUSY


def _primary_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def create(state_dir: str, name: str = FILE_NAME) -> str:
    """Makes the folder and the file where needed, private to the user, and gives the file's path."""
    os.makedirs(state_dir, mode=0o700, exist_ok=True)
    path = os.path.join(state_dir, name)
    # Only a new file: closing any descriptor of one in use would drop this process's locks on it.
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    return path


def connect(path: str, formats: Sequence[Sequence[str]] = FORMATS) -> sqlite3.Connection:
    connection = _plain_connection(path)
    try:
        try:
            _bring_up_to_date(connection, path, formats)
        except sqlite3.OperationalError as error:
            if _primary_code(error) != sqlite3.SQLITE_READONLY:
                raise
            # An older file that we may not write to is read through a temporary copy.
            with contextlib.closing(connection) as original:
                original.backup(connection := _plain_connection(""))
            _bring_up_to_date(connection, path, formats)
            connection.execute("PRAGMA query_only = ON")
    except BaseException:
        connection.close()
        raise
    return connection


@contextlib.contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """Holds the write lock, so that what is read inside stays true. It may be nested."""
    if connection.in_transaction:
        yield
        return
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def set_aside(state_dir: str) -> str:
    """Moves a corrupt database out of the way, whole, and gives its new path."""
    path = os.path.join(state_dir, FILE_NAME)
    aside = f"{path}.corrupt-{time.strftime('%Y%m%dT%H%M%S')}-{os.urandom(2).hex()}"
    for suffix in ("-wal", "-shm", ""):
        with contextlib.suppress(FileNotFoundError):
            os.rename(path + suffix, aside + suffix)
    return aside


def _plain_connection(path: str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=PATIENCE_SECONDS, isolation_level=None, check_same_thread=False)


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _bring_up_to_date(connection: sqlite3.Connection, path: str, formats: Sequence[Sequence[str]]) -> None:
    version = _version(connection)
    if version > len(formats):
        raise UserError(
            f"{path} has format {version}, and this version reads up to {len(formats)}; "
            "upgrade sandbox-exporter, or give another --state-dir"
        )
    # With a write-ahead log, NORMAL loses nothing to a crash of the process, and needs no fsync per record.
    connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")  # a deleted output may hold a secret
    connection.execute("PRAGMA temp_store = MEMORY")  # a container with a read-only root has no temporary folder
    if version == 0:
        _use_write_ahead_log(connection)
    if version < len(formats):
        with transaction(connection):
            version = _version(connection)  # again, because another process may have been first
            for number, statements in enumerate(formats[version:], start=version + 1):
                for statement in (*statements, f"PRAGMA user_version = {number}"):
                    connection.execute(statement)


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """SQLite does not wait for the lock that this needs, and many `run`s may be first at once."""
    for attempts_left in range(600, -1, -1):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not is_locked(error) or not attempts_left:
                raise
            time.sleep(0.05)
