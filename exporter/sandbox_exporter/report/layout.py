"""The report's tables and sentences as plain text, so that the terminal and the page say the same."""

import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sandbox_exporter.analysis.census import Census, Verdict
from sandbox_exporter.analysis.sizing import Candidate, MemorySizing, Percentile
from sandbox_exporter.model import Severity
from sandbox_exporter.report.recordings import Statistics
from sandbox_exporter.report.result import Report, Workload
from sandbox_exporter.units import format_duration, format_size

MOST_TASKS = 10
LOWER_BOUND = "≥ marks a lower bound: some runs were killed, throttled or only sampled, and may have needed more."
VERDICTS: dict[Verdict, tuple[str, Severity]] = {
    "clustered": ("Clustered on a few tasks", "warning"),
    "spread": ("Spread over the tasks", "critical"),
    "too_few": ("No verdict", "info"),
}
_ENDINGS = {
    "oom": "OOM-killed",
    "oom_child": "had a process OOM-killed",
    "suspected_oom": "suspected OOM",
    "timeout": "timed out",
    "sandbox_error": "sandbox error",
}


class Grid(NamedTuple):
    """The first column names the row, and the others hold numbers."""

    headings: list[str]
    rows: list[list[str]]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(value: float) -> str:
    return f"{value:.0f}%" if value >= 99.95 else f"{value:.3g}%" if value >= 1 else f"{round(value, 4):.2g}%"


def ending(name: str) -> str:
    return _ENDINGS.get(name, name)


def endings(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {ending(name)}" for name, count in counts.items())


def title(workload: Workload) -> str:
    return workload.workload + ("" if workload.owner == "default" else f" (owner {workload.owner})")


def missing_inputs(report: Report) -> list[str]:
    return [f"This report is incomplete: {each.error}" for each in report.inputs if each.error]


def ooms(census: Census) -> str:
    return f"{census.confirmed:,} confirmed, {census.suspected:,} suspected"


def test(census: Census) -> str | None:
    return f"p = {census.test.p_value:g}, by a {census.test.name}." if census.test else None


def tasks(census: Census, most: int = MOST_TASKS) -> Grid:
    rows = [
        [task.task, f"{task.confirmed:,}", f"{task.suspected:,}", f"{task.rollouts_with_oom:,} of {task.rollouts:,}"]
        for task in census.tasks[:most]
    ]
    if len(census.tasks) > most:
        rows.append([f"and {len(census.tasks) - most:,} more", "", "", ""])
    return Grid(["Task", "Confirmed", "Suspected", "Rollouts hit"], rows)


def usage(workload: Workload) -> Grid:
    def row(label: str, values: dict[str, Percentile], show: Callable[[float], str]) -> list[str]:
        cells = (values.get(name) for name in names)
        return [label, *("-" if not cell else "≥ " * cell.lower_bound + show(cell.value) for cell in cells)]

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
        rows.append([format_size(each.limit_bytes) + (f" ({note})" if note else ""), killed(each)])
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
