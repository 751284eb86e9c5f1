"""The record: the one shape in which a sandbox is stored and shown."""

from typing import Literal, get_args

from msgspec import Struct

from sandbox_exporter.clock import from_iso
from sandbox_exporter.model.identity import Origin
from sandbox_exporter.model.sample import SourceName

SIGKILL_EXIT_CODE = 137

Phase = Literal["pending", "starting", "running", "terminated"]
Reason = Literal["Exited", "OOMKilled", "Timeout", "Terminated", "Failed", "Lost"]
Cause = Literal[
    "memory_limit", "shared_memory_limit", "host_memory", "memory_daemon",
    "stopped", "deleted", "evicted_memory", "evicted_disk", "evicted", "preempted", "node_shutdown", "checkpointed",
    "released", "deadline", "node_lost",
]  # fmt: skip
ReasonSource = Literal["supervisor", "runtime", "cgroup"]
Severity = Literal["info", "warning", "critical"]

PHASES: tuple[Phase, ...] = get_args(Phase)
REASONS: tuple[Reason, ...] = get_args(Reason)
CAUSES: tuple[Cause, ...] = get_args(Cause)
SEVERITIES: tuple[Severity, ...] = get_args(Severity)


def outcome(reason: Reason, exit_code: int | None) -> str:
    return reason if exit_code is None else f"{reason} {exit_code}"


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
