"""The report, as `report --json` prints it, and the running totals from which it is made."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from sandbox_exporter.analysis.census import Census, Oom, Tally
from sandbox_exporter.analysis.cpu_sizing import CpuSizing, CpuUse
from sandbox_exporter.analysis.runs import Run
from sandbox_exporter.analysis.sizing import MemorySizing, MemoryUse
from sandbox_exporter.model import Record, Size, Usage
from sandbox_exporter.report.recordings import Statistics
from sandbox_exporter.units import MIB

# Our reasons, in the words of NeMo Gym's outcomes, so that one table counts both.
_ENDINGS = {None: "running", "Timeout": "timeout", "Terminated": "cancelled", "Failed": "sandbox_error", "Lost": "lost"}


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


class Counts(Struct):
    bad_lines: int = 0
    duplicates: int = 0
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
    runs: int
    endings: dict[str, int]
    resources: dict[str, dict[str, str]]  # for a Kubernetes container
    memory: MemorySizing
    cpu: CpuSizing
    oom: Census


class Report(Struct, frozen=True, kw_only=True):
    runs: int
    endings: dict[str, int]
    oom: Census
    workloads: tuple[Workload, ...]  # the largest first
    inputs: tuple[Input, ...]
    counts: Counts
    problems: tuple[Problem, ...]  # the first few of `counts.bad_lines`


class WorkloadKey(NamedTuple):
    """Two owners may use one name for different work."""

    workload: str
    owner: str = "default"


class Seen(NamedTuple):
    workload: WorkloadKey
    ending: str
    run: Run


def ending_of(record: Record, oom: Oom) -> str:
    if oom != "no":
        return "suspected_oom" if oom == "suspected" else "oom" if record.reason == "OOMKilled" else "oom_child"
    if record.reason == "Exited":
        return "exited" if record.exit_code is None else "failed" if record.exit_code else "completed"
    return "unknown" if record.reason is None and record.phase == "terminated" else _ENDINGS[record.reason]


class _Group:
    def __init__(self, binding_share: float) -> None:
        self.endings: Counter[str] = Counter()
        self.memory, self.cpu, self.tally = MemoryUse(), CpuUse(binding_share), Tally()

    def workload(self, key: WorkloadKey, kill_share: float) -> Workload:
        memory, cpu = self.memory.sizing(kill_share), self.cpu.sizing()
        return Workload(
            workload=key.workload,
            owner=key.owner,
            runs=self.endings.total(),
            endings=_commonest_first(self.endings),
            resources=_resources(memory, cpu),
            memory=memory,
            cpu=cpu,
            oom=self.tally.census(),
        )


class Totals:
    def __init__(self, binding_share: float) -> None:
        self._groups: defaultdict[WorkloadKey, _Group] = defaultdict(lambda: _Group(binding_share))
        self._tally = Tally()

    def add(self, task: str | None, sandboxes: Sequence[Seen]) -> None:
        """One rollout's sandboxes, or one run on its own."""
        ooms: dict[WorkloadKey, list[Oom]] = {}
        for workload, ending, run in sandboxes:
            group = self._groups[workload]
            group.endings[ending] += 1
            group.memory.add(run)
            group.cpu.add(run)
            ooms.setdefault(workload, []).append(run.oom)
        for workload, found in ooms.items():
            self._groups[workload].tally.add(task, found)
        if sandboxes:
            self._tally.add(task, [each.run.oom for each in sandboxes])

    def add_vanished(self, workload: WorkloadKey) -> None:
        """A rollout that may have been killed, or may never have run. It is not counted as a run."""
        if workload in self._groups:
            self._groups[workload].memory.add(Run("no", Size(), Usage(), vanished=True))

    def report(self, kill_share: float, inputs: list[Input], counts: Counts, problems: list[Problem]) -> Report:
        workloads = [group.workload(name, kill_share) for name, group in self._groups.items()]
        endings = sum((group.endings for group in self._groups.values()), Counter[str]())
        return Report(
            runs=endings.total(),
            endings=_commonest_first(endings),
            oom=workloads[0].oom if len(workloads) == 1 else self._tally.census(),
            workloads=tuple(sorted(workloads, key=lambda each: (-each.runs, each.workload, each.owner))),
            inputs=tuple(inputs),
            counts=counts,
            problems=tuple(problems),
        )


def _commonest_first(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def _resources(memory: MemorySizing, cpu: CpuSizing) -> dict[str, dict[str, str]]:
    """Only the numbers that the runs support."""
    block: dict[str, dict[str, str]] = {}
    for section, cores, size in (
        ("requests", cpu.request_cores, memory.request_bytes),
        ("limits", cpu.limit_cores, memory.limit_bytes),
    ):
        if cores:
            block.setdefault(section, {})["cpu"] = f"{cores * 1000:.0f}m" if cores % 1 else f"{cores:.0f}"
        if size:
            mib = size // MIB
            block.setdefault(section, {})["memory"] = f"{mib}Mi" if mib % 1024 else f"{mib // 1024}Gi"
    return block
