"""The record: the one shape in which a sandbox is stored and shown."""

from typing import Literal, get_args

from msgspec import Struct

from sandbox_exporter.clock import from_iso
from sandbox_exporter.model.identity import Identity, Origin
from sandbox_exporter.model.sample import KillCause, SourceName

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


class Size(Struct, frozen=True, kw_only=True):
    """What a sandbox was given. A limit is null where there was none."""

    cpu: float | None = None
    memory_bytes: int | None = None
    pids: int | None = None
    visible_cpus: float | None = None
    cpu_request: float | None = None
    memory_request_bytes: int | None = None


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
    # The time for which none of its tasks could run, for want of each.
    cpu_stalled_seconds: float | None = None
    memory_stalled_seconds: float | None = None
    io_stalled_seconds: float | None = None
    io_read_bytes: int | None = None
    io_written_bytes: int | None = None
    pids_peak: int | None = None  # processes and threads
    oom_kills: int | None = None
    exact: bool = True  # false where the last reading came too late
    source: SourceName | None = None


class Finding(Struct, frozen=True, kw_only=True):
    id: str
    severity: Severity
    title: str = ""
    evidence: str
    action: str


class Neighbour(Struct, frozen=True):
    id: str
    owner: str
    memory_bytes: int


class Process(Struct, frozen=True, kw_only=True):
    """The victim of a kill."""

    pid: int | None = None
    name: str
    memory_bytes: int | None = None
    certain: bool = False  # the kernel named it; otherwise we inferred it


class Program(Struct, frozen=True, kw_only=True):
    """All of a sandbox's processes that have one name."""

    name: str
    count: int
    memory_bytes: int  # of them all
    cpu_seconds: float


class Kill(Struct, frozen=True, kw_only=True):
    """The kernel's killing of one or more of a sandbox's processes for lack of memory."""

    at: str
    cause: KillCause | None = None
    step: int | None = None  # the index of the step in which it came
    process: Process | None = None
    count: int = 1
    outlived: bool = False  # the sandbox went on without them
    neighbours: tuple[Neighbour, ...] = ()  # the largest other sandboxes, where the host ran out


class Step(Struct, frozen=True, kw_only=True):
    """A stretch of a sandbox's life that its harness has marked, such as one command."""

    index: int  # from 1
    name: str
    started_at: str
    ended_at: str | None = None
    usage: Usage = Usage()
    kills: tuple[Kill, ...] = ()
    processes: tuple[Program, ...] = ()
    findings: tuple[Finding, ...] = ()
    summary: str = ""


class Record(Struct, frozen=True, kw_only=True):
    """One run of one sandbox. Ids may be used again; `uid` never is."""

    id: str
    uid: str = ""
    revision: int = 0  # rises with every change
    node: str | None = None
    owner: str = "default"
    workload: str = "default"
    task: str | None = None
    phase: Phase
    reason: Reason | None = None
    cause: Cause | None = None
    reason_source: ReasonSource | None = None
    exit_code: int | None = None  # set only where the reason is Exited
    message: str | None = None
    outcome: str | None = None  # the harness's own word
    started_at: str | None = None
    ended_at: str | None = None
    source: Origin = Origin()
    labels: dict[str, str] = {}
    size: Size = Size()
    usage: Usage = Usage()
    kills: tuple[Kill, ...] = ()  # the latest
    processes: tuple[Program, ...] = ()  # the largest at its peak, and the heaviest on CPU
    steps: tuple[Step, ...] = ()
    findings: tuple[Finding, ...] = ()

    @property
    def identity(self) -> Identity:
        return Identity(
            id=self.id,
            owner=self.owner,
            workload=self.workload,
            task=self.task,
            origin=self.source,
            labels=self.labels,
            cpu_request=self.size.cpu_request,
            memory_request_bytes=self.size.memory_request_bytes,
        )

    @property
    def lifetime(self) -> float | None:
        """In seconds, once it has ended."""
        start, end = self.started_at, self.ended_at
        return max(from_iso(end) - from_iso(start), 0) if start and end else None
