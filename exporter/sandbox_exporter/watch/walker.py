"""Follows the folders of a cgroup tree that a layout cares for, and tells a listener what comes and goes."""

import os
from typing import Protocol

from sandbox_exporter.sources.files import inode_of, subfolders
from sandbox_exporter.watch.layouts import Candidate, Layout, Parts
from sandbox_exporter.watch.notifier import APPEARED, IS_FOLDER, VANISHED, Notifier, Watch


class Listener(Protocol):
    def appeared(self, path: str, inode: int, candidate: Candidate | None) -> None:
        """A parent is announced before its children."""

    def removed(self, path: str, inode: int) -> None:
        """Children are announced before their parent."""

    def came_and_went(self, path: str, candidate: Candidate | None) -> None:
        """It was removed before we could look at it."""

    def unwatched(self, path: str) -> None:
        """Children of this folder may have come and gone with no notice."""


def is_kernel_tree(root: str) -> bool:
    """A cgroup file system has no blocks; an ordinary folder's has."""
    return os.statvfs(root).f_blocks == 0


class Walker:
    def __init__(self, root: str, layout: Layout, notifier: Notifier, listener: Listener) -> None:
        self.layout = layout
        self.notifier = notifier
        self.listener = listener
        self.inodes_are_unique = is_kernel_tree(root)
        listener.appeared(root, inode_of(root) or 0, None)
        self._root = _Folder(self, root, ())

    def rescan(self) -> None:
        """The safety net under the notices."""
        self.notifier.drain()
        self._root.scan(deep=True)


class _Folder:
    def __init__(self, walker: Walker, path: str, parts: Parts) -> None:
        self._walker = walker
        self._path = path
        self._parts = parts
        self._inodes: dict[str, int] = {}
        self._folders: dict[str, _Folder] = {}
        self._swept: set[str] = set()  # found missing by a scan, perhaps ahead of their notices
        self._watch: Watch | None = walker.notifier.watch(path, APPEARED | VANISHED, self._on_notice)
        self.scan()

    def scan(self, *, deep: bool = False) -> None:
        present = subfolders(self._path)
        if present is None:
            return
        self._swept = {name for name, inode in self._inodes.items() if present.get(name) != inode}
        for name in self._swept:
            self._remove(name)
        if deep:
            for folder in self._folders.values():
                folder.scan(deep=True)
        # Oldest first, so that records are made in order.
        for name in sorted(present.keys() - self._inodes.keys(), key=present.__getitem__):
            self._add(name, present[name])

    def _on_notice(self, mask: int, name: str) -> None:
        if not mask:
            self.scan()
            self._walker.listener.unwatched(self._path)
            return
        if not mask & IS_FOLDER:
            return
        path = f"{self._path}/{name}"
        known, inode = self._inodes.get(name), inode_of(path)
        if mask & APPEARED:
            if known is None and inode is not None:
                self._add(name, inode)
        elif name in self._swept:
            self._swept.remove(name)
        elif known is not None and not (known == inode and self._walker.inodes_are_unique):
            self._remove(name)
        else:
            verdict = self._walker.layout((*self._parts, name))
            self._walker.listener.came_and_went(path, verdict.candidate)
            if verdict.descend:
                self._walker.listener.unwatched(self._path)

    def _add(self, name: str, inode: int) -> None:
        path, parts = f"{self._path}/{name}", (*self._parts, name)
        verdict = self._walker.layout(parts)
        self._inodes[name] = inode
        self._walker.listener.appeared(path, inode, verdict.candidate)
        if verdict.descend:
            self._folders[name] = _Folder(self._walker, path, parts)

    def _remove(self, name: str) -> None:
        if folder := self._folders.pop(name, None):
            self._walker.notifier.cancel(folder._watch)
            for child in list(folder._inodes):
                folder._remove(child)
        self._walker.listener.removed(f"{self._path}/{name}", self._inodes.pop(name))
