"""The immutable values that every layer shares.

Numbers are in bytes, seconds and cores. A limit that is not set is `UNLIMITED`. A value that is not known is
`None`: either this kernel lacks it, or its file is named in `Sample.unreadable`. None of these is ever 0.
"""

import math
from typing import Literal, get_args

from msgspec import Struct

from sandbox_exporter.clock import from_iso

UNLIMITED = math.inf
SIGKILL_EXIT_CODE = 137

SourceName = Literal["cgroup2", "cgroup1", "psutil"]
Phase = Literal["pending", "starting", "running", "terminated"]
Reason = Literal["Exited", "OOMKilled", "Timeout", "Terminated", "Failed", "Lost"]
ReasonSource = Literal["supervisor", "runtime", "cgroup"]
Severity = Literal["info", "warning", "critical"]
Signal = Literal["up", "hold", "down"]

PHASES: tuple[Phase, ...] = get_args(Phase)
REASONS: tuple[Reason, ...] = get_args(Reason)
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


def finite(limit: float | None) -> float | None:
    """A limit's value, or None where it is unlimited or unknown."""
    return None if limit == UNLIMITED else limit


def outcome(reason: Reason, exit_code: int | None) -> str:
    return reason if exit_code is None else f"{reason} {exit_code}"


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
    memory_swap_peak: int | None = None

    # From here on the order is that of `sources.cgroup2.FILES`, which fills the fields by position.
    populated: int | None = None  # 1 while any process is in it
    cpu_usage: float | None = None
    cpu_periods: int | None = None
    cpu_throttled_periods: int | None = None
    cpu_throttled: float | None = None
    cpu_limit: float | None = None
    cpu_visible: int | None = None
    memory_usage: int | None = None
    memory_peak: int | None = None
    memory_limit: float | None = None
    memory_swap: int | None = None
    memory_anon: int | None = None
    memory_file: int | None = None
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

    # Set only where the network namespace or the disk is the sandbox's own.
    network_received: int | None = None
    network_sent: int | None = None
    disk_size: int | None = None
    disk_available: int | None = None


class Origin(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Where a sandbox came from."""

    runtime: str | None = None
    image: str | None = None
    namespace: str | None = None
    pod: str | None = None
    container: str | None = None
    container_id: str | None = None


class Identity(Struct, frozen=True, kw_only=True):
    id: str
    owner: str = "default"
    workload: str = "default"
    task: str | None = None
    origin: Origin = Origin()
    labels: dict[str, str] = {}  # only those that the config lists


class Ending(Struct, frozen=True, kw_only=True):
    """Why a sandbox ended, and who knew."""

    reason: Reason
    source: ReasonSource
    message: str
    exit_code: int | None = None


class Size(Struct, frozen=True, kw_only=True):
    """What a sandbox was given. A limit is null where there was none."""

    cpu: float | None = None
    memory_bytes: int | None = None
    pids: int | None = None
    visible_cpus: float | None = None


class Usage(Struct, frozen=True, kw_only=True):
    """What a sandbox used over its life."""

    cpu_seconds: float | None = None
    cpu_throttled_seconds: float | None = None
    cpu_mean_cores: float | None = None
    cpu_peak_cores: float | None = None  # in the busiest sample
    memory_peak_bytes: int | None = None  # page cache included
    memory_peak_sampled: bool = False  # the highest reading, for want of the kernel's own peak
    memory_unreclaimable_peak_bytes: int | None = None  # the highest reading, so a lower bound
    memory_cache_peak_bytes: int | None = None  # the highest reading of what could be reclaimed
    memory_swap_peak_bytes: int | None = None
    # Its need is the most that it held at once in unreclaimable memory and swap. The readings put it in this range.
    memory_need_at_least_bytes: int | None = None
    memory_need_at_most_bytes: int | None = None
    oom_kills: int | None = None
    exact: bool = True  # false where the last reading came too late
    source: SourceName | None = None


class Finding(Struct, frozen=True, kw_only=True):
    id: str
    severity: Severity
    evidence: str
    action: str


class Record(Struct, frozen=True, kw_only=True):
    """One run of one sandbox. Ids may be used again; `uid` never is."""

    id: str
    uid: str = ""
    owner: str = "default"
    workload: str = "default"
    task: str | None = None
    phase: Phase
    reason: Reason | None = None
    reason_source: ReasonSource | None = None
    exit_code: int | None = None  # set only where the reason is Exited
    message: str | None = None
    started_at: str | None = None
    ended_at: str | None = None
    source: Origin = Origin()
    labels: dict[str, str] = {}
    size: Size = Size()
    usage: Usage = Usage()
    findings: tuple[Finding, ...] = ()

    @property
    def lifetime(self) -> float | None:
        """In seconds, once it has ended."""
        start, end = self.started_at, self.ended_at
        return max(from_iso(end) - from_iso(start), 0) if start and end else None


class Snapshot(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A sandbox now. The first five keys are OpenSandbox's; the others are left out when unknown."""

    cpu_count: float
    cpu_used_pct: float
    mem_total_mib: float
    mem_used_mib: float
    timestamp: int
    source: SourceName | None = None
    cpu_used_cores: float | None = None
    cpu_limit_cores: float | None = None
    cpu_nr_throttled: int | None = None
    cpu_throttled_usec: int | None = None
    cpu_throttled_pct: float | None = None
    mem_limit_mib: float | None = None
    mem_working_set_mib: float | None = None
    mem_unreclaimable_mib: float | None = None
    mem_unreclaimable_pct: float | None = None
    mem_cache_mib: float | None = None
    mem_swap_mib: float | None = None
    mem_peak_mib: float | None = None
    mem_peak_sampled: bool = False
    mem_need_at_most_mib: float | None = None  # over its life so far
    oom_kills: int | None = None
    pressure_cpu_pct: float | None = None
    pressure_memory_pct: float | None = None
    pressure_io_pct: float | None = None
    pids: int | None = None
    pids_limit: int | None = None
    autoscale: Signal | None = None
