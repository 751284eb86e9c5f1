"""One cgroup v2 sandbox, read together with the limits above it."""

import os
from operator import itemgetter
from typing import Any
from weakref import WeakValueDictionary

from sandbox_exporter.model import UNLIMITED, Sample
from sandbox_exporter.sources import parsers, procfs
from sandbox_exporter.sources.ancestors import RECLAIMABLE, Above, Ancestor, binds, headroom
from sandbox_exporter.sources.base import Gone, less
from sandbox_exporter.sources.cgroup_details import Details
from sandbox_exporter.sources.cgroup_files import FILES
from sandbox_exporter.sources.files import CgroupFiles, Descriptors, File, Table, inode_of
from sandbox_exporter.units import MIB

_CPU_STAT = FILES.names.index("cpu.stat")
_LOCAL = Table(File("cpu.stat.local", parsers.cpu_stat, ("", "", "", "cpu_throttled")))

_at = FILES.fields.index
_CPU_USAGE, _CPU_THROTTLED, _CPU_STALLED = _at("cpu_usage"), _at("cpu_throttled"), _at("cpu_stalled")
_CPU_COUNTERS = slice(_CPU_USAGE + 1, _CPU_THROTTLED + 1)  # the rest of cpu.stat
_CPU_LIMIT, _CPU_VISIBLE, _POPULATED = _at("cpu_limit"), _at("cpu_visible"), _at("populated")
_MEMORY_USAGE, _MEMORY_LIMIT, _MEMORY_HIGH = _at("memory_usage"), _at("memory_limit"), _at("memory_high")
_PIDS_LIMIT, _PIDS_REFUSED = _at("pids_limit"), _at("pids_refused")
_reclaimable = itemgetter(*map(_at, RECLAIMABLE))
_details_basis = itemgetter(*map(_at, Details.BASIS))
# With no swap, reclaim changes none of the details, and it goes on all the time.
_details_basis_without_swap = itemgetter(*(_at(name.replace("reclaimed", "swap")) for name in Details.BASIS))


class Tree:
    """A cgroup v2 hierarchy, or a folder laid out like one."""

    def __init__(
        self, root: str, *, host_cpus: int, host_memory: int, budget: Descriptors | None = None, proc: str = "/proc"
    ) -> None:
        self.root = root
        self.proc = proc
        self.has_swap = procfs.has_swap(proc)
        self.budget = budget or Descriptors()
        self._ancestors: WeakValueDictionary[tuple[str, int], Ancestor] = WeakValueDictionary()
        self._top = Above(host_cpus, host_memory)

    def open(self, path: str, inode: int | None = None) -> "Cgroup2":
        """The cgroup at `path`, which is the root or lies under it."""
        inode = inode or inode_of(path)
        if inode is None:
            raise Gone(path)
        return Cgroup2(self, path, inode, self._above(path))

    def _above(self, path: str) -> Above:
        unopened, above, folder = [], self._top, path
        while len(folder) > len(self.root):
            folder = os.path.dirname(folder)
            if (inode := inode_of(folder)) is None:
                raise Gone(path)
            if known := self._ancestors.get((folder, inode)):
                above = known
                break
            unopened.append((folder, inode))
        for key in reversed(unopened):
            above = self._ancestors[key] = Ancestor(*key, above, self.budget)
        return above


class Cgroup2:
    __slots__ = (
        "_above",
        "_details",
        "_files",
        "_forks",
        "_local",
        "_process_cpu",
        "_throttling",
        "_tree",
        "inode",
        "path",
    )

    def __init__(self, tree: Tree, path: str, inode: int, above: Above) -> None:
        self.path = path
        self.inode = inode
        self._tree = tree
        self._files = CgroupFiles(path, inode, FILES, tree.budget)
        self._above = above
        self._details = Details(path, above, host_has_swap=tree.has_swap)
        self._local: CgroupFiles | None = None
        self._throttling: list[Any] | None = None  # the best bounds so far under tied quotas
        self._forks: tuple[int, float | None, int] | None = None  # an ancestor's refusals, our CPU time then, our part
        self._process_cpu: procfs.ProcessCpu | None = None

    def cpu_changed(self) -> bool:
        return self._process_cpu is not None or self._files.changed(_CPU_STAT)

    def close(self) -> None:
        self._files.close()
        if self._local:
            self._local.close()

    def read(self, now: float) -> Sample:
        values = self._files.read().copy()
        above, details = self._above, self._details
        if above.read_at != now:
            above.refresh(now)

        if values[_CPU_USAGE] == 0 and (
            self._process_cpu or (values[_POPULATED] and (values[_MEMORY_USAGE] or 0) > MIB)
        ):
            values[_CPU_USAGE] = self._cpu_of_processes()
        # Throttling is counted only in the cgroup that owns the quota.
        quota_usage = cpu_owner = elsewhere = None
        cpu_limit = values[_CPU_LIMIT] or UNLIMITED
        if above.cpu_limit < cpu_limit:
            cpu_limit = values[_CPU_LIMIT] = above.cpu_limit
            quota_usage, *values[_CPU_COUNTERS] = above.quota_owner_stat
            cpu_owner = above.cpu_limit_owner
        elif above.cpu_limit != UNLIMITED:
            elsewhere = self._add_throttling_from_above(values)
        cpu_visible = values[_CPU_VISIBLE] = values[_CPU_VISIBLE] or above.cpu_visible
        cpu_capacity = cpu_limit if cpu_limit < cpu_visible else cpu_visible

        usage, memory_limit, memory_owner = values[_MEMORY_USAGE], values[_MEMORY_LIMIT], None
        inactive, active, slab = _reclaimable(values)
        working_set = less(usage, inactive)
        unreclaimable = less(working_set, active, slab)
        room = above.memory_headroom
        if memory_limit is None:
            memory_limit = UNLIMITED
        elif memory_limit != UNLIMITED:
            room = headroom(memory_limit, unreclaimable, room)
        basis = _details_basis(values) if self._tree.has_swap else _details_basis_without_swap(values)
        if basis != details.basis:
            details.update(now, basis, memory_limit)
        if (values[_CPU_STALLED] or 0) > details.next_look_inside:
            details.look_inside(values[_CPU_STALLED])
        if above.memory_limit < memory_limit:
            memory_limit = values[_MEMORY_LIMIT] = above.memory_limit
            memory_owner = above.memory_limit_owner
        if above.memory_high != UNLIMITED:
            values[_MEMORY_HIGH] = min(values[_MEMORY_HIGH] or UNLIMITED, above.memory_high)
        memory_capacity = memory_limit if memory_limit < above.host_memory else above.host_memory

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
                memory_capacity = room = values[_MEMORY_LIMIT] = None
            if "pids.max" in unreadable:
                values[_PIDS_LIMIT] = None
        if details.throttled_inside:
            elsewhere = (elsewhere or 0) + details.throttled_inside
        values += details.swap_peak, details.pids_peak, elsewhere, details.own_group_kills, details.kill_cause
        values += details.daemon_kills, cpu_owner, memory_owner
        return Sample(
            now,
            "cgroup2",
            unreadable,
            cpu_capacity,
            memory_capacity,
            working_set,
            unreclaimable,
            room,
            quota_usage,
            *values,
        )

    def _cpu_of_processes(self) -> float | None:
        """gVisor's cgroups say that nothing was used, however busy they are."""
        self._process_cpu = self._process_cpu or procfs.ProcessCpu(self._tree.proc)
        return self._process_cpu.total(self.path) or None

    def _add_throttling_from_above(self, values: list[Any]) -> float | None:
        """Where it and an ancestor both have a quota, each counts a part of the waiting, and the parts overlap.

        Gives how much more there may have been.
        """
        shared_usage, *shared = self._above.quota_owner_stat
        own_throttled = values[_CPU_THROTTLED] or 0
        if not shared[-1]:
            return None
        part = min((values[_CPU_USAGE] or 0) / shared_usage, 1) if shared_usage else 1
        periods, throttled_periods, throttled = ((each or 0) * part for each in shared)
        self._local = self._local or CgroupFiles(self.path, self.inode, _LOCAL, self._tree.budget)
        whole = self._local.read()[-1]  # since Linux 6.6
        from_above = (round(periods), round(throttled_periods), round(throttled, 6) if whole is None else whole)
        own = (each or 0 for each in values[_CPU_COUNTERS])
        values[_CPU_COUNTERS] = self._throttling = list(map(max, own, from_above, self._throttling or from_above))
        return None if whole is not None else round(min(own_throttled, throttled), 6) or None

    def _inherit_pids_limit(self, values: list[Any]) -> None:
        above = self._above
        if binds(values[_PIDS_LIMIT], above.pids_limit):
            return
        values[_PIDS_LIMIT] = above.pids_limit
        if above.pids_refused is not None:
            # Newer kernels count a refused fork where the limit is. One that came while it was asleep was a sibling's.
            refused, cpu_usage, own = self._forks or (above.pids_refused, None, 0)
            own += (above.pids_refused - refused) * (values[_CPU_USAGE] != cpu_usage)
            self._forks = above.pids_refused, values[_CPU_USAGE], own
            values[_PIDS_REFUSED] = max(values[_PIDS_REFUSED] or 0, own)


def created_at(path: str) -> float | None:
    """The kernel keeps no birth time for a cgroup. It stamps each file when first looked at, so take the oldest."""
    times = []
    for name in (path, f"{path}/cgroup.procs"):
        try:
            times.append(os.stat(name).st_mtime)
        except OSError:
            continue
    return min(times, default=None)
