"""Tells a record whose writer has died from one whose writer still runs.

The writer holds a lock on a file. The kernel drops it at any death, and it means the same in every PID namespace.
"""

import contextlib
import fcntl
import os
from collections.abc import Callable

from msgspec.structs import replace

from sandbox_exporter.analysis.verdict import EXPORTER_WAS_DOWN, judge, with_verdict
from sandbox_exporter.model import Record
from sandbox_exporter.model.evidence import Evidence, Statement
from sandbox_exporter.store.base import Entry
from sandbox_exporter.store.sqlite import SqliteStore


class Lease:
    def __init__(self, state_dir: str, name: str) -> None:
        self.name = name
        self._path = _path(state_dir, name)
        os.makedirs(os.path.dirname(self._path), mode=0o700, exist_ok=True)
        self._descriptor = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def release(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._path)
        os.close(self._descriptor)


def _path(state_dir: str, name: str) -> str:
    return os.path.join(state_dir, "leases", name)


def is_held(state_dir: str, name: str | None) -> bool:
    """Also clears away the file of a lease that is not."""
    try:
        with open(_path(state_dir, name or "none"), "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            os.unlink(file.name)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def as_lost(entry: Entry) -> Record:
    """For a record whose writer has died. Its end is put at the last time that it was seen."""
    record, supervised = entry.record, entry.cgroup is None
    statement = Statement(
        source="supervisor" if supervised else "cgroup",
        lost="Its supervisor died." if supervised else EXPORTER_WAS_DOWN,
    )
    verdict = judge(Evidence(ended=0, ended_at=entry.written_at, statement=statement))
    record = replace(record, usage=replace(record.usage, exact=False, memory_need_at_most_bytes=None))
    return with_verdict(record, verdict, entry.written_at)


def abandoned(store: SqliteStore, state_dir: str, is_there: Callable[[str], bool]) -> list[Entry]:
    """The records that nobody will end. `is_there` is asked about the cgroup of one that `serve` wrote."""
    entries = store.unended()
    held = {lease: is_held(state_dir, lease) for lease in {entry.lease for entry in entries}}
    return [entry for entry in entries if not held[entry.lease] and not (entry.cgroup and is_there(entry.cgroup))]


def mark_lost(
    store: SqliteStore, state_dir: str, is_there: Callable[[str], bool] = lambda cgroup: True
) -> list[Record]:
    if not abandoned(store, state_dir, is_there):
        return []
    with store.transaction():  # asks again, because a writer may have finished in between
        lost = [entry._replace(record=as_lost(entry), state=None) for entry in abandoned(store, state_dir, is_there)]
        store.save(lost)
    return [entry.record for entry in lost]
