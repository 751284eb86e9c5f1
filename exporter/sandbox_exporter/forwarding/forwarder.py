"""Forwards on a thread and a connection of its own, so that no hub can slow the node."""

import contextlib
import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator

import msgspec
from msgspec.structs import replace

from sandbox_exporter.errors import UserError
from sandbox_exporter.forwarding import cursor, wire
from sandbox_exporter.forwarding.link import Link
from sandbox_exporter.forwarding.wire import Extras, Registration
from sandbox_exporter.model import Record
from sandbox_exporter.store.annotations import Annotations
from sandbox_exporter.store.histories import unpack_history
from sandbox_exporter.store.sqlite import SqliteStore
from sandbox_exporter.text import printable

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.25
_RETRY_SECONDS = 2
_LAST_SECONDS, _ONCE_SECONDS = 5, 3  # for a `serve` that stops, and for a `run`
_BATCH_BYTES = 1 << 20  # the record that passes this is the last of its batch
_encode = msgspec.json.Encoder().encode


class Forwarder:
    def __init__(self, state_dir: str, link: Link, warn: Callable[[str], None]) -> None:
        self._state_dir = state_dir
        self._link = link
        self._warn = warn
        self._database: SqliteStore | None = None
        self._cursor = cursor.Cursor("", "", 0, "")
        self._heartbeat_due = 0.0

    def send_batch(self) -> bool:
        """True where more may be waiting. Raises UserError."""
        try:
            if (database := self._open()) is None:
                return False
            batch, after = self._next_batch(database)
        except sqlite3.Error as error:
            self.close()
            raise UserError(f"cannot read {self._state_dir}: {error}") from error
        if after == self._cursor.after and time.monotonic() < self._heartbeat_due:
            return False
        receipt = self._link.send(self._cursor.origin, batch)
        self._heartbeat_due = time.monotonic() + receipt.heartbeat_seconds
        if receipt.refused:
            self._warn(f"the hub refused {len(receipt.refused)} of the records, such as: {receipt.refused[0].error}")
        starts_over = receipt.hub != self._cursor.hub and self._cursor.after > 0  # it is a new hub, which has nothing
        if (moved := replace(self._cursor, hub=receipt.hub, after=0 if starts_over else after)) != self._cursor:
            self._cursor = moved
            cursor.save(self._state_dir, moved)
        return starts_over or _is_full(len(batch), sum(map(len, batch)))

    def backlog(self) -> int | None:
        with contextlib.suppress(sqlite3.Error):
            return self._database.count_changes(after=self._cursor.after) if self._database else None
        return None

    def send_all(self) -> None:
        try:
            while self.send_batch():
                pass
        except UserError as error:
            self._warn(f"cannot forward records to {self._link.url}: {error}")
        finally:
            self.close()

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def _open(self) -> SqliteStore | None:
        if self._database and self._database.is_replaced():
            self.close()
        if self._database is None and (database := SqliteStore.open_existing(self._state_dir)):
            self._database = database
            self._cursor = cursor.load(self._state_dir, database.identity())
        return self._database

    def _next_batch(self, database: SqliteStore) -> tuple[list[bytes], int]:
        batch: list[bytes] = []
        size, after = 0, self._cursor.after
        with contextlib.closing(database.changes(after=after)) as changes:
            for number, record in changes:
                item, after = _with_extras(database, record), number
                if len(item) > wire.MAX_RECORD_BYTES:
                    self._warn(f"the record {record.uid} is too large for the hub, and stays only on this node")
                    continue
                batch.append(item)
                if _is_full(len(batch), size := size + len(item)):
                    break
        return batch, after


def _is_full(count: int, size: int) -> bool:
    return count >= wire.MOST_RECORDS or size >= _BATCH_BYTES


def _with_extras(database: SqliteStore, record: Record) -> bytes:
    annotations = database.annotations([record.uid]).get(record.uid, Annotations())
    history = unpack_history(packed) if (packed := database.history(record.uid)) else []
    extras, document = _encode(Extras(annotations.values, history)), _encode(record)
    return document if extras == b"{}" else b"%b,%b" % (document[:-1], extras[1:])


def forward_once(state_dir: str, url: str, seconds: float = _ONCE_SECONDS) -> str | None:
    """Sends what the hub lacks, for that long at most. Gives a line about what went wrong, if anything did."""
    problems: list[str] = []
    if not _finishes(_started(Forwarder(state_dir, Link(url, None), problems.append).send_all), seconds):
        problems.append(f"{url} did not take all the records within {seconds:g} s; the rest go with the next run")
    return printable(problems[-1]) if problems else None


@contextlib.contextmanager
def forwarding(
    state_dir: str, url: str, registration: Registration, show_backlog: Callable[[int | None], None]
) -> Iterator[None]:
    """Forwards for as long as the block lasts, and then sends what is left."""
    stop = threading.Event()
    forwarder = Forwarder(state_dir, Link(url, registration), lambda line: log.warning("%s", printable(line)))

    def follow() -> None:
        pause, problem, counted_at = 0.0, None, 0.0
        while not stop.wait(pause):
            try:
                pause = 0 if forwarder.send_batch() else _POLL_SECONDS
                if problem:
                    log.info("records reach %s again", url)
                problem = None
            except Exception as error:  # whatever it is, the next try may well succeed
                if str(error) != problem:
                    log.warning("cannot forward records to %s: %s", url, printable(str(error)))
                pause, problem = _RETRY_SECONDS, str(error)
            if time.monotonic() > counted_at + 1:
                counted_at = time.monotonic()
                show_backlog(forwarder.backlog())
        forwarder.send_all()

    thread = _started(follow)
    try:
        yield
    finally:
        stop.set()
        if not _finishes(thread, _LAST_SECONDS):
            log.warning("%s has not taken the last records; they go at the next start", url)


def _started(work: Callable[[], None]) -> threading.Thread:
    """A daemon, because no timeout bounds a name lookup or an answer that trickles."""
    thread = threading.Thread(target=work, name="forwarding", daemon=True)
    thread.start()
    return thread


def _finishes(thread: threading.Thread, seconds: float) -> bool:
    thread.join(seconds)
    return not thread.is_alive()
