"""The report's tables and sentences as plain text, so that the terminal and the page say the same."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sandbox_exporter.analysis.census import Census, Verdict
from sandbox_exporter.analysis.clustering import TaskCount
from sandbox_exporter.analysis.sizing import Candidate, MemorySizing, format_limit
from sandbox_exporter.analysis.statistics import Percentile
from sandbox_exporter.model import Severity
from sandbox_exporter.report import result
from sandbox_exporter.report.recordings import Statistics
from sandbox_exporter.report.result import Report, Workload
from sandbox_exporter.report.wording import counted, ending, percent
from sandbox_exporter.units import format_duration, format_size

MOST_TASKS = 10
MOST_ENDINGS = 12
_MOST_WITH_ACTIONS = 10
LOWER_BOUND = "≥ marks a lower bound: some runs were killed, throttled or only sampled, and may have needed more."
VERDICTS: dict[Verdict, tuple[str, Severity]] = {
    "clustered": ("Clustered on a few tasks", "warning"),
    "spread": ("Spread over the tasks", "critical"),
    "elsewhere": ("Not the sandbox's own limit", "warning"),
    "too_few": ("No verdict", "info"),
}


class Grid(NamedTuple):
    """The first column names the row, and the others hold numbers."""

    headings: list[str]
    rows: list[list[str]]


def capped(rows: list[list[str]], total: int) -> list[list[str]]:
    """The first rows of a table, and a last one for those that are left out."""
    more = total - len(rows)
    return [*rows, [f"and {more:,} more", *[""] * (len(rows[0]) - 1)]] if more else rows


def endings(counts: dict[str, int]) -> str:
    """A harness may have any number of words for them."""
    parts = [f"{count:,} {ending(name)}" for name, count in counts.items()]
    others = sum(list(counts.values())[MOST_ENDINGS:])
    return ", ".join(parts[:MOST_ENDINGS] + [f"{others:,} others"] * bool(others))


def outcomes(of: Report | Workload) -> str | None:
    """The harness's words, unless the endings already show them all."""
    return None if of.outcomes.items() <= of.endings.items() else endings(of.outcomes)


def title(workload: Workload) -> str:
    return result.title(workload.workload, workload.owner, workload.container)


def to_do(report: Report) -> list[tuple[str, Sequence[str]]]:
    """Workloads and their actions, those in trouble first."""

    def urgency(workload: Workload) -> tuple[bool, int]:
        return any(change.verdict == "worse" for change in workload.changes or ()), workload.oom.count

    ordered = sorted((each for each in report.workloads if each.actions), key=urgency, reverse=True)
    shown: list[tuple[str, Sequence[str]]] = [(title(each), each.actions) for each in ordered[:_MOST_WITH_ACTIONS]]
    if more := len(ordered) - len(shown):
        shown.append((f"{counted(more, 'more workload')}", ["See the advice below, or give `--workload`."]))
    return shown


def missing_inputs(report: Report) -> list[str]:
    return [f"This report is incomplete: {each.error}" for each in report.inputs if each.error]


def no_ooms(census: Census) -> str:
    """For a census with a count of 0."""
    return "none" if not census.unknown else "unknown" if census.share_pct is None else "0 seen"


def ooms(census: Census) -> str:
    share = "" if census.share_pct is None else f", in {percent(census.share_pct)} of the runs"
    return f"{census.confirmed:,} confirmed, {census.suspected:,} suspected{share}"


def test(census: Census) -> str | None:
    return f"p = {census.test.p_value:g}, by a {census.test.name}." if census.test else None


def tasks(counts: Sequence[TaskCount], most: int = MOST_TASKS, heading: str = "Task") -> Grid:
    rows = [
        [task.task, f"{task.confirmed:,}", f"{task.suspected:,}", f"{task.rollouts_with_oom:,} of {task.rollouts:,}"]
        for task in counts[:most]
    ]
    return Grid([heading, "Confirmed", "Suspected", "Rollouts hit"], capped(rows, len(counts)))


def tasks_apart(workload: Workload) -> Grid:
    return tasks(workload.tasks_apart, heading="Task not sized")


def programs(census: Census) -> Grid:
    rows = [
        [each.name, f"{each.kills:,}", f"{each.inferred:,}", format_size(size) if (size := each.memory_bytes) else "-"]
        for each in census.programs[:MOST_TASKS]
    ]
    return Grid(["Program killed", "Times", "Inferred", "Largest"], capped(rows, len(census.programs)))


def bounded(value: Percentile | None, show: Callable[[float], str]) -> str:
    return "≥ " * value.lower_bound + show(value.value) if value else "-"


def usage(workload: Workload) -> Grid:
    def row(label: str, values: dict[str, Percentile], show: Callable[[float], str]) -> list[str]:
        return [label, *(bounded(values.get(name), show) for name in names)]

    names = ["p50", "p90", "p95", "p99", "max"]
    rows = [
        row("Memory need", workload.memory.need_bytes, format_size),
        row("Mean CPUs", workload.cpu.mean_cores, "{:.2f}".format),
        row("Peak CPUs", workload.cpu.peak_cores, "{:.2f}".format),
    ]
    return Grid(["Per run", *names], [each for each in rows if set(each[1:]) != {"-"}])


def role(limit: int, memory: MemorySizing) -> str:
    roles = {"suggested": memory.limit_bytes, "current": memory.current_limit_bytes, "to try": memory.trial_limit_bytes}
    return ", ".join(name for name, value in roles.items() if value == limit)


def killed(candidate: Candidate) -> str:
    low, high = percent(candidate.killed_pct_at_least), percent(candidate.killed_pct_at_most)
    return low if low == high else f"{low} to {high}"


def candidates(memory: MemorySizing) -> Grid:
    rows = []
    for each in memory.candidates:
        note = role(each.limit_bytes, memory)
        rows.append([format_limit(each.limit_bytes) + (f" ({note})" if note else ""), killed(each)])
    return Grid(["Memory limit", "Would have killed"], rows)


def resources(workload: Workload) -> list[str]:
    """Lines of YAML."""
    lines = ["resources:"]
    for section in ("requests", "limits"):
        values = workload.resources.get(section, {})
        lines.append(f"  {section}:")
        lines += [
            f'    {name}: "{values[name]}"' if name in values else f"    # {name}: not known; keep yours"
            for name in ("cpu", "memory")
        ]
    return lines if workload.resources else []


def statistics(of: Statistics) -> Grid:
    names = ["mean", "min", "max", "stdev", "p50", "p90", "p95", "p99"]
    summaries = (
        ("CPU, %", of.cpu_used_pct, 1),
        ("CPU, cores", of.cpu_used_cores, 2),
        ("Memory, MiB", of.mem_used_mib, 1),
        ("Memory, %", of.mem_used_pct, 1),
        ("Unreclaimable, MiB", of.mem_unreclaimable_mib, 1),
    )
    rows = [
        [label, *("-" if (value := getattr(summary, name)) is None else f"{value:,.{places}f}" for name in names)]
        for label, summary, places in summaries
        if summary
    ]
    return Grid(["", *names], rows)


def extent(of: Statistics) -> str:
    gaps = f", with {counted(of.gaps, 'gap')} of {format_duration(of.gap_seconds)} in all" if of.gaps else ""
    return f"{counted(of.samples, 'sample')} over {format_duration(of.seconds)}{gaps}"


def notes(report: Report) -> list[str]:
    """What was joined, and what was left out."""
    counts = report.counts
    lines = [
        f"{text}: {count:,}."
        for count, text in (
            (counts.joined, "Sandboxes of rollouts that have a record"),
            (counts.suspicions_confirmed, "Suspected OOMs that a record confirmed"),
            (counts.suspicions_cleared, "Suspected OOMs that a record ruled out"),
            (counts.ambiguous_ids, "Sandboxes not joined, because several records have their id"),
            (counts.rollouts_without_sandbox, "Rollouts left out, because they name no sandbox"),
            (counts.rollouts_without_result, "Rollouts with no word of their sandbox, which may have been killed"),
            (counts.still_running, "Sandboxes left out, because they are still running"),
            (counts.duplicates, "Records seen again, and counted once"),
            (counts.in_baseline, "Runs left out, because the baseline has them"),
            (counts.bad_lines, "Bad lines skipped"),
        )
        if count
    ]
    if report.oom.suspected:
        lines.append("A suspected OOM is a signal or an unreachable sandbox. Add the exporter's --url to settle them.")
    return lines


def look_alikes(report: Report) -> Iterator[str]:
    """Names are ids, so they are never merged. One that was mistyped would split its runs unnoticed."""
    workloads, tasks = [each.workload for each in report.workloads], [each.task for each in report.oom.tasks]
    for kind, names in (("workloads", workloads), ("tasks", tasks)):
        first: dict[str, str] = {}
        for name in names:
            folded = unicodedata.normalize("NFKC", name).casefold().replace(" ", "").replace(".", "")
            if (other := first.setdefault(folded, name)) != name:
                yield f"warning: the {kind} {other!a} and {name!a} look alike, but are counted apart"
                break


def has_lower_bound(workload: Workload) -> bool:
    measures = (workload.memory.need_bytes, workload.cpu.mean_cores, workload.cpu.peak_cores)
    return any(each.lower_bound for measure in measures for each in measure.values())
