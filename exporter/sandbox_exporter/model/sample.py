"""One reading of one sandbox."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict

UNLIMITED = math.inf

SourceName = Literal["cgroup2", "cgroup1", "psutil"]
KillCause = Literal["memory_limit", "shared_memory_limit", "host_memory"]


def finite(limit: float | None) -> float | None:
    """A limit's value, or None where it is unlimited or unknown."""
    return None if limit == UNLIMITED else limit


class Sample(Struct, frozen=True, array_like=True, gc=False):
    """One reading of one sandbox. Counters are raw and cumulative; limits are the tightest at or above it."""

    at: float  # monotonic clock
    source: SourceName
    unreadable: tuple[str, ...] = ()

    cpu_capacity: float | None = None  # the lesser of cpu_limit and cpu_visible
    memory_capacity: float | None = None  # the lesser of memory_limit and the host's memory
    memory_working_set: int | None = None
    memory_unreclaimable: int | None = None
    memory_headroom: float | None = None
    # Set where an ancestor owns the quota: the CPU time of everything that shares it.
    cpu_quota_usage: float | None = None

    # From here on the order is that of `sources.cgroup2.FILES`, which fills the fields by position.
    populated: int | None = None  # 1 while any process is in it
    frozen: int | None = None
    cpu_usage: float | None = None
    cpu_periods: int | None = None
    cpu_throttled_periods: int | None = None
    cpu_throttled: float | None = None
    cpu_limit: float | None = None
    cpu_visible: int | None = None
    memory_usage: int | None = None
    memory_peak: int | None = None
    memory_limit: float | None = None
    memory_high: float | None = None  # past this the kernel slows it down, and kills nothing
    memory_swap: int | None = None
    memory_anon: int | None = None
    memory_file: int | None = None
    memory_shared: int | None = None
    memory_inactive_file: int | None = None
    memory_active_file: int | None = None
    memory_slab_reclaimable: int | None = None
    memory_refaults: int | None = None
    memory_reclaimed: int | None = None  # pages taken from it, whether dropped or swapped out
    memory_high_events: int | None = None
    memory_max_events: int | None = None
    memory_oom_events: int | None = None
    oom_kills: int | None = None
    oom_group_kills: int | None = None
    cpu_waiting: float | None = None
    cpu_stalled: float | None = None
    memory_waiting: float | None = None
    memory_stalled: float | None = None
    io_waiting: float | None = None
    io_stalled: float | None = None
    pids: int | None = None
    pids_limit: float | None = None
    pids_refused: int | None = None
    io_read: int | None = None
    io_written: int | None = None

    # These are read only when another value shows that they may have changed.
    memory_swap_peak: int | None = None
    pids_peak: int | None = None  # as of the last kill, or the end
    cpu_throttled_elsewhere: float | None = None  # the most that quotas inside or above it add to `cpu_throttled`
    own_group_kills: int | None = None  # of the whole sandbox, and not of a cgroup inside it
    kill_cause: KillCause | None = None  # whose limit had run out at the last kill
    daemon_kills: int | None = None  # by systemd-oomd
    # The inode of the ancestor whose limit this is, where that is not the sandbox's own.
    cpu_limit_owner: int | None = None
    memory_limit_owner: int | None = None

    memory_needed_at_most: int | None = None  # over its whole life, from a source that knows this at the end

    # Set only where the network namespace or the disk is the sandbox's own.
    network_received: int | None = None
    network_sent: int | None = None
    disk_size: int | None = None
    disk_available: int | None = None


def room_left(sample: Sample) -> float:
    """How much more memory it can hold before a limit or the host runs out."""
    of_capacity = (sample.memory_capacity or UNLIMITED) - (sample.memory_unreclaimable or 0)
    return max(min(UNLIMITED if sample.memory_headroom is None else sample.memory_headroom, of_capacity), 0)


def is_near_limit(sample: Sample) -> bool:
    """Whether it holds a third of what it may."""
    return 2 * (sample.memory_unreclaimable or 0) > room_left(sample)


def by_name(sample: Sample) -> dict[str, Any]:
    """For storing, so that a release with other fields can read it."""
    return {name: value for name, value in asdict(sample).items() if value is not None}


def from_names(values: Mapping[str, Any]) -> Sample:
    known = {name: value for name, value in values.items() if name in Sample.__struct_fields__}
    known["unreadable"] = tuple(values.get("unreadable", ()))
    return Sample(**known)


def why_incomplete(sample: Sample) -> str | None:
    """Why no snapshot can be made from it."""
    if None not in (sample.cpu_usage, sample.cpu_capacity, sample.memory_usage, sample.memory_capacity):
        return None
    if sample.unreadable:
        return f"cannot read {', '.join(sample.unreadable)}; check the files' permissions and content"
    if sample.cpu_usage is None:
        return "the cgroup has no cpu.stat; name a cgroup v2 folder"
    return "the cgroup has no memory.current; add +memory to its parent's cgroup.subtree_control"
