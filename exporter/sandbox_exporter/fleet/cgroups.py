"""Gives every cgroup that the walker finds an account, and every candidate a tracker."""

import os
from collections.abc import Callable

from sandbox_exporter.fleet.accounts import Account, Counts
from sandbox_exporter.fleet.tracker import Context, Place, Tracker
from sandbox_exporter.sources.base import Gone, Source
from sandbox_exporter.sources.cgroup2 import Tree
from sandbox_exporter.sources.cgroup_files import peek
from sandbox_exporter.sources.files import inode_of
from sandbox_exporter.watch.crun import open_candidate
from sandbox_exporter.watch.layouts import Candidate, Layout
from sandbox_exporter.watch.walker import Walker, is_kernel_tree


class CgroupKeys:
    """A cgroup's identity across restarts of the exporter: its inode, which holds for one boot."""

    def __init__(self, boot_id: str) -> None:
        self._boot_id = boot_id

    def of(self, path: str | None, inode: int | None) -> str:
        return f"{self._boot_id}:{inode or 0}:{os.fsencode(path or '').hex()}"

    @staticmethod
    def parse(key: str) -> tuple[str, int, str]:
        boot_id, inode, path = key.split(":")
        return boot_id, int(inode), os.fsdecode(bytes.fromhex(path))

    def still_runs(self, key: str) -> bool:
        boot_id, inode, path = self.parse(key)
        same_cgroup = not path or (inode_of(path) == inode and peek(path, "populated") != 0)
        return boot_id == self._boot_id and same_cgroup


class Cgroups:
    def __init__(
        self,
        tree: Tree,
        layout: Layout,
        context: Context,
        *,
        keys: CgroupKeys,
        unattributed: Callable[[Counts], None],
        ignores: Callable[[str, bool], bool] = lambda path, adopting: False,
        pinned: bool = False,
        equip: Callable[[Source], Source] = lambda source: source,
    ) -> None:
        self._tree = tree
        self._context = context
        self._keys = keys
        self._unattributed = unattributed
        self._ignores = ignores
        self._pinned = pinned
        self._equip = equip
        self._ordinary = not is_kernel_tree(tree.root)
        self._accounts: dict[str, Account] = {}
        self._adopting = True
        self._walker = Walker(tree.root, layout, context.notifier, self)
        self._adopting = False
        for account in list(self._accounts.values()):
            if account.children or account.tracker is None:
                account.open_books()

    def rescan(self) -> None:
        self._walker.rescan()

    def close(self) -> None:
        """Concludes the ends that were waiting for an audit."""
        for account in list(self._accounts.values()):
            account.audit()
            account.close_timer()
        for account in self._accounts.values():
            if account.tracker:
                account.tracker.close()

    def appeared(self, path: str, inode: int, candidate: Candidate | None) -> None:
        account = self._accounts[path] = self._account(path, inode)
        if candidate is None or self._ignores(path, self._adopting):
            return
        try:
            source = self._equip(open_candidate(self._tree, path, inode, candidate))
        except Gone:
            source = None
        place = Place(self._keys.of(path, inode), path, candidate, pinned=self._pinned, ordinary=self._ordinary)
        account.tracker = Tracker(source, place, self._context)
        account.tracker.on_gone = account.remove
        account.tracker.start(adopting=self._adopting)
        if source is None:
            account.remove()

    def removed(self, path: str, inode: int) -> None:
        self._accounts.pop(path).remove()

    def came_and_went(self, path: str, candidate: Candidate | None) -> None:
        parent = self._accounts[os.path.dirname(path)]
        if candidate is None or candidate.kind == "pod" or self._ignores(path, False):
            parent.expect_unseen(sandbox=False)
            return
        living = parent.children.get(path)
        account = self._account(path, 0)
        account.tracker = Tracker(None, Place(self._keys.of(path, 0), path, candidate), self._context)
        account.remove()
        if living:
            parent.children[path] = living

    def unwatched(self, path: str) -> None:
        self._accounts[path].expect_unseen(sandbox=True)

    def _account(self, path: str, inode: int) -> Account:
        parent = None if path == self._tree.root else self._accounts[os.path.dirname(path)]
        return Account(path, inode, parent, self._context, self._unattributed)
