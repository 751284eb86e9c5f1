"""Tells a record whose writer has died from one whose writer still runs.

The writer holds a lock on a file. The kernel drops it at any death, and it means the same in every PID namespace.
"""

import contextlib
import fcntl
import os
from collections.abc import Callable

from msgspec.structs import replace

from sandbox_exporter.clock import to_iso
from sandbox_exporter.model import Record
from sandbox_exporter.store.database import Database, Entry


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
    """Its end is put at the last time that it was seen."""
    record = entry.record
    supervised = entry.cgroup is None
    return replace(
        record,
        phase="terminated",
        reason="Lost",
        reason_source="supervisor" if supervised else "cgroup",
        message="Its supervisor died." if supervised else "It ended while the exporter was down.",
        ended_at=to_iso(entry.written_at),
        usage=replace(record.usage, exact=False),
    )


def mark_lost(database: Database, state_dir: str, still_runs: Callable[[str], bool]) -> list[Record]:
    """Ends each record that nobody will end. `still_runs` is asked about the cgroup of one that `serve` wrote."""

    def abandoned() -> list[Entry]:
        entries = database.unended()
        held = {lease: is_held(state_dir, lease) for lease in {entry.lease for entry in entries}}
        return [entry for entry in entries if not held[entry.lease] and not (entry.cgroup and still_runs(entry.cgroup))]

    if not abandoned():
        return []
    with database.transaction():  # asks again, because a writer may have finished in between
        lost = [entry._replace(record=as_lost(entry)) for entry in abandoned()]
        database.save(lost)
    return [entry.record for entry in lost]
