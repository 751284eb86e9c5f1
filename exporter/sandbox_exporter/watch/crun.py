"""Under systemd, crun runs a container in a child of its scope, and that child has the limits.

The scope is the sandbox, because it is there first and holds all that is used. But throttling and refused forks are
counted only where the limit is.
"""

import contextlib

from msgspec.structs import replace

from sandbox_exporter.model import Sample
from sandbox_exporter.sources.base import Gone, Source
from sandbox_exporter.sources.cgroup2 import Cgroup2, Tree
from sandbox_exporter.watch.layouts import Candidate

_OF_THE_CHILD = (
    *("cpu_limit", "cpu_visible", "cpu_capacity", "cpu_quota_usage", "cpu_limit_owner"),
    *("cpu_periods", "cpu_throttled_periods", "cpu_throttled"),
    *("memory_limit", "memory_capacity", "memory_headroom", "memory_high", "memory_limit_owner"),
    *("pids_limit", "pids_refused"),
)


def open_candidate(tree: Tree, path: str, inode: int, candidate: Candidate) -> Source:
    scope = tree.open(path, inode)
    return _Scope(tree, scope) if candidate.runtime in ("podman", "cri-o") else scope


class _Scope:
    def __init__(self, tree: Tree, scope: Cgroup2) -> None:
        self.cpu_changed = scope.cpu_changed
        self._tree = tree
        self._scope = scope
        self._child: Source | None = None
        self._of_child: dict[str, object] = {}  # kept once the child has gone

    def read(self, now: float) -> Sample:
        sample = self._scope.read(now)
        with contextlib.suppress(Gone):
            self._child = self._child or self._tree.open(f"{self._scope.path}/container")
            inner = self._child.read(now)
            self._of_child = {name: value for name in _OF_THE_CHILD if (value := getattr(inner, name)) is not None}
        return replace(sample, **self._of_child) if self._of_child else sample

    def close(self) -> None:
        self._scope.close()
        if self._child:
            self._child.close()
