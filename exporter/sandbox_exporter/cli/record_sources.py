"""Where `sandboxes` finds records: an exporter, or the state folder."""

import contextlib
import sys
import time
from collections.abc import Iterator

from sandbox_exporter.client import Client, sandbox_path
from sandbox_exporter.clock import to_iso
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Record
from sandbox_exporter.sources.procfs import boot_id
from sandbox_exporter.store.base import Selection
from sandbox_exporter.store.leases import abandoned, as_lost, mark_lost
from sandbox_exporter.store.sqlite import NOT_ERASED, SqliteStore, describe_damage
from sandbox_exporter.supervisor.folder import NOT_A_RUN, POLL_SECONDS, RunFolder, Runs, is_run
from sandbox_exporter.supervisor.sweep import sweep
from sandbox_exporter.watch.cgroup_keys import is_there

_LONGEST_WAIT_SECONDS = 20


class FromExporter:
    def __init__(self, url: str, *, admin: bool) -> None:
        self._client = Client(url, admin=admin)

    def records(self, selection: Selection) -> Iterator[Record]:
        """The exporter narrows them down by one label, and the others are checked here."""
        label = next((f"{key}={value}" for key, value in selection.labels.items()), None)
        since = None if selection.since is None else to_iso(selection.since)
        found = self._client.records(**selection.equal, label=label, since=since)
        return filter(Selection(labels=selection.labels).matches, found)

    def get(self, name: str) -> Record:
        return self._client.request(sandbox_path(name), Record)

    def wait(self, record: Record, seconds: float) -> Record:
        body = {"timeout_ms": round(1000 * min(seconds, _LONGEST_WAIT_SECONDS))}
        return self._client.request(sandbox_path(record.id, "/wait"), Record, method="POST", body=body)

    def output(self, record: Record, *, follow: bool) -> Iterator[bytes]:
        path = sandbox_path(record.id, "/logs?follow=true" if follow else "/logs")
        yield from self._client.stream(path, timeout=None if follow else 30)
        if follow and self.wait(record, 5).phase != "terminated":
            raise UserError(f"{self._client.url} closed the stream before the run ended; ask again")

    def terminate(self, record: Record) -> None:
        self._client.request(sandbox_path(record.id, "/terminate"), Record, method="POST")

    def delete(self, record: Record) -> None:
        self._client.request(sandbox_path(record.id), object, method="DELETE")

    def close(self) -> None:
        pass


class FromFolder:
    def __init__(self, state_dir: str) -> None:
        self._runs = Runs(state_dir)
        self._lost: dict[str, Record] = {}  # by uid
        database = SqliteStore.open_existing(state_dir)
        self._database = database or SqliteStore(":memory:")
        if database:
            self._settle()

    def records(self, selection: Selection) -> Iterator[Record]:
        cursor = None
        while True:
            records, cursor = self._database.page(selection, limit=200, cursor=cursor)
            yield from map(self._current, records)
            if cursor is None:
                return

    def get(self, name: str) -> Record:
        if record := self._database.newest(name):
            return self._current(record)
        raise UserError(f"{self._runs.state_dir} has no sandbox {name}; see `sandboxes list`, or give --url")

    def wait(self, record: Record, seconds: float) -> Record:
        time.sleep(min(seconds, POLL_SECONDS))
        if not (is_run(record) and RunFolder(self._runs, record.id).is_supervised()):
            self._settle()
        return self._current(self._database.get(record.uid) or self.get(record.id))

    def output(self, record: Record, *, follow: bool) -> Iterator[bytes]:
        folder = self._folder(record)
        reader = folder.open_output()
        if reader is None:
            yield self._database.output(record.uid) or b""
            return
        with contextlib.closing(reader):
            while follow and folder.is_supervised():
                yield reader.read()
                time.sleep(POLL_SECONDS)
            yield reader.read()

    def terminate(self, record: Record) -> None:
        self._folder(record).ask_to_stop()

    def delete(self, record: Record) -> None:
        if record.phase != "terminated":
            raise UserError(f"{record.id} is still running; only an ended record can be deleted")
        erased = self._database.delete(record.uid)
        self._runs.signal_change(deleted=True)
        if not erased:
            raise UserError(NOT_ERASED)

    def close(self) -> None:
        self._database.set_damaged_aside()
        if count := len(self._database.damaged):
            print(f"sandbox-exporter: {describe_damage(count, self._database.path)}", file=sys.stderr)
        self._database.close()

    def _folder(self, record: Record) -> RunFolder:
        if not is_run(record):
            raise UserError(NOT_A_RUN)
        return RunFolder(self._runs, record.id)

    def _current(self, record: Record) -> Record:
        if record.reason:
            return record
        progress = self._folder(record).progress() if is_run(record) else None
        current = progress.record if progress else self._lost.get(record.uid, record)
        said = self._database.annotations([record.uid]).get(record.uid)
        return said.applied_to(current) if said and current is not record else current

    def _settle(self) -> None:
        sweep(self._database, self._runs)
        mark_lost(self._database, self._runs.state_dir)
        # The next `serve` may learn how these ended, so they are only shown as lost.
        left = abandoned(self._database, self._runs.state_dir, lambda key: is_there(key, boot_id("/proc")))
        self._lost = {entry.record.uid: as_lost(entry) for entry in left}
