"""One cgroup v2 sandbox, read together with the limits above it."""

import os
from operator import itemgetter
from typing import Any
from weakref import WeakValueDictionary

from sandbox_exporter.model import UNLIMITED, Sample
from sandbox_exporter.sources import parsers, procfs
from sandbox_exporter.sources.base import Gone, less
from sandbox_exporter.sources.files import (
    SMALL_FILE_BYTES,
    CgroupFiles,
    Descriptors,
    File,
    Table,
    inode_of,
    read_optional,
)


def _keyed(name: str, max_bytes: int = SMALL_FILE_BYTES, **key_by_field: str) -> File:
    return File(name, parsers.keyed(*key_by_field.values()), tuple(key_by_field), max_bytes)


# fmt: off
FILES = Table(
    _keyed("cgroup.events", populated="populated"),
    File("cpu.stat", parsers.cpu_stat(),
         ("cpu_usage", "cpu_periods", "cpu_throttled_periods", "cpu_throttled"), 2048),
    File("cpu.max", parsers.quota, ("cpu_limit",)),
    File("cpuset.cpus.effective", parsers.cpu_list, ("cpu_visible",), 8192),
    File("memory.current", parsers.number, ("memory_usage",)),
    File("memory.peak", parsers.number, ("memory_peak",)),
    File("memory.max", parsers.limit, ("memory_limit",)),
    File("memory.swap.current", parsers.number, ("memory_swap",)),
    _keyed("memory.stat", 8192, memory_anon="anon", memory_file="file", memory_inactive_file="inactive_file",
           memory_active_file="active_file", memory_slab_reclaimable="slab_reclaimable",
           memory_refaults="workingset_refault_file", memory_reclaimed="pgsteal"),
    _keyed("memory.events", memory_high_events="high", memory_max_events="max", memory_oom_events="oom",
           oom_kills="oom_kill", oom_group_kills="oom_group_kill"),
    File("cpu.pressure", parsers.pressure, ("cpu_waiting", "cpu_stalled")),
    File("memory.pressure", parsers.pressure, ("memory_waiting", "memory_stalled")),
    File("io.pressure", parsers.pressure, ("io_waiting", "io_stalled")),
    File("pids.current", parsers.number, ("pids",)),
    File("pids.max", parsers.limit, ("pids_limit",)),
    _keyed("pids.events", pids_refused="max"),
    File("io.stat", parsers.io_stat, ("io_read", "io_written"), 65536),
)
# fmt: on
_CPU_STAT = FILES.names.index("cpu.stat")
_LIMITS = FILES.only("cpu.max", "memory.max", "pids.max", "cpuset.cpus.effective")
_CPU = FILES.only("cpu.stat")
_MEMORY = FILES.only("memory.current", "memory.stat")
_PIDS = FILES.only("pids.events")

_at = FILES.fields.index
_CPU_COUNTERS = slice(_at("cpu_usage") + 1, _at("cpu_usage") + len(_CPU.fields))  # the rest of cpu.stat
_RECLAIMABLE = ("memory_inactive_file", "memory_active_file", "memory_slab_reclaimable")
_own_reclaimable = itemgetter(*map(_at, _RECLAIMABLE))
_ancestors_reclaimable = itemgetter(*map(_MEMORY.fields.index, _RECLAIMABLE))
_CPU_LIMIT, _CPU_VISIBLE = _at("cpu_limit"), _at("cpu_visible")
_MEMORY_USAGE, _MEMORY_LIMIT = _at("memory_usage"), _at("memory_limit")
_swap_activity = itemgetter(_at("memory_swap"), _at("memory_reclaimed"))
_PIDS_LIMIT, _PIDS_REFUSED = _at("pids_limit"), _at("pids_refused")


class Tree:
    """A cgroup v2 hierarchy, or a folder laid out like one."""

    def __init__(
        self, root: str, *, host_cpus: int, host_memory: int, budget: Descriptors | None = None, proc: str = "/proc"
    ) -> None:
        self.root = root
        self.host_cpus = host_cpus
        self.host_memory = host_memory
        self.has_swap = procfs.has_swap(proc)
        self.budget = budget or Descriptors()
        self._ancestors: WeakValueDictionary[tuple[str, int], _Ancestor] = WeakValueDictionary()
        self._top = _Above(host_cpus)

    def open(self, path: str, inode: int | None = None) -> "Cgroup2":
        """The cgroup at `path`, which is the root or lies under it."""
        inode = inode or inode_of(path)
        if inode is None:
            raise Gone(path)
        return Cgroup2(CgroupFiles(path, inode, FILES, self.budget), inode, self._above(path), self)

    def _above(self, path: str) -> "_Above":
        if len(path) <= len(self.root):
            return self._top
        parent = os.path.dirname(path)
        inode = inode_of(parent)
        if inode is None:
            raise Gone(path)
        ancestor = self._ancestors.get((parent, inode))
        if ancestor is None:
            ancestor = self._ancestors[parent, inode] = _Ancestor(parent, inode, self._above(parent), self.budget)
        return ancestor


class _Above:
    """The tightest limits at or above one level. This base is what lies above the root: the host."""

    def __init__(self, host_cpus: int) -> None:
        self.cpu_visible = host_cpus
        self.cpu_limit = self.memory_limit = self.pids_limit = UNLIMITED
        self.memory_headroom: float | None = UNLIMITED
        self.quota_owner_stat: list[Any] = []
        self.pids_refused: int | None = None
        self.unreadable: tuple[str, ...] = ()

    def refresh(self, now: float) -> None:
        pass


class _Ancestor(_Above):
    def __init__(self, path: str, inode: int, above: _Above, budget: Descriptors) -> None:
        super().__init__(above.cpu_visible)
        self._above = above
        self._read_at: float | None = None
        self._limits, self._cpu, self._memory, self._pids = (
            CgroupFiles(path, inode, table, budget) for table in (_LIMITS, _CPU, _MEMORY, _PIDS)
        )

    def refresh(self, now: float) -> None:
        if now == self._read_at:
            return
        above = self._above
        above.refresh(now)
        cpu_limit, memory_limit, pids_limit, cpu_visible = self._limits.read()
        self.unreadable = above.unreadable + self._limits.unreadable
        self.cpu_visible = cpu_visible or above.cpu_visible

        self.cpu_limit, self.quota_owner_stat = above.cpu_limit, above.quota_owner_stat
        if _binds(cpu_limit, above.cpu_limit):
            self.cpu_limit, self.quota_owner_stat = cpu_limit, self._cpu.read()

        self.pids_limit, self.pids_refused = above.pids_limit, above.pids_refused
        if _binds(pids_limit, above.pids_limit):
            self.pids_limit, self.pids_refused = pids_limit, self._pids.read()[0]

        self.memory_limit, self.memory_headroom = above.memory_limit, above.memory_headroom
        if _binds(memory_limit, UNLIMITED):
            memory = self._memory.read()
            unreclaimable = less(memory[0], *_ancestors_reclaimable(memory))
            self.memory_limit = min(memory_limit, above.memory_limit)
            self.memory_headroom = _headroom(memory_limit, unreclaimable, above.memory_headroom)
        self._read_at = now


def _binds(limit: float | None, above: float) -> bool:
    """On a tie the nearer limit binds."""
    return limit is not None and limit != UNLIMITED and limit <= above


def _headroom(limit: float, unreclaimable: int | None, above: float | None) -> float | None:
    if unreclaimable is None or above is None:
        return None
    return min(max(limit - unreclaimable, 0), above)


class Cgroup2:
    __slots__ = ("_above", "_files", "_refused_before", "_swap_activity", "_swap_peak", "_tree", "inode", "path")

    def __init__(self, files: CgroupFiles, inode: int, above: _Above, tree: Tree) -> None:
        self.path = files.path
        self.inode = inode
        self._files = files
        self._above = above
        self._tree = tree
        self._swap_activity = (0, 0)
        self._swap_peak: int | None = 0
        self._refused_before: int | None = None

    def stirred(self) -> bool:
        return self._files.changed(_CPU_STAT)

    def close(self) -> None:
        self._files.close()

    def read(self, now: float) -> Sample:
        values = self._files.read().copy()
        above = self._above
        above.refresh(now)

        # Throttling is counted only in the cgroup that owns the quota.
        quota_usage = None
        cpu_limit = values[_CPU_LIMIT] or UNLIMITED
        if above.cpu_limit < cpu_limit:
            cpu_limit = values[_CPU_LIMIT] = above.cpu_limit
            quota_usage, *values[_CPU_COUNTERS] = above.quota_owner_stat
        cpu_visible = values[_CPU_VISIBLE] = values[_CPU_VISIBLE] or above.cpu_visible
        cpu_capacity = cpu_limit if cpu_limit < cpu_visible else cpu_visible

        usage, memory_limit = values[_MEMORY_USAGE], values[_MEMORY_LIMIT]
        inactive, active, slab = _own_reclaimable(values)
        unreclaimable = less(usage, inactive, active, slab)
        headroom = above.memory_headroom
        if memory_limit is None:
            memory_limit = UNLIMITED
        elif memory_limit != UNLIMITED:
            headroom = _headroom(memory_limit, unreclaimable, headroom)
        if above.memory_limit < memory_limit:
            memory_limit = values[_MEMORY_LIMIT] = above.memory_limit
        host_memory = self._tree.host_memory
        memory_capacity = memory_limit if memory_limit < host_memory else host_memory

        if (activity := _swap_activity(values)) != self._swap_activity:  # else the peak cannot have moved
            self._swap_activity, self._swap_peak = activity, self._read_swap_peak(activity[0])

        if above.pids_limit != UNLIMITED:
            self._inherit_pids_limit(values)

        unreadable = self._files.unreadable + above.unreadable
        if unreadable:
            # Any limit that could not be read may be the tightest.
            if "cpu.max" in unreadable:
                cpu_capacity = values[_CPU_LIMIT] = None
            if "cpuset.cpus.effective" in unreadable:
                cpu_capacity = values[_CPU_VISIBLE] = None
            if "memory.max" in unreadable:
                memory_capacity = headroom = values[_MEMORY_LIMIT] = None
            if "pids.max" in unreadable:
                values[_PIDS_LIMIT] = None
        working_set = less(usage, inactive)
        return Sample(
            now, "cgroup2", unreadable, cpu_capacity, memory_capacity, working_set, unreclaimable, headroom,
            quota_usage, self._swap_peak, *values,
        )  # fmt: skip

    def _read_swap_peak(self, swap: int | None) -> int | None:
        """The kernel keeps it since Linux 6.5. Before that it is known only where there can be no swap."""
        peak = read_optional(f"{self.path}/memory.swap.peak").strip()
        if peak.isdigit():
            return int(peak)
        may_swap = swap or (self._tree.has_swap and read_optional(f"{self.path}/memory.swap.max").strip() != b"0")
        return None if may_swap or self._swap_peak is None else 0

    def _inherit_pids_limit(self, values: list[Any]) -> None:
        above = self._above
        if _binds(values[_PIDS_LIMIT], above.pids_limit):
            return
        values[_PIDS_LIMIT] = above.pids_limit
        # Newer kernels count a refused fork where the limit is, and that count may be older than this sandbox.
        if above.pids_refused is not None:
            if self._refused_before is None:
                self._refused_before = above.pids_refused
            values[_PIDS_REFUSED] = max(values[_PIDS_REFUSED] or 0, above.pids_refused - self._refused_before)


def created_at(path: str) -> float | None:
    """The kernel keeps no birth time for a cgroup. It stamps each file when first looked at, so take the oldest."""
    times = []
    for name in (path, f"{path}/cgroup.procs"):
        try:
            times.append(os.stat(name).st_mtime)
        except OSError:
            continue
    return min(times, default=None)


def peek(path: str, field: str) -> Any:
    """One field of a cgroup, from its one file. None where it cannot be read."""
    file = next(file for file in FILES.files if field in file.fields)
    try:
        return file.parse(read_optional(f"{path}/{file.name}"))[file.fields.index(field)]
    except ValueError:
        return None
