"""A live run's folder, `runs/ID` in the state folder: how other processes see it and stop it.

Nothing here is a process id, so none can be reused, and it all works from another PID namespace. A caller may use
an id of its own again, so such a run's folder has a new name too, and a link leads there from the id while it lives.
"""

import contextlib
import fcntl
import os
import re
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Record, Sample
from sandbox_exporter.model.evidence import KillSeen
from sandbox_exporter.model.sample import by_name, from_names
from sandbox_exporter.sources.files import inode_of, read_optional
from sandbox_exporter.store.leases import is_held
from sandbox_exporter.supervisor.tail import TailReader

RUNTIME = "run"
NOT_A_RUN = "that sandbox was not started by `run`; ask its own runtime"
POLL_SECONDS = 0.1  # for those who follow a run's output or wait for its end
_ID = re.compile(r"sbx-[0-9a-f]{16}")


class Progress(NamedTuple):
    """All that `serve` needs to show a run."""

    record: Record
    first: Sample
    latest: Sample
    kills: tuple[KillSeen, ...]
    enclosing_cgroups: tuple[int, ...]  # inodes, which mean the same in every cgroup namespace
    enclosing_run: str | None


# Formats 1 and 2 stored a sample's values by position, in this order.
_POSITIONS = """
    at source unreadable cpu_capacity memory_capacity memory_working_set memory_unreclaimable memory_headroom
    cpu_quota_usage populated cpu_usage cpu_periods cpu_throttled_periods cpu_throttled cpu_limit cpu_visible
    memory_usage memory_peak memory_limit memory_swap memory_anon memory_file memory_inactive_file memory_active_file
    memory_slab_reclaimable memory_refaults memory_high_events memory_max_events memory_oom_events oom_kills
    oom_group_kills cpu_waiting cpu_stalled memory_waiting memory_stalled io_waiting io_stalled pids pids_limit
    pids_refused io_read io_written network_received network_sent disk_size disk_available
"""


def pack(progress: Progress) -> bytes:
    """Samples go by name, so that a run keeps its readings across an upgrade of `serve`."""
    record, first, latest, *rest = progress
    return msgspec.msgpack.encode([record, by_name(first), by_name(latest), *rest])


def unpack(data: bytes) -> Progress:
    record, first, latest, kills, cgroups, run = msgspec.msgpack.decode(data)
    first, latest, record = _sample(first), _sample(latest), msgspec.convert(record, Record)
    if isinstance(kills, int):  # formats 1 and 2 have only the number that it had outlived
        count = record.usage.oom_kills or 0
        kills = [{"at": latest.at, "count": count, "total": count, "outlived": kills >= count}] if count else []
    return Progress(record, first, latest, msgspec.convert(kills, tuple[KillSeen, ...]), tuple(cgroups), run)


def _sample(values: dict[str, Any] | list[Any]) -> Sample:
    if isinstance(values, dict):
        return from_names(values)
    names = _POSITIONS.split()
    return from_names(dict(zip(names, values if len(values) == len(names) else values[:2], strict=False)))


def new_id() -> str:
    return f"sbx-{os.urandom(8).hex()}"


def is_run(record: Record) -> bool:
    return record.source.runtime == RUNTIME


class Runs:
    def __init__(self, state_dir: str) -> None:
        self.state_dir = state_dir
        self.path = os.path.join(state_dir, "runs")
        # `serve` makes these files, and watches them.
        self.change_file = os.path.join(self.path, "changed")
        self.deletion_file = os.path.join(self.path, "deleted")

    def folders(self) -> list["RunFolder"]:
        try:
            return [RunFolder(self, name) for name in os.listdir(self.path) if _ID.fullmatch(name)]
        except FileNotFoundError:
            return []

    def link_of(self, sandbox_id: str) -> str:
        if _ID.fullmatch(sandbox_id):
            return os.path.join(self.path, f"id-{sandbox_id}")
        import hashlib  # slow to import, and only a chosen id needs it

        return os.path.join(self.path, f"id-{hashlib.sha256(os.fsencode(sandbox_id)).hexdigest()[:32]}")

    def folder_name(self, sandbox_id: str) -> str:
        """A chosen id that no live run has leads to no folder."""
        try:
            return os.path.basename(os.readlink(self.link_of(sandbox_id)))
        except OSError:
            return sandbox_id if _ID.fullmatch(sandbox_id) else "none"

    def signal_change(self, *, deleted: bool = False) -> None:
        """Tells any `serve` that a run's record has changed, or that some record has gone."""
        with contextlib.suppress(OSError):
            os.truncate(self.deletion_file if deleted else self.change_file, 0)

    def cgroup_name(self, sandbox_id: str) -> str:
        """It names this state folder, so that a `serve` on another one still discovers the cgroup."""
        return f"{sandbox_id}.{inode_of(self.path) or 0:x}"

    def owns_cgroup(self, name: str) -> bool:
        match = _ID.match(name)
        return match is not None and name == self.cgroup_name(match[0])


class RunFolder:
    def __init__(self, runs: Runs, sandbox_id: str) -> None:
        """For a run's id, or the name of its folder."""
        self.id = runs.folder_name(sandbox_id)  # also the name of its lease
        self.path = os.path.join(runs.path, self.id)
        self._runs = runs
        self._claim = f"{self.path}/claim"
        self.output = f"{self.path}/output"
        self.cgroup_link = f"{self.path}/cgroup"
        self._progress = f"{self.path}/progress"
        self._stop = f"{self.path}/terminate"

    def is_supervised(self) -> bool:
        return is_held(self._runs.state_dir, self.id)

    def claim(self, sandbox_id: str, uid: str) -> None:
        """Makes a chosen id lead here. A state folder that takes no writes is reported elsewhere."""
        link = self._runs.link_of(sandbox_id)
        with contextlib.suppress(OSError), self._links_locked():
            if RunFolder(self._runs, sandbox_id).is_supervised():
                raise UserError(f"a live run already has the id {sandbox_id}; give another --id, or wait for its end")
            os.symlink(f"{uid}/{os.path.basename(link)}", self._claim)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(link)
            os.symlink(self.id, link)

    def claimed_uid(self) -> str | None:
        """That of its record, where its id was chosen."""
        try:
            return os.path.dirname(os.readlink(self._claim))
        except OSError:
            return None

    @contextlib.contextmanager
    def _links_locked(self) -> Iterator[None]:
        with open(os.path.join(self._runs.path, "ids"), "ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def publish(self, progress: Progress) -> None:
        """In place, under a checksum: replacing a file would make ext4 write it to the disk each time."""
        data = pack(progress)
        descriptor = os.open(self._progress, os.O_CREAT | os.O_WRONLY, 0o600)
        try:
            os.write(descriptor, zlib.crc32(data).to_bytes(4) + len(data).to_bytes(4) + data)
        finally:
            os.close(descriptor)

    def progress(self) -> Progress | None:
        """None where there is none, or it was caught being written."""
        content = read_optional(self._progress)
        data = content[8 : 8 + int.from_bytes(content[4:8])]
        return unpack(data) if data and zlib.crc32(data) == int.from_bytes(content[:4]) else None

    def last_seen(self) -> float:
        return os.stat(self._progress).st_mtime

    def open_output(self) -> TailReader | None:
        """None once the run has ended, when its output is in the database."""
        try:
            return TailReader(self.output)
        except FileNotFoundError:
            return None

    def last_output(self) -> bytes | None:
        if reader := self.open_output():
            with contextlib.closing(reader):
                return reader.read()
        return None

    def ask_to_stop(self) -> None:
        with contextlib.suppress(FileNotFoundError):  # it has just ended
            os.close(os.open(self._stop, os.O_CREAT | os.O_WRONLY, 0o600))

    def is_asked_to_stop(self) -> bool:
        return os.path.exists(self._stop)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            link = os.path.join(self._runs.path, os.path.basename(os.readlink(self._claim)))
            with self._links_locked():
                if os.readlink(link) == self.id:
                    os.unlink(link)
        for path in (self.output, self.cgroup_link, self._progress, self._stop, self._claim):
            with contextlib.suppress(OSError):
                os.unlink(path)
        with contextlib.suppress(OSError):  # a late request to stop leaves it for the next sweep
            os.rmdir(self.path)
