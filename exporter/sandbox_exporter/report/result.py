"""The report, as `report --json` prints it."""

from msgspec import Struct

from sandbox_exporter.analysis.census import Census
from sandbox_exporter.analysis.clustering import TaskCount
from sandbox_exporter.analysis.compare import Change
from sandbox_exporter.analysis.cpu_sizing import CpuSizing
from sandbox_exporter.analysis.fit import Fit
from sandbox_exporter.analysis.sizing import MemorySizing
from sandbox_exporter.analysis.statistics import Percentile
from sandbox_exporter.analysis.waste import Waste
from sandbox_exporter.report.recordings import Statistics


class Problem(Struct, frozen=True):
    file: str
    line: int
    message: str


class Input(Struct, omit_defaults=True):
    name: str
    kind: str  # records, rollouts, snapshots or empty
    entries: int
    statistics: Statistics | None = None  # of snapshots
    error: str | None = None  # why some or all of it is missing
    baseline: bool = False


class Counts(Struct):
    bad_lines: int = 0
    duplicates: int = 0
    in_baseline: int = 0
    still_running: int = 0
    rollouts_without_sandbox: int = 0
    rollouts_without_result: int = 0  # planned, but in no file, or failed with no word of their sandbox
    joined: int = 0  # rollouts' sandboxes that have a record
    suspicions_confirmed: int = 0
    suspicions_cleared: int = 0
    ambiguous_ids: int = 0


class Workload(Struct, frozen=True, kw_only=True):
    workload: str
    owner: str
    container: str | None  # in a pod, where all its runs have the same one
    helper: bool  # it is one of the other containers of this workload's pods
    actions: tuple[str, ...] = ()  # what to do, the most pressing first
    runs: int
    endings: dict[str, int]
    outcomes: dict[str, int]  # the harness's own words
    resources: dict[str, dict[str, str]]  # for a Kubernetes container
    memory: MemorySizing
    tasks_apart: tuple[TaskCount, ...]  # they keep running out of memory, so `memory` sizes the others
    cpu: CpuSizing
    oom: Census
    waste: dict[str, Waste]  # of `cpu` and `memory`, where they were requested
    fit: Fit | None
    changes: tuple[Change, ...] | None = None  # since the baseline, if that has this workload


class Group(Struct, frozen=True, kw_only=True):
    name: str | None  # null for the runs that have none
    runs: int
    ooms: int
    oom_pct: float | None
    elsewhere: int  # of the OOMs, those that their own limit did not cause
    unknown: int  # the other runs whose kills cannot be known
    need_bytes: dict[str, Percentile]
    cpu_seconds: float | None  # of them all
    seconds: float | None


class Grouping(Struct, frozen=True):
    key: str
    groups: tuple[Group, ...]  # the most OOMs first, and then the most runs


class Comparison(Struct, frozen=True, kw_only=True):
    baseline_runs: int
    worse: int  # measures of workloads and of tasks
    better: int
    only_in_baseline: tuple[str, ...]  # workloads


class Report(Struct, frozen=True, kw_only=True):
    runs: int  # a pod is one, whatever its helper containers
    endings: dict[str, int]
    outcomes: dict[str, int]
    oom: Census
    workloads: tuple[Workload, ...]  # the largest first, each followed by its helpers
    by: Grouping | None = None
    comparison: Comparison | None = None
    inputs: tuple[Input, ...] = ()
    counts: Counts
    problems: tuple[Problem, ...] = ()  # the first few of `counts.bad_lines`


def title(workload: str, owner: str, container: str | None = None) -> str:
    details = [f"owner {owner}"] * (owner != "default") + [f"container {container}"] * bool(container)
    return f"{workload} ({', '.join(details)})" if details else workload
