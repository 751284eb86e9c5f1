"""The tables and sentences for waste, `--fit`, `--compare` and `--by`, as plain text."""

from sandbox_exporter.analysis.compare import Change
from sandbox_exporter.report import wording
from sandbox_exporter.report.layout import MOST_TASKS, Grid, bounded, capped
from sandbox_exporter.report.result import Group, Grouping, Report, Workload
from sandbox_exporter.report.wording import counted, percent
from sandbox_exporter.units import MIB, format_duration, format_size

_MOST_GROUPS = 25
_VERDICTS = {"worse": "worse", "better": "better", "same": "no clear change", "too_few": "too few runs"}
_HOURLY = {"cpu": ("CPU, core-hours", 3600), "memory": ("Memory, GiB-hours", 3600 * 1024 * MIB)}


def of_workload(workload: Workload) -> list[Grid]:
    return [_changes(workload), _task_changes(workload), _fit(workload), _waste(workload)]


def comparison(report: Report) -> list[str]:
    if not (compared := report.comparison):
        return []
    runs = f"the baseline's {counted(compared.baseline_runs, 'run')}"
    verdicts = [change.verdict for workload in report.workloads for change in workload.changes or ()]
    if compared.worse or compared.better:
        lines = [f"Against {runs}, {counted(compared.worse, 'measure')} got worse and {compared.better:,} got better."]
    elif "same" in verdicts:
        lines = [f"Nothing differs from {runs} by more than noise."]
    else:
        lines = [f"There are too few runs to tell a change from noise, against {runs}."]
    if new := sum(workload.changes is None for workload in report.workloads):
        lines.append(f"Workloads that the baseline lacks: {new:,}.")
    if compared.only_in_baseline:
        lines.append(f"Workloads that only the baseline has: {len(compared.only_in_baseline):,}.")
    return lines


def groups(grouping: Grouping) -> Grid:
    def row(group: Group) -> list[str]:
        return [
            "(not set)" if group.name is None else group.name,
            f"{group.runs:,}",
            "unknown" if group.oom_pct is None else f"{group.ooms:,} ({percent(group.oom_pct)})",
            *[f"{group.elsewhere:,}"] * elsewhere,
            *(bounded(group.need_bytes.get(name), format_size) for name in ("p50", "p95", "max")),
            *("-" if total is None else format_duration(total) for total in (group.cpu_seconds, group.seconds)),
        ]

    elsewhere = any(group.elsewhere for group in grouping.groups)
    counts = ["Steps" if grouping.key == "step" else "Runs", "OOMs", *["Not own limit"] * elsewhere]
    return Grid(
        [f"By {grouping.key}", *counts, "Memory p50", "p95", "max", "CPU time", "Run time"],
        capped([row(group) for group in grouping.groups[:_MOST_GROUPS]], len(grouping.groups)),
    )


def no_groups(report: Report) -> list[str]:
    if report.by and not report.by.groups and report.by.key == "step":
        return ["These runs have no steps. A harness marks them with `client.step`."]
    return []


def _change_cells(change: Change) -> list[str]:
    is_ratio = change.change_pct is not None and change.measure != "oom_pct"
    return [
        wording.measured(change.measure, change.before),
        wording.measured(change.measure, change.after),
        f"{round(change.change_pct or 0):+,}%" if is_ratio else "",
        _VERDICTS[change.verdict],
    ]


def _changes(workload: Workload) -> Grid:
    whole = [change for change in workload.changes or () if change.task is None]
    rows = [[_capital(wording.MEASURES[each.measure]), *_change_cells(each)] for each in whole]
    return Grid(["Against the baseline", "Before", "Now", "Change", "Verdict"], rows)


def _task_changes(workload: Workload) -> Grid:
    changed = [change for change in workload.changes or () if change.task is not None]
    rows = [[f"{each.task}: {wording.MEASURES[each.measure]}", *_change_cells(each)] for each in changed[:MOST_TASKS]]
    return Grid(["Task that changed", "Before", "Now", "Change", "Verdict"], capped(rows, len(changed)))


def _fit(workload: Workload) -> Grid:
    rows = [
        [
            percent(each.risk_pct),
            f"{each.sandboxes:,}",
            "CPU" if each.limited_by == "cpu" else "memory",
            *("-" if size is None else format_size(size) for size in (each.memory_each_bytes, each.unused_each_bytes)),
        ]
        for each in (workload.fit.packings if workload.fit else ())
    ]
    return Grid(["Risk of a full node", "Sandboxes", "Limited by", "Memory each", "Unused each"], rows)


def _waste(workload: Workload) -> Grid:
    def cell(amount: float | None, pct: float | None, unit: float) -> str:
        return "-" if amount is None or pct is None else f"{_hours(amount / unit)} ({round(pct)}%)"

    rows = []
    for name, waste in workload.waste.items():
        label, unit = _HOURLY[name]
        unused, freed = cell(waste.unused, waste.unused_pct, unit), cell(waste.freed, waste.freed_pct, unit)
        rows.append([label, _hours(waste.reserved / unit), unused, freed])
    return Grid(["Requests", "Reserved", "Never used", "Freed if as suggested"], rows)


def _hours(hours: float) -> str:
    return f"{hours:,.0f}" if abs(hours) >= 100 else f"{round(hours, 4):.3g}"


def _capital(text: str) -> str:
    return text[0].upper() + text[1:]
