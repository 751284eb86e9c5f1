"""Reads a fixed set of files from one cgroup, through descriptors held open while there are enough to go round."""

import errno
import os
import resource
from collections.abc import Sequence
from itertools import accumulate, compress, repeat
from operator import ne
from typing import Any, NamedTuple

from sandbox_exporter.sources.base import Gone
from sandbox_exporter.sources.parsers import Parser

# Stand-ins for a file's content.
_UNSUPPORTED = errno.ENOENT
_UNREADABLE = errno.EIO


class File(NamedTuple):
    name: str
    parse: Parser
    fields: tuple[str, ...]
    max_bytes: int = 400  # small enough for Python's own allocator


class Table:
    def __init__(self, *files: File) -> None:
        self.files = files
        self.fields = [field for file in files for field in file.fields]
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
    __slots__ = ("_budget", "_contents", "_held", "_inode", "_table", "path", "unreadable", "values")

    def __init__(self, path: str, inode: int, table: Table, budget: Descriptors) -> None:
        self._held: list[int] = []  # by file; -1 for one that would not open
        self.path = path
        self._inode = inode
        self._table = table
        self._budget = budget
        self._contents: Sequence[bytes | int | None] = [None] * len(table.files)
        self.values: list[Any] = [None] * len(table.fields)
        self.unreadable: tuple[str, ...] = ()

    def read(self) -> list[Any]:
        """The fields of all files in order. The list is reused: copy it before changing it."""
        contents: Sequence[bytes | int]
        try:
            contents = list(map(os.pread, self._held, self._table.sizes, repeat(0))) or self._read_each()
        except OSError:
            contents = self._read_each()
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
            # A file that was there and now is not has failed; one that never was is unsupported.
            if content != _UNSUPPORTED or before[index] is not None:
                failed.append(index)
        if failed or self.unreadable:
            self.unreadable = tuple(
                file.name
                for index, file in enumerate(self._table.files)
                if index in failed or (file.name in self.unreadable and contents[index] == before[index])
            )
        return values

    def changed(self, index: int) -> bool:
        """Whether one file differs from what the last reading saw."""
        try:
            if self._held:
                return os.pread(self._held[index], self._table.sizes[index], 0) != self._contents[index]
            return read_file(f"{self.path}/{self._table.files[index].name}") != self._contents[index]
        except OSError:
            return True

    def close(self) -> None:
        held, self._held = self._held, []
        for descriptor in held:
            if descriptor >= 0:
                os.close(descriptor)
        self._budget.spare += len(held)

    __del__ = close

    def _read_each(self) -> list[bytes | int]:
        """Opens what is not open, which also finds a file that has appeared since the last reading."""
        try:
            folder = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError, ProcessLookupError) as error:
            raise Gone(self.path) from error
        except OSError:
            return [_UNREADABLE] * len(self._table.files)
        try:
            if os.fstat(folder).st_ino != self._inode:
                raise Gone(self.path)
            if not self._held and self._budget.spare >= len(self._table.files):
                self._held = [-1] * len(self._table.files)
                self._budget.spare -= len(self._held)
            contents = [self._read_one(folder, index, file) for index, file in enumerate(self._table.files)]
        finally:
            os.close(folder)
        # The kernel removes a cgroup's files before its folder.
        lost = any(
            now == _UNSUPPORTED and isinstance(old, bytes) for now, old in zip(contents, self._contents, strict=True)
        )
        if lost and inode_of(self.path) != self._inode:
            raise Gone(self.path)
        return contents

    def _read_one(self, folder: int, index: int, file: File) -> bytes | int:
        descriptor = self._held[index] if self._held else -1
        try:
            if descriptor < 0:
                descriptor = os.open(file.name, os.O_RDONLY | os.O_NONBLOCK, dir_fd=folder)
                if self._held:
                    self._held[index] = descriptor
            return os.pread(descriptor, file.max_bytes, 0)
        except OSError as error:
            if error.errno == errno.ENODEV:
                raise Gone(self.path) from error
            return _UNSUPPORTED if error.errno in (errno.ENOENT, errno.EOPNOTSUPP) else _UNREADABLE
        finally:
            if descriptor >= 0 and not self._held:
                os.close(descriptor)


def read_file(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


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
