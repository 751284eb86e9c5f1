"""The cgroups above a sandbox: their limits, and what the kernel counts only there."""

import re
from operator import itemgetter
from typing import Any

from sandbox_exporter.model import UNLIMITED, KillCause
from sandbox_exporter.sources.base import less
from sandbox_exporter.sources.cgroup_files import FILES, peek
from sandbox_exporter.sources.files import CgroupFiles, Descriptors, subfolders

RECLAIMABLE = ("memory_inactive_file", "memory_active_file", "memory_slab_reclaimable")
OOM_TO_KILL_SECONDS = 5  # a limit that ran out longer ago than this did not cause a kill
_LIMITS = FILES.only("cpu.max", "memory.max", "memory.high", "pids.max", "cpuset.cpus.effective")
_CPU = FILES.only("cpu.stat")
_MEMORY = FILES.only("memory.current", "memory.stat")
_reclaimable = itemgetter(*map(_MEMORY.fields.index, RECLAIMABLE))
_OOMS_STALE_SECONDS = 10
# The kubelet limits these to about the node's size, so their limits are the host's and no sandbox's.
_ALL_PODS = re.compile(r".*/(?:[^/]*kubepods(?:-burstable|-besteffort)?(?:\.slice)?|kubepods/(?:burstable|besteffort))")
_POD = re.compile(r".*kubepods.*[/-]pod[^/]+")


class Above:
    """The tightest limits at or above one level. This base is what lies above the root: the host."""

    def __init__(self, host_cpus: int, host_memory: int) -> None:
        self.cpu_visible = host_cpus
        self.host_memory: float = host_memory
        self.cpu_limit = self.memory_limit = self.memory_high = self.pids_limit = UNLIMITED
        self.memory_headroom: float | None = UNLIMITED
        self.cpu_limit_owner: int | None = None
        self.memory_limit_owner: int | None = None
        self.quota_owner_stat: list[Any] = []
        self.pids_refused: int | None = None
        self.unreadable: tuple[str, ...] = ()
        self.read_at: float | None = None

    def levels(self) -> list["Ancestor"]:
        """From this one up to the root. Not by recursion, because cgroups can be nested to any depth."""
        found, level = [], self
        while isinstance(level, Ancestor):
            found.append(level)
            level = level.above
        return found

    def refresh(self, now: float) -> None:
        for level in reversed(self.levels()):
            if level.read_at != now:
                level.read(now)

    def kill_cause(self, now: float, own_limit: float) -> KillCause | None:
        """For a kill that the sandbox's own limit did not cause. None where the limit may be one that we cannot see."""
        for level in (levels := self.levels()):
            if level.has_just_run_out(now):
                if level.holds_all_pods:
                    return "host_memory"
                is_its_own = level is self and (_POD.fullmatch(level.path) or len(subfolders(level.path) or ()) == 1)
                return "memory_limit" if is_its_own and level.own_memory_limit <= own_limit else "shared_memory_limit"
        sees_true_root = bool(levels) and peek(levels[-1].path, "oom_kills") is None
        return "host_memory" if sees_true_root else None


class Ancestor(Above):
    def __init__(self, path: str, inode: int, above: Above, budget: Descriptors) -> None:
        super().__init__(above.cpu_visible, int(above.host_memory))
        self.path = path
        self.holds_all_pods = bool(_ALL_PODS.fullmatch(path))
        self.own_memory_limit = UNLIMITED
        self._inode = inode
        self.above = above
        self._limits, self._cpu, self._memory = (
            CgroupFiles(path, inode, each, budget) for each in (_LIMITS, _CPU, _MEMORY)
        )
        self._ooms, self._ooms_read_at, self._ran_out_at = 0, -UNLIMITED, -UNLIMITED

    def read(self, now: float) -> None:
        """Once the levels above it have been read."""
        above = self.above
        cpu_limit, memory_limit, memory_high, pids_limit, cpu_visible = self._limits.read()
        self.unreadable = above.unreadable + self._limits.unreadable
        self.cpu_visible, self.host_memory = cpu_visible or above.cpu_visible, above.host_memory
        self.memory_high = min(memory_high or UNLIMITED, above.memory_high)

        self.cpu_limit, self.cpu_limit_owner, self.quota_owner_stat = (
            above.cpu_limit,
            above.cpu_limit_owner,
            above.quota_owner_stat,
        )
        if binds(cpu_limit, above.cpu_limit) and not self.holds_all_pods:
            self.cpu_limit, self.cpu_limit_owner, self.quota_owner_stat = cpu_limit, self._inode, self._cpu.read()

        self.pids_limit, self.pids_refused = above.pids_limit, above.pids_refused
        if binds(pids_limit, above.pids_limit) and not self.holds_all_pods:
            self.pids_limit, self.pids_refused = pids_limit, peek(self.path, "own_pids_refused")

        self.memory_limit, self.memory_limit_owner = above.memory_limit, above.memory_limit_owner
        self.memory_headroom = above.memory_headroom
        self.own_memory_limit = UNLIMITED if memory_limit is None else memory_limit
        if self.own_memory_limit != UNLIMITED:
            memory = self._memory.read()
            self.memory_headroom = headroom(memory_limit, less(memory[0], *_reclaimable(memory)), above.memory_headroom)
            if self.holds_all_pods:
                self.host_memory = min(memory_limit, above.host_memory)
            elif memory_limit <= above.memory_limit:
                self.memory_limit, self.memory_limit_owner = memory_limit, self._inode
            if now - self._ooms_read_at > _OOMS_STALE_SECONDS:
                self.has_just_run_out(now)
        self.read_at = now

    def has_just_run_out(self, now: float) -> bool:
        if self.own_memory_limit == UNLIMITED:
            return False
        ooms = own_oom_events(self.path)
        if ooms > self._ooms:
            self._ran_out_at = now
        self._ooms, self._ooms_read_at = ooms, now
        return now - self._ran_out_at < OOM_TO_KILL_SECONDS


def own_oom_events(path: str) -> int:
    """How often this cgroup's own limit has run out. A folder that only imitates a cgroup may have one count."""
    own = peek(path, "own_oom_events")
    return int((peek(path, "memory_oom_events") if own is None else own) or 0)


def binds(limit: float | None, above: float) -> bool:
    """On a tie the nearer limit binds."""
    return limit is not None and limit != UNLIMITED and limit <= above


def headroom(limit: float, unreclaimable: int | None, above: float | None) -> float | None:
    if unreclaimable is None or above is None:
        return None
    own = limit - unreclaimable if limit > unreclaimable else 0
    return own if own < above else above
