"""What the page and `top` draw. They compute nothing themselves."""

from typing import Literal

from msgspec import Struct

from sandbox_exporter.model.record import CAUSES, REASONS, Cause, Finding, Program, Reason, Record, Severity
from sandbox_exporter.model.snapshot import Snapshot


class Row(Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    """One run. Use is over the last second while it is watched, and otherwise over its life. Unknowns are left out."""

    uid: str
    id: str
    owner: str
    workload: str
    task: str | None = None
    pod: str | None = None
    node: str | None = None  # not given while it is watched
    started_ms: int | None = None
    ended_ms: int | None = None
    reason: Reason | None = None
    cause: Cause | None = None
    exit_code: int | None = None
    process: str | None = None  # the name of the one whose kill ended it, and a `?` if that was inferred
    cpu_cores: float | None = None
    cpu_limit_cores: float | None = None
    cpu_pct: float | None = None  # of its limit, so never of the host
    throttled_pct: float | None = None
    life_throttled_pct: float | None = None  # this and the next two are given where it is watched and has a finding
    cpu_pressure_pct: float | None = None
    memory_pressure_pct: float | None = None
    memory_bytes: int | None = None  # unreclaimable now, or the peak of its life
    memory_limit_bytes: int | None = None
    memory_pct: float | None = None
    oom_kills: int | None = None
    severity: Severity | None = None
    findings: tuple[str, ...] = ()  # the ids of those above `info`, worst first
    titles: tuple[str, ...] = ()  # of the same findings


class Concern(Struct, frozen=True, kw_only=True):
    """All the sandboxes with one kind of finding, told by the worst of them."""

    finding: Finding
    uid: str
    id: str
    count: int
    capped: bool = False  # there may be more than `count`


class HostUse(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Only the name is given in a sidecar and on a hub."""

    name: str
    cpu_count: float | None = None
    cpu_pct: float | None = None
    memory_size_bytes: int | None = None
    memory_pct: float | None = None  # unreclaimable


class Overview(Struct, frozen=True, kw_only=True):
    version: str
    mode: Literal["node", "sidecar", "hub"]
    timestamp: int  # Unix milliseconds
    host: HostUse
    main: str | None  # the uid of the one sandbox, where only one is watched
    troubled: int  # live sandboxes with a finding above `info`
    kill_window_seconds: int
    concerns: list[Concern]  # worst first
    sandboxes: list[Row]  # live, by what hurts most
    ends: list[Row]  # newest first: the latest, and the OOM kills within the window
    reasons: tuple[str, ...] = REASONS  # these and the causes can be searched for
    causes: tuple[str, ...] = CAUSES


class Detail(Struct, frozen=True, kw_only=True):
    version: str
    timestamp: int
    row: Row
    record: Record
    story: str = ""  # the record in one sentence
    watched: bool = False  # it runs, and this exporter reads it
    snapshot: Snapshot | None = None
    problem: str | None = None  # why there can be no snapshot
    processes: tuple[Program, ...] = ()  # those of its record, or those that run now
    processes_are_current: bool = False
    history: list[Snapshot] = []  # oldest first
    kills_ms: list[int] = []  # when each burst of OOM kills was first seen, within the history
