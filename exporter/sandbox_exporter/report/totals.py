"""The running totals of each workload, and the answers that are made from them."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from sandbox_exporter.analysis.census import Census, Struck, take_census
from sandbox_exporter.analysis.clustering import TaskCount, bad_tasks
from sandbox_exporter.analysis.compare import Change, Runs, compare
from sandbox_exporter.analysis.cpu_sizing import CpuSizing, CpuUse
from sandbox_exporter.analysis.endings import Oom, oom_cause
from sandbox_exporter.analysis.excerpt import Excerpt
from sandbox_exporter.analysis.fit import Node, fit_on
from sandbox_exporter.analysis.runs import FIRST_IN_WORKLOAD, FIRST_OF_ROLLOUT, FURTHER, NO_TASK, RunTable
from sandbox_exporter.analysis.sizing import MemorySizing, size_memory
from sandbox_exporter.analysis.waste import Reservations
from sandbox_exporter.errors import UserError
from sandbox_exporter.report.actions import actions
from sandbox_exporter.report.groups import Groups
from sandbox_exporter.report.result import Comparison, Counts, Report, Workload, title
from sandbox_exporter.units import MIB

# The workload, its owner, because two may use one name for different work, and the name of a helper container.
Key = tuple[str, str, str | None]
Pod = tuple[str | None, str | None]


class Seen(NamedTuple):
    record: Excerpt
    oom: Oom
    ending: str


class _Sums:
    """Of one workload, or of one of its helper containers."""

    def __init__(self, binding_share: float) -> None:
        self.runs, self.cpu, self.reservations = RunTable(), CpuUse(binding_share), Reservations()
        self.endings: defaultdict[str, int] = defaultdict(int)
        self.outcomes: defaultdict[str, int] = defaultdict(int)
        self.struck: list[Struck] = []
        self.struck_pods: dict[Pod, Struck] = {}
        self.container: str | None = None  # empty where they differ
        self.vanished = 0


class Totals:
    def __init__(self, binding_share: float, by: str | None = None) -> None:
        self._sums: defaultdict[Key, _Sums] = defaultdict(lambda: _Sums(binding_share))
        self._task_numbers: dict[str | None, int] = {None: NO_TASK}
        self._rollouts = 0
        self._groups = Groups(by) if by else None

    def add(self, record: Excerpt, oom: Oom, ending: str, place: int = FIRST_OF_ROLLOUT) -> None:
        source, size = record.source, record.size
        sums = self._sums[record.workload, record.owner, (source.container or "") if source.helper else None]
        if place == FIRST_OF_ROLLOUT:
            self._rollouts += 1
        sums.runs.add(record, oom, self._task_numbers.setdefault(record.task, len(self._task_numbers)), place)
        sums.cpu.add(record)
        sums.endings[ending] += 1
        if record.outcome:
            sums.outcomes[record.outcome] += 1
        if size.cpu_request or size.memory_request_bytes:
            sums.reservations.add(record)
        if source.pod and source.container and source.container != sums.container:
            sums.container = source.container if sums.container is None else ""
        if oom != "no":
            victims = tuple(kill.process for kill in record.kills if kill.process)
            sums.struck.append(Struck(self._rollouts, record.task, oom, oom_cause(record), victims))
            if source.pod:
                sums.struck_pods[source.namespace, source.pod] = sums.struck[-1]
        if self._groups and not source.helper:
            self._groups.add(record, oom)

    def add_rollout(self, sandboxes: Iterable[Seen]) -> None:
        workloads: set[tuple[str, str]] = set()
        for record, oom, ending in sandboxes:
            key = record.workload, record.owner
            place = FURTHER if key in workloads else FIRST_IN_WORKLOAD if workloads else FIRST_OF_ROLLOUT
            self.add(record, oom, ending, place)
            workloads.add(key)

    def add_vanished(self, workload: str, owner: str, count: int) -> None:
        """Rollouts that may have been killed, or may never have run. They are not counted as runs."""
        if sums := self._sums.get((workload, owner, None)):
            sums.vanished += count

    def report(self, kill_share: float, node: Node | None, baseline: "Totals | None") -> Report:
        changes, names = self._changes(baseline) if baseline else {}, list(self._task_numbers)
        workloads = [
            replace(self._workload(key, names, kill_share, node), changes=changes.get(key)) for key in self._in_order()
        ]
        mains = self._mains()
        return Report(
            runs=self._count(),
            endings=_commonest_first(each.endings for each in mains),
            outcomes=_commonest_first(each.outcomes for each in mains),
            oom=workloads[0].oom if len(workloads) == 1 else self._whole_census(names),
            workloads=tuple(replace(each, actions=tuple(actions(each))) for each in workloads),
            by=self._groups.grouping() if self._groups else None,
            comparison=self._comparison(baseline, changes) if baseline else None,
            counts=Counts(),
        )

    @cached_property
    def _helpers(self) -> dict[tuple[str, str], list[RunTable]]:
        found = defaultdict(list)
        for (workload, owner, helper), sums in self._sums.items():
            if helper is not None:
                found[workload, owner].append(sums.runs)
        return found

    def _mains(self) -> list[_Sums]:
        return [sums for (*_, helper), sums in self._sums.items() if helper is None]

    def _count(self) -> int:
        return sum(len(each.runs) for each in self._mains())

    def _in_order(self) -> list[Key]:
        def place(key: Key) -> tuple[object, ...]:
            main = self._sums.get((key[0], key[1], None), self._sums[key])
            return -len(main.runs), key[0], key[1], key[2] is not None, key[2]

        return sorted(self._sums, key=place)

    def _workload(self, key: Key, names: Sequence[str | None], kill_share: float, node: Node | None) -> Workload:
        (workload, owner, helper), sums = key, self._sums[key]
        rollouts = _named(Counter(sums.runs.tasks_at(FIRST_OF_ROLLOUT, FIRST_IN_WORKLOAD)), names)
        census = take_census(sums.struck, rollouts, runs=len(sums.runs), unknown=sums.runs.count_unknown_kills())
        memory, apart = self._memory(sums, census, sum(rollouts.values()), kill_share)
        cpu, reserved, fit = sums.cpu.sizing(), sums.reservations, None
        waste = {"cpu": reserved.cpu.waste(cpu.request_cores), "memory": reserved.memory.waste(memory.request_bytes)}
        if node and helper is None:
            fit = fit_on(node, sums.runs, memory, self._helpers.get((workload, owner), ()))
        return Workload(
            workload=workload,
            owner=owner,
            container=helper or sums.container or None,
            helper=helper is not None,
            runs=len(sums.runs),
            endings=_commonest_first([sums.endings]),
            outcomes=_commonest_first([sums.outcomes]),
            resources=_resources(memory, cpu),
            memory=memory,
            tasks_apart=tuple(apart),
            cpu=cpu,
            oom=census,
            waste={name: each for name, each in waste.items() if each},
            fit=fit,
        )

    def _memory(
        self, sums: _Sums, census: Census, rollouts: int, kill_share: float
    ) -> tuple[MemorySizing, list[TaskCount]]:
        """Where a few tasks keep all from getting the limit that was asked for, the others are sized without them."""
        whole = size_memory(sums.runs, kill_share, sums.vanished)
        stated = whole.kill_pct_at_most or 100
        if census.verdict == "clustered" and stated > round(100 * kill_share, 6):
            bad = bad_tasks(census.tasks, rollouts)
            others = sums.runs.without({self._task_numbers[each.task] for each in bad})
            rest = size_memory(others, kill_share, sums.vanished)
            if bad and (rest.kill_pct_at_most or 100) < stated:
                note = (
                    f"This leaves out the tasks that keep running out of memory: {len(bad):,} of {census.tasks_seen:,}."
                )
                return replace(rest, advice=(rest.advice[0], note, *rest.advice[1:])), bad
        return whole, []

    def _whole_census(self, names: Sequence[str | None]) -> Census:
        """A pod is one sandbox, so an OOM in a helper container counts only where its pod has no other."""
        mains, rollouts = self._mains(), Counter[int]()
        pods = {pod: struck for sums in self._sums.values() for pod, struck in sums.struck_pods.items()}
        for sums in mains:
            rollouts.update(sums.runs.tasks_at(FIRST_OF_ROLLOUT))
            for pod in sums.struck_pods:
                pods.pop(pod, None)
        return take_census(
            [each for sums in mains for each in sums.struck],
            _named(rollouts, names),
            runs=self._count(),
            unknown=sum(sums.runs.count_unknown_kills() for sums in mains),
            in_helpers=list(pods.values()),
        )

    def _comparison(self, baseline: "Totals", changes: Mapping[Key, Sequence[Change]]) -> Comparison:
        verdicts = Counter(change.verdict for found in changes.values() for change in found)
        return Comparison(
            baseline_runs=baseline._count(),
            worse=verdicts["worse"],
            better=verdicts["better"],
            only_in_baseline=tuple(title(*key) for key in baseline._in_order() if key not in self._sums),
        )

    def _changes(self, baseline: "Totals") -> dict[Key, tuple[Change, ...]]:
        if not (keys := [key for key in self._sums if key in baseline._sums]):
            if not self._sums or not baseline._sums:
                side = "the other inputs hold no runs that it lacks" if baseline._sums else "it holds no runs"
                raise UserError(f"there is nothing to compare with the baseline, because {side}; check the inputs")
            theirs, ours = (title(*totals._in_order()[0]) for totals in (baseline, self))
            raise UserError(
                f"the baseline has none of these workloads: it has {theirs}, and they have {ours}; "
                "compare runs that have the same workload and owner"
            )
        earlier, later = list(baseline._task_numbers), list(self._task_numbers)
        pairs = [(Runs(baseline._sums[key].runs, earlier), Runs(self._sums[key].runs, later)) for key in keys]
        return dict(zip(keys, map(tuple, compare(pairs)), strict=True))


def _named(counts: Mapping[int, int], names: Sequence[str | None]) -> dict[str, int]:
    return {name: count for number, count in counts.items() if (name := names[number]) is not None}


def _commonest_first(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total = Counter[str]()
    for each in counts:
        total.update(each)
    return dict(sorted(total.items(), key=lambda item: (-item[1], item[0])))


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
