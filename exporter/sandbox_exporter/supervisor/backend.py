"""Where a run lives and how it is measured: in a cgroup of its own if it can have one, else as a tree of processes."""

import os
from collections.abc import Mapping

from sandbox_exporter.errors import UserError
from sandbox_exporter.inspector import Inspection, Inspector
from sandbox_exporter.model import Sample, Size
from sandbox_exporter.sources import procfs
from sandbox_exporter.sources.base import Gone
from sandbox_exporter.sources.cgroup2 import Tree
from sandbox_exporter.sources.files import Descriptors
from sandbox_exporter.supervisor import cgroup
from sandbox_exporter.supervisor.process_tree import ProcessTree
from sandbox_exporter.supervisor.reaper import Outcome
from sandbox_exporter.supervisor.systemd_scope import move_to_scope
from sandbox_exporter.supervisor.systemd_units import Surroundings, has_systemd

_HELD_DESCRIPTORS = 100


class OwnCgroup:
    def __init__(self, sandbox_id: str, name: str, size: Size) -> None:
        place = cgroup.callers_cgroup()
        self.path = _create(Surroundings(place), sandbox_id, name, cgroup.settings(size))
        self.enclosing_cgroup = os.path.dirname(self.path)
        cpus, memory = len(os.sched_getaffinity(0)), procfs.host_memory("/proc")
        tree = Tree(place.mount, host_cpus=cpus, host_memory=memory, budget=Descriptors(_HELD_DESCRIPTORS))
        self._source, self._root = tree.open(self.path), place.mount

    def inspector(self, inspection: Inspection) -> Inspector:
        return Inspector(inspection, self.path, root=self._root)

    def read(self, now: float) -> Sample | None:
        """None where somebody else has removed it."""
        try:
            return self._source.read(now)
        except Gone:
            return None

    def read_last(self, now: float, outcome: Outcome) -> Sample | None:
        return self.read(now)


def _create(around: Surroundings, sandbox_id: str, name: str, limits: Mapping[str, str]) -> str:
    """A child of the caller's cgroup, unless systemd manages that. Then a child of a new scope, if one can be had."""
    unit = around.calling_unit()
    if unit is None or (unit.is_delegated and unit.survives_oom_kill):
        try:
            return cgroup.create(around.place.path, name, limits)
        except cgroup.Unavailable:
            if os.geteuid() == 0 or not has_systemd():
                raise
    try:
        parent = move_to_scope(around, sandbox_id)
    except cgroup.Unavailable as no_scope:
        if unit and "memory.max" in limits and not unit.survives_oom_kill:
            raise UserError(
                f"cannot enforce --memory: a kill at that limit could make systemd stop {unit.name}, and {no_scope}; "
                "set Delegate=yes and OOMPolicy=continue in that unit"
            ) from no_scope
        try:
            return cgroup.create(around.place.path, name, limits)
        except cgroup.Unavailable as no_child:
            raise cgroup.Unavailable(f"{no_child}, and {no_scope}") from no_child
    return cgroup.create(parent, name, limits)


def choose_backend(sandbox_id: str, name: str, size: Size, *, use_cgroup: bool) -> OwnCgroup | ProcessTree:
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
