"""The `--record` file, which gets one line for a run however the run ends.

The supervisor adds the line. If it is killed first the reaper does, and if both are, the next sweep. These two take
over only once the one before is dead, and they look in the file, since it may have died just after writing.
"""

import contextlib
import fcntl
import mmap
import os
import time

import msgspec

from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Record
from sandbox_exporter.sources.files import inode_of
from sandbox_exporter.store import jsonl
from sandbox_exporter.store.base import Entry
from sandbox_exporter.store.leases import as_lost
from sandbox_exporter.supervisor.folder import RunFolder
from sandbox_exporter.units import MIB

_LONGEST_RECORD = 16 * MIB  # only the pages that are used take memory


class _Destination(msgspec.Struct, frozen=True):
    path: bytes
    size: int  # before the run, so its line lies beyond this
    folder_inode: int | None  # in another mount namespace, the path may lead elsewhere


class _Line(msgspec.Struct):
    uid: str


class RecordFile:
    """Make it before the reaper, which shares it. With no path it does nothing."""

    def __init__(self, path: str | None, folder: RunFolder) -> None:
        self.problem: str | None = None
        self._path = path
        self._note = _note_in(folder)
        self._latest = mmap.mmap(-1, _LONGEST_RECORD)  # not in the state folder, which may take no writes
        self._destination = _Destination(os.fsencode(path or ""), 0, None)
        if path and os.path.isfile(real := os.path.realpath(path)):
            with contextlib.suppress(OSError):
                size, inode = os.path.getsize(real), inode_of(os.path.dirname(real))
                self._destination = _Destination(os.fsencode(real), size, inode)
                with open(self._note, "wb") as note:
                    note.write(msgspec.msgpack.encode(self._destination))

    def remember(self, record: Record) -> None:
        """The values for the reaper to write, should the supervisor be killed."""
        if self._path:
            self._latest.seek(0)
            self._latest.write(msgspec.json.encode((record, time.time())) + b"\n")

    def append(self, record: Record) -> None:
        if self._path:
            try:
                jsonl.append(self._path, record)
            except UserError as error:
                self.problem = f"{error}. The record is: {msgspec.json.encode(record).decode()}"
            self._latest[0] = 0
            self._remove_note()

    def append_last_values(self) -> None:
        """For the reaper, once the supervisor is dead."""
        if self._latest[0]:
            self._latest.seek(0)
            record, seen = msgspec.json.decode(self._latest.readline(), type=tuple[Record, float])
            _append_once(self._destination, record if record.reason else as_lost(Entry(record, seen)))
        self._remove_note()

    def close(self) -> None:
        self._latest.close()
        self._remove_note()

    def _remove_note(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(self._note)


def append_for_abandoned(folder: RunFolder, record: Record | None) -> None:
    """For the sweep. It writes only for its own user, since the state folder's owner chose the path."""
    with contextlib.suppress(OSError, UserError, msgspec.DecodeError), open(_note_in(folder), "rb") as note:
        fcntl.flock(note, fcntl.LOCK_EX)  # other sweeps may be here too
        if record and os.fstat(note.fileno()).st_uid == os.geteuid():
            destination = msgspec.msgpack.decode(note.read(), type=_Destination)
            if inode_of(os.path.dirname(os.fsdecode(destination.path))) == destination.folder_inode:
                _append_once(destination, record)
    with contextlib.suppress(OSError):
        os.unlink(_note_in(folder))


def _note_in(folder: RunFolder) -> str:
    return f"{folder.path}/record-file"


def _append_once(destination: _Destination, record: Record) -> None:
    if os.path.isfile(path := os.fsdecode(destination.path)):
        with open(path, "rb") as file:
            file.seek(destination.size)
            for line in file:
                with contextlib.suppress(msgspec.DecodeError, UnicodeError):  # a line that was cut off does not count
                    if msgspec.json.decode(line, type=_Line).uid == record.uid:
                        return
    jsonl.append(path, record)
