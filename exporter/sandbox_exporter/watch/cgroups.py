"""Gives every cgroup that the walker finds its counters, and every candidate a tracker."""

import os
from collections.abc import Callable

from sandbox_exporter.sources.base import Gone, Source
from sandbox_exporter.sources.cgroup2 import Tree
from sandbox_exporter.watch.cgroup_keys import CgroupKey, is_there
from sandbox_exporter.watch.crun import open_candidate
from sandbox_exporter.watch.layouts import Candidate, Layout
from sandbox_exporter.watch.parent_counters import CgroupCounters
from sandbox_exporter.watch.runs import WatchContext, WatchedRun
from sandbox_exporter.watch.tracker import Place, Tracker
from sandbox_exporter.watch.walker import Walker, is_kernel_tree


class Cgroups:
    def __init__(
        self,
        tree: Tree,
        layout: Layout,
        context: WatchContext,
        *,
        ignores: Callable[[str, bool], bool] = lambda path, is_starting: False,
        pinned: bool = False,
        equip: Callable[[Source], Source] = lambda source: source,
    ) -> None:
        self._tree = tree
        self._layout = layout
        self._context = context
        self._ignores = ignores
        self._pinned = pinned
        self._equip = equip
        self._ordinary = not is_kernel_tree(tree.root)
        self._counters: dict[str, CgroupCounters] = {}
        self._candidates: dict[str, Candidate] = {}  # by path
        self._is_starting = True
        self._walker = Walker(tree.root, layout, context.notifier, self)
        self._is_starting = False
        self._catch_up()

    def candidates(self) -> list[Candidate]:
        return list(self._candidates.values())

    def rescan(self) -> None:
        self._walker.rescan()

    def close(self) -> None:
        """Ends the runs that were waiting for an audit."""
        for counters in list(self._counters.values()):
            counters.finish_audits()
        for counters in self._counters.values():
            if counters.tracker:
                counters.tracker.close()

    def appeared(self, path: str, inode: int, candidate: Candidate | None) -> None:
        counters = self._counters[path] = self._new_counters(path, inode)
        if candidate:
            self._candidates[path] = candidate
        if candidate is None or self._ignores(path, self._is_starting):
            return
        try:
            source = self._equip(open_candidate(self._tree, path, inode, candidate))
        except Gone:
            source = None
        place = Place(counters.key, path, candidate, pinned=self._pinned, ordinary=self._ordinary, root=self._tree.root)
        counters.tracker = Tracker(source, place, self._context)
        counters.tracker.on_gone = counters.remove
        counters.tracker.start(with_exporter=self._is_starting)
        if source is None:
            counters.remove()

    def removed(self, path: str, inode: int) -> None:
        self._candidates.pop(path, None)
        self._counters.pop(path).remove()

    def came_and_went(self, path: str, candidate: Candidate | None) -> None:
        parent = self._counters[os.path.dirname(path)]
        if candidate is None or candidate.kind == "pod" or self._ignores(path, False):
            parent.expect_unseen(sandbox=False)
            return
        living = (parent.children or {}).get(path)
        counters = self._new_counters(path, 0)
        counters.tracker = Tracker(None, Place(counters.key, path, candidate), self._context)
        counters.remove()
        if living and parent.children is not None:
            parent.children[path] = living

    def unwatched(self, path: str) -> None:
        self._counters[path].expect_unseen(sandbox=True)

    def _new_counters(self, path: str, inode: int) -> CgroupCounters:
        parent = None if path == self._tree.root else self._counters[os.path.dirname(path)]
        return CgroupCounters(path, inode, parent, self._context)

    def _catch_up(self) -> None:
        """Deals with the cgroups that went while no exporter was watching."""
        context, notes = self._context, self._context.notes
        for earlier in notes.take_runs_left():
            key = earlier.entry.cgroup or ""
            relative = os.path.relpath(CgroupKey.parse(key).path or "/", self._tree.root)
            candidate = None if relative.startswith("..") else self._layout(tuple(relative.split("/"))).candidate
            if candidate and not is_there(key, context.boot_id):  # the others are another exporter's to end
                context.vanished.append((earlier, candidate))
        vanished, context.vanished = context.vanished, []
        parents = [each for each in self._counters.values() if each.children or each.tracker is None]
        dealt_with = {each.path: notes.take_removed_kills(each.key) for each in parents}
        of_vanished = notes.take_kills_of_vanished(
            (run for run, _ in vanished), context.boot_id, self._counters.__contains__
        )
        with_missed_kills = []
        for each in parents:
            is_sandbox = each.tracker and each.tracker.newest and each.tracker.newest.is_sandbox  # it has counted them
            known = dealt_with[each.path] + of_vanished.get(each.path, 0)
            if each.take_baseline(None if notes.last_seen is None or is_sandbox else known):
                with_missed_kills.append(f"{each.path}/")
        for earlier, candidate in vanished:
            suspected = CgroupKey.parse(earlier.entry.cgroup or "").path.startswith(tuple(with_missed_kills))
            WatchedRun.end_vanished(context, earlier, candidate, suspected=suspected)
