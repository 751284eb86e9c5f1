"""Where a run lives and how it is measured: in a cgroup of its own if it can have one, else as a tree of processes."""

import os

from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Sample, Size
from sandbox_exporter.sources import procfs
from sandbox_exporter.sources.base import Gone
from sandbox_exporter.sources.cgroup2 import Tree
from sandbox_exporter.sources.files import Descriptors
from sandbox_exporter.supervisor import cgroup
from sandbox_exporter.supervisor.keeper import Outcome
from sandbox_exporter.supervisor.process_tree import ProcessTree

_HELD_DESCRIPTORS = 100


class OwnCgroup:
    def __init__(self, sandbox_id: str, name: str, size: Size) -> None:
        place, limits = cgroup.callers_cgroup(), cgroup.settings(size)
        try:
            self.path = cgroup.create(place.path, name, limits)
        except cgroup.Unavailable:
            from sandbox_exporter.supervisor.user_scope import move_to_scope

            if (scope := move_to_scope(place, sandbox_id)) is None:
                raise
            self.path = cgroup.create(scope.path, name, limits)
        self.enclosing_cgroup = os.path.dirname(self.path)
        cpus, memory = len(os.sched_getaffinity(0)), procfs.host_memory("/proc")
        tree = Tree(place.mount, host_cpus=cpus, host_memory=memory, budget=Descriptors(_HELD_DESCRIPTORS))
        self._source = tree.open(self.path)

    def read(self, now: float) -> Sample | None:
        """None where somebody else has removed it."""
        try:
            return self._source.read(now)
        except Gone:
            return None

    def read_last(self, now: float, outcome: Outcome) -> Sample | None:
        return self.read(now)


def enclose(sandbox_id: str, name: str, size: Size, *, use_cgroup: bool) -> OwnCgroup | ProcessTree:
    """Refuses a limit that it cannot enforce."""
    why_not = "--no-cgroup is given"
    if use_cgroup:
        try:
            return OwnCgroup(sandbox_id, name, size)
        except cgroup.Unavailable as error:
            why_not = str(error)
    if flags := [f"--{file.partition('.')[0]}" for file in cgroup.settings(size)]:
        raise UserError(
            f"cannot enforce {' and '.join(flags)}: {why_not}; set the limit in the runtime, "
            "or run as root or in a delegated cgroup under cgroup v2"
        )
    return ProcessTree()


def inodes_from(path: str | None) -> tuple[int, ...]:
    """Of a cgroup and of those above it."""
    inodes = []
    while path and os.path.exists(f"{path}/cgroup.procs"):
        inodes.append(os.stat(path).st_ino)
        path = os.path.dirname(path)
    return tuple(inodes)
