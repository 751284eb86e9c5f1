"""The values of a cgroup v2 that are read only when its usual files show that they may have changed."""

import os
from itertools import islice
from typing import Any

from sandbox_exporter.model import KillCause
from sandbox_exporter.sources.ancestors import OOM_TO_KILL_SECONDS, Above
from sandbox_exporter.sources.cgroup_files import peek
from sandbox_exporter.sources.files import cgroups_inside, read_optional, subfolders

_STALL_STEP_SECONDS = 0.5  # of waiting for a CPU, after which the quotas inside are looked at again
_MOST_CGROUPS_INSIDE = 64


class Details:
    BASIS = ("populated", "memory_swap", "memory_reclaimed", "memory_oom_events", "oom_kills", "oom_group_kills")
    __slots__ = (
        "_above", "_host_has_swap", "_path", "_ran_out_at", "_throttled_by_inode", "basis", "daemon_kills",
        "kill_cause", "next_look_inside", "own_group_kills", "pids_peak", "swap_peak", "throttled_inside",
    )  # fmt: skip

    def __init__(self, path: str, above: Above, *, host_has_swap: bool) -> None:
        self.basis: tuple[Any, ...] = (1, 0, 0, 0, 0, 0)  # the values of BASIS when these were read
        self.swap_peak: int | None = 0
        self.pids_peak: int | None = None
        self.own_group_kills: int | None = 0
        self.kill_cause: KillCause | None = None
        self.daemon_kills: int | None = None
        self.throttled_inside = 0.0
        self.next_look_inside = _STALL_STEP_SECONDS
        self._path = path
        self._above = above
        self._host_has_swap = host_has_swap
        self._ran_out_at: float | None = None
        self._throttled_by_inode: dict[int, float] | None = None

    def update(self, now: float, basis: tuple[Any, ...], own_memory_limit: float) -> None:
        populated, swap, reclaimed, ooms, kills, group_kills = basis
        _, *swapping, earlier_ooms, earlier_kills, earlier_group_kills = self.basis
        if [swap, reclaimed] != swapping and (swap or self._host_has_swap):
            self.swap_peak = self._read_swap_peak(swap)
        if (ooms or 0) > earlier_ooms:
            self._ran_out_at = now
        if (group_kills or 0) > earlier_group_kills:
            own = peek(self._path, "own_group_kills")
            self.own_group_kills = group_kills if own is None and not subfolders(self._path) else own
        if (kills or 0) > earlier_kills:
            is_own = self._ran_out_at is not None and now - self._ran_out_at < OOM_TO_KILL_SECONDS
            self.kill_cause = "memory_limit" if is_own else self._above.kill_cause(now, own_memory_limit)
        if populated == 0 or (kills or 0) > earlier_kills:
            self.pids_peak = peek(self._path, "pids_peak") or self.pids_peak
        if populated == 0:
            self.daemon_kills = _daemon_kills(self._path) or self.daemon_kills
        # A count that could not be read this time must not seem to rise when it is back.
        self.basis = (
            populated,
            swap,
            reclaimed,
            ooms or earlier_ooms,
            kills or earlier_kills,
            group_kills or earlier_group_kills,
        )

    def look_inside(self, stalled: float) -> None:
        """A quota on a cgroup inside it makes it wait as a neighbour would, and only that cgroup counts the time."""
        self.next_look_inside = stalled + _STALL_STEP_SECONDS
        if self._throttled_by_inode is None:
            self._throttled_by_inode = {}
            if b"cpu" in read_optional(f"{self._path}/cgroup.subtree_control").split():
                self.throttled_inside = stalled  # a cgroup that has gone since may explain all the waiting so far
        before, self._throttled_by_inode = self._throttled_by_inode, {}
        for path, inode in islice(cgroups_inside(self._path), _MOST_CGROUPS_INSIDE):
            throttled = self._throttled_by_inode[inode] = peek(path, "cpu_throttled") or 0
            self.throttled_inside += max(throttled - before.get(inode, 0), 0)

    def _read_swap_peak(self, swap: int | None) -> int | None:
        """The kernel keeps it since Linux 6.5. Before that it is known only where there can be no swap."""
        peak: int | None = peek(self._path, "memory_swap_peak")
        if peak is None and not swap and self.swap_peak == 0 and peek(self._path, "memory_swap_limit") == 0:
            return 0
        return peak


def _daemon_kills(path: str) -> int | None:
    """systemd-oomd counts the first of these before it kills, and the second after."""
    for name in ("user.oomd_ooms", "user.oomd_kill"):
        try:
            return int(os.getxattr(path, name))
        except (OSError, ValueError):
            continue
    return None
