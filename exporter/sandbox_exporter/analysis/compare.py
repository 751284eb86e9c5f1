"""What changed between a baseline and later runs, for each workload and each task.

Runs are compared only with runs of the same task, so another mix of tasks is no change. The chance of a false alarm is
shared out among all the tests, so a comparison of many tasks raises no more of them than one of a few.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sandbox_exporter.analysis.runs import END_MISSED, MEASURED, OOM, SAMPLED, UNMEASURED, RunTable
from sandbox_exporter.analysis.significance import Pair, mean, mean_test, noise_in, rank_test, share_test
from sandbox_exporter.units import MIB

Measure = Literal["memory_bytes", "cpu_seconds", "seconds", "oom_pct"]
Verdict = Literal["worse", "better", "same", "too_few"]
ByTask = dict[str | None, list[float]]

FEWEST_RUNS = 10  # on each side
LEAST_CHANGE = 1.1  # times. With enough runs, even a change that matters to nobody is beyond chance
_FEWEST_OF_A_TASK = 3
# The chance of any false `worse` among the workloads, and among the tasks. That of a false `better` is a quarter of it.
_WORKLOAD_ALARMS, _TASK_ALARMS = 0.012, 0.004
_SMALLEST: dict[Measure, float] = {"memory_bytes": MIB, "cpu_seconds": 0.05, "seconds": 0.1}  # less is noise
_KINDS = (MEASURED, OOM, SAMPLED, END_MISSED, UNMEASURED)  # not the runs that something else cut short


class Runs(NamedTuple):
    table: RunTable
    task_names: Sequence[str | None]  # by number


class Change(Struct, frozen=True, kw_only=True):
    measure: Measure
    task: str | None = None  # null for the whole workload
    verdict: Verdict
    before: float  # the geometric mean, or the share of runs
    after: float
    change_pct: float | None  # null from 0
    p_value: float  # one-sided, before the allowance for many tests
    runs_before: int
    runs_after: int


class _Tested(NamedTuple):
    change: Change  # with no verdict yet
    p_rise: float
    p_fall: float


def compare(workloads: Sequence[tuple[Runs, Runs]]) -> list[list[Change]]:
    """For each workload: every measure of the whole, and then those of its tasks that changed, the most first."""
    found: list[tuple[list[_Tested], list[_Tested]]] = []
    task_tests = 0
    for earlier, later in workloads:
        whole, tasks = [], []
        kills_are_known = any(table.count_unknown_kills() < len(table) for table, _ in (earlier, later))
        for (measure, before), (_, after) in zip(_measures(earlier), _measures(later), strict=True):
            if not (before and after) or (measure == "oom_pct" and not kills_are_known):
                continue
            shared = {task: Pair(before[task], after[task]) for task in after if task in before}
            groups = _comparable(before, after, list(shared.values()))
            whole.append(_tested(measure, None, groups, (share_test if measure == "oom_pct" else rank_test)(groups)))
            for task, p_values in _test_tasks(measure, shared):
                task_tests += 1
                if min(p_values) <= _TASK_ALARMS:
                    tasks.append(_tested(measure, task, [shared[task]], p_values))
        found.append((whole, tasks))

    whole_tests, changes = sum(len(whole) for whole, _ in found), []
    for whole, tasks in found:
        of_tasks = (_judged(each, _TASK_ALARMS / task_tests) for each in tasks)
        changed = sorted((each for each in of_tasks if each.verdict != "same"), key=_largest_first)
        changes.append([*(_judged(each, _WORKLOAD_ALARMS / whole_tests) for each in whole), *changed])
    return changes


def _measures(runs: Runs) -> Iterator[tuple[Measure, ByTask]]:
    """Amounts are given as logarithms, so that a change is a ratio."""
    table, names = runs
    tasks = [names[number] for number in table.tasks(*_KINDS)]
    amounts: dict[Measure, Sequence[float]] = {
        "memory_bytes": [need or -1 for need in table.needs(*_KINDS)],
        "cpu_seconds": table.column("cpu_seconds", *_KINDS),
        "seconds": table.column("seconds", *_KINDS),
    }
    for measure, values in amounts.items():
        by_task, smallest = defaultdict(list), _SMALLEST[measure]
        for task, value in zip(tasks, values, strict=True):
            if value >= 0:
                by_task[task].append(math.log(value if value > smallest else smallest))
        yield measure, by_task
    by_task = defaultdict(list)
    for task, kind in zip(tasks, (kind for kind in table.kinds() if kind in _KINDS), strict=True):
        by_task[task].append(kind == OOM)
    yield "oom_pct", by_task


def _comparable(before: ByTask, after: ByTask, shared: list[Pair]) -> list[Pair]:
    """The tasks that both have. Where those are few, one run of every task, because a task's runs are alike."""
    shares = (
        sum(len(pair[side]) for pair in shared) / sum(map(len, by_task.values()))
        for side, by_task in enumerate((before, after))
    )
    if max(shares) >= 0.5:
        return shared

    def one_of_each(by_task: ByTask) -> list[float]:
        return [value for task, values in by_task.items() for value in (values if task is None else values[:1])]

    return [Pair(one_of_each(before), one_of_each(after))]


def _test_tasks(measure: Measure, shared: dict[str | None, Pair]) -> Iterator[tuple[str, tuple[float, float]]]:
    tasks = {task: pair for task, pair in shared.items() if task and min(map(len, pair)) >= _FEWEST_OF_A_TASK}
    if measure == "oom_pct":
        return ((task, share_test([pair])) for task, pair in tasks.items())
    usual = noise_in(tasks.values())
    return ((task, mean_test(pair, usual)) for task, pair in tasks.items())


def _tested(measure: Measure, task: str | None, groups: list[Pair], p_values: tuple[float, float]) -> _Tested:
    # A group weighs the same on both sides, and most where both have many runs.
    weights = [len(before) * len(after) / (len(before) + len(after)) for before, after in groups]
    before, after = (
        sum(weight * mean(group[side]) for weight, group in zip(weights, groups, strict=True)) / sum(weights)
        for side in (0, 1)
    )
    before, after = (100 * before, 100 * after) if measure == "oom_pct" else (math.exp(before), math.exp(after))
    runs_before, runs_after = (sum(len(group[side]) for group in groups) for side in (0, 1))
    places = 0 if measure == "memory_bytes" else 4
    change = Change(
        measure=measure,
        task=task,
        verdict="same",
        before=round(before, places),
        after=round(after, places),
        change_pct=round(100 * (after / before - 1), 1) if before else None,
        p_value=float(f"{min(p_values):.2g}"),
        runs_before=runs_before,
        runs_after=runs_after,
    )
    return _Tested(change, *p_values)


def _judged(tested: _Tested, level: float) -> Change:
    change = tested.change
    if tested.p_rise <= level and change.after >= LEAST_CHANGE * change.before:
        return replace(change, verdict="worse")
    if tested.p_fall <= level / 4 and change.before >= LEAST_CHANGE * change.after:
        return replace(change, verdict="better")
    if change.task is None and min(change.runs_before, change.runs_after) < FEWEST_RUNS:
        return replace(change, verdict="too_few")
    return change


def _largest_first(change: Change) -> tuple[bool, float]:
    return change.verdict != "worse", -math.inf if change.change_pct is None else -abs(change.change_pct)
