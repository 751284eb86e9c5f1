"""Reads a fixed set of files from one cgroup, through descriptors held open while there are enough to go round."""

import contextlib
import errno
import os
import resource
from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import accumulate, compress, repeat
from operator import ne
from typing import Any, NamedTuple

from sandbox_exporter.sources.base import Gone
from sandbox_exporter.sources.parsers import Parser

# Stand-ins for a file's content.
_UNSUPPORTED = errno.ENOENT
_UNREADABLE = errno.EIO

SMALL_FILE_BYTES = 400  # small enough for Python's own allocator
_READING = os.O_RDONLY | os.O_NONBLOCK


class File(NamedTuple):
    name: str
    parse: Parser
    fields: tuple[str, ...]
    max_bytes: int = SMALL_FILE_BYTES


class Table:
    def __init__(self, *files: File) -> None:
        self.files = files
        self.fields = [field for file in files for field in file.fields]
        self.names = [file.name for file in files]
        self.encoded_names = list(map(os.fsencode, self.names))
        self.sizes = [file.max_bytes for file in files]
        ends = list(accumulate(len(file.fields) for file in files))
        self.indexes = range(len(files))
        # For each file: its parser, where its fields go, and the size at which it may have been cut off.
        self.steps = [
            (file.parse, slice(end - len(file.fields), end), file.max_bytes)
            for file, end in zip(files, ends, strict=True)
        ]

    def only(self, *names: str) -> "Table":
        by_name = {file.name: file for file in self.files}
        return Table(*(by_name[name] for name in names))


class Descriptors:
    """How many more descriptors may be held open. With none, every reading opens its files."""

    def __init__(self, spare: int = 0, reserved: int = 0) -> None:
        self.spare = spare
        self.reserved = reserved
        self._most = self._allowed = spare

    def allow(self, count: int) -> None:
        """At most this many from now on. Files that are held beyond that are closed when they are next read."""
        count = min(count, self._most)
        self.spare, self._allowed = self.spare + count - self._allowed, count

    @classmethod
    def leaving(cls, reserved: int) -> "Descriptors":
        """All that the process may have, less `reserved` (at most half) for its clients."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if hard != resource.RLIM_INFINITY:
            soft = hard
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        reserved = min(reserved, soft // 2)
        return cls(soft - reserved, reserved)


class CgroupFiles:
    __slots__ = (
        "_absent",
        "_budget",
        "_contents",
        "_held",
        "_inode",
        "_present",
        "_table",
        "path",
        "unreadable",
        "values",
    )

    def __init__(self, path: str, inode: int, table: Table, budget: Descriptors) -> None:
        self._held: list[int] = []  # one for each present file, or none
        self.path = path
        self._inode = inode
        self._table = self._present = table
        self._absent: tuple[int, ...] = ()  # places in the table
        self._budget = budget
        self._contents: Sequence[bytes | int | None] = [None] * len(table.files)
        self.values: list[Any] = [None] * len(table.fields)
        self.unreadable: tuple[str, ...] = ()

    def read(self) -> list[Any]:
        """The fields of all files in order. The list is reused: copy it before changing it."""
        contents = self._read_as_before() or self._read_one_by_one()
        before, self._contents = self._contents, contents
        values, failed = self.values, []
        for index in compress(self._table.indexes, map(ne, contents, before)):
            parse, slot, max_bytes = self._table.steps[index]
            content = contents[index]
            try:
                if isinstance(content, bytes) and len(content) < max_bytes:
                    values[slot] = parse(content)
                    continue
            except ValueError:
                pass
            values[slot] = [None] * (slot.stop - slot.start)
            # A file that has just gone has failed. If it stays away it is unsupported, as if never there.
            if content != _UNSUPPORTED or before[index] is not None:
                failed.append(index)
        if failed or self.unreadable:
            self.unreadable = tuple(
                file.name
                for index, file in enumerate(self._table.files)
                if index in failed
                or (file.name in self.unreadable and _UNSUPPORTED != contents[index] == before[index])
            )
        return values

    def changed(self, index: int) -> bool:
        """Whether one file differs from what the last reading saw."""
        name = self._table.names[index]
        if self._budget.spare < 0:
            self.close()
        try:
            if self._held and name in self._present.names:
                descriptor = self._held[self._present.names.index(name)]
                return os.pread(descriptor, self._table.sizes[index], 0) != self._contents[index]
            return read_file(f"{self.path}/{name}") != self._contents[index]
        except OSError:
            return True

    def close(self) -> None:
        held, self._held = self._held, []
        _close_all(held)
        self._budget.spare += len(held)

    __del__ = close

    def _read_as_before(self) -> list[bytes | int] | None:
        """The quick way. None where a file has appeared, gone or failed."""
        if self._absent and any(os.access(f"{self.path}/{self._table.names[each]}", os.F_OK) for each in self._absent):
            return None
        if self._budget.spare < 0:
            self.close()
        descriptors: list[int] = self._held or []
        try:
            if not descriptors:
                self._open_all(descriptors)
            contents: list[bytes | int] = list(map(os.pread, descriptors, self._present.sizes, repeat(0)))
        except OSError:
            return None
        finally:
            if descriptors is not self._held:
                _close_all(descriptors)
        for index in self._absent:
            contents.insert(index, _UNSUPPORTED)
        return contents

    def _open_all(self, descriptors: list[int]) -> None:
        folder = self._open_folder()
        try:
            for name in self._present.encoded_names:
                descriptors.append(os.open(name, _READING, dir_fd=folder))
        finally:
            os.close(folder)
        if self._budget.spare >= len(descriptors):
            self._budget.spare -= len(descriptors)
            self._held = descriptors

    def _read_one_by_one(self) -> list[bytes | int]:
        """Also learns which files there are, because controllers can be turned on and off."""
        self.close()
        try:
            folder = self._open_folder()
        except OSError:
            return [_UNREADABLE] * len(self._table.files)
        try:
            contents = [_read_one(folder, file) for file in self._table.files]
            absent = tuple(index for index, content in enumerate(contents) if content == _UNSUPPORTED)
            if absent != self._absent:
                # The kernel removes a cgroup's files before its folder. A listing waits until it has done both.
                with contextlib.suppress(OSError):
                    os.listdir(folder)
                if inode_of(self.path) != self._inode:
                    raise Gone(self.path)
        finally:
            os.close(folder)
        self._absent, self._present = absent, _without(self._table, absent)
        return contents

    def _open_folder(self) -> int:
        try:
            folder = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError, ProcessLookupError) as error:
            raise Gone(self.path) from error
        if os.fstat(folder).st_ino != self._inode:
            os.close(folder)
            raise Gone(self.path)
        return folder


@lru_cache(maxsize=256)
def _without(table: Table, absent: tuple[int, ...]) -> Table:
    return Table(*(file for index, file in enumerate(table.files) if index not in absent))


def _read_one(folder: int, file: File) -> bytes | int:
    try:
        descriptor = os.open(file.name, _READING, dir_fd=folder)
        try:
            return os.pread(descriptor, file.max_bytes, 0)
        finally:
            os.close(descriptor)
    except OSError as error:
        return _UNSUPPORTED if error.errno in (errno.ENOENT, errno.ENODEV, errno.EOPNOTSUPP) else _UNREADABLE


def _close_all(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def read_file(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        return b"".join(iter(partial(os.read, descriptor, 16384), b""))
    finally:
        os.close(descriptor)


def read_optional(path: str) -> bytes:
    """A file's content, or nothing where it cannot be read."""
    try:
        return read_file(path)
    except OSError:
        return b""


def inode_of(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except OSError:
        return None


def subfolders(path: str) -> dict[str, int] | None:
    """Each child folder's inode, by name. None where the folder is there but cannot be listed."""
    try:
        with os.scandir(path) as entries:
            return {entry.name: entry.inode() for entry in entries if entry.is_dir(follow_symlinks=False)}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError:
        return None


def cgroups_inside(path: str) -> Iterator[tuple[str, int]]:
    """The path and inode of each cgroup below one, the nearest first. A sandbox can make any number, so take few."""
    parents = deque([path])
    while parents:
        parent = parents.popleft()
        try:
            # A folder's link count shows whether it has subfolders, on every file system that counts them.
            if os.stat(parent).st_nlink == 2:
                continue
            with os.scandir(parent) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        parents.append(entry.path)
                        yield entry.path, entry.inode()
        except OSError:
            continue
