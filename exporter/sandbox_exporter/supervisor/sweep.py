"""Clears up after supervisors that died."""

import contextlib
import os
import time

from sandbox_exporter.model import Record
from sandbox_exporter.store.base import Entry
from sandbox_exporter.store.leases import as_lost
from sandbox_exporter.store.sqlite import SqliteStore
from sandbox_exporter.supervisor import cgroup
from sandbox_exporter.supervisor.folder import RunFolder, Runs, pack
from sandbox_exporter.supervisor.processes import end_strays
from sandbox_exporter.supervisor.record_file import append_for_abandoned


def sweep(database: SqliteStore, runs: Runs) -> None:
    """Each abandoned run becomes Lost, with its last values, output and `--record` line. Its processes are ended."""
    for folder in runs.folders():
        if folder.is_supervised():
            continue
        _end_processes(runs, folder)
        with database.transaction():
            _keep_remains(database, folder)
        append_for_abandoned(folder, _stored(database, folder))
        folder.remove()
        runs.signal_change()


def _stored(database: SqliteStore, folder: RunFolder) -> Record | None:
    return database.get(uid) if (uid := folder.claimed_uid()) else database.newest(folder.id)


def _end_processes(runs: Runs, folder: RunFolder) -> None:
    try:
        path = os.readlink(folder.cgroup_link)
    except OSError:
        if os.path.isdir(folder.path):  # else it has just ended in good order
            end_strays(folder.id)
        return
    if os.path.basename(path) == runs.cgroup_name(folder.id):
        cgroup.remove(path)


def _keep_remains(database: SqliteStore, folder: RunFolder) -> None:
    stored = _stored(database, folder)
    if stored is None or stored.reason not in (None, "Lost"):
        return
    if progress := folder.progress():
        with contextlib.suppress(FileNotFoundError):  # another sweep has finished first
            database.save([Entry(as_lost(Entry(progress.record, folder.last_seen())), time.time(), folder.id)])
            database.save_progress(stored.uid, pack(progress))
    elif stored.reason is None:
        database.save([Entry(as_lost(Entry(stored, time.time())), time.time(), folder.id)])
    if (output := folder.last_output()) is not None:
        database.save_output(stored.uid, output)
