"""The report, and `record`'s statistics, for a terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.table import Table

from sandbox_exporter.analysis.census import Census
from sandbox_exporter.cli.terminal import SEVERITY_STYLES, facts, plain, table
from sandbox_exporter.report import extra_tables, layout
from sandbox_exporter.report.recordings import Statistics
from sandbox_exporter.report.result import Report, Workload

Rows = Iterator[tuple[RenderableType, RenderableType]]


def report(result: Report) -> Group:
    if not result.workloads:
        where = result.inputs[0].name if len(result.inputs) == 1 else "these inputs"
        hint = "Records come from `serve` and `run`; give their --state-dir, their --url or a FILE."
        return Group(plain(f"No runs in {where}. {hint}"), *map(plain, layout.notes(result)))
    rows = [*_runs(result), *_census(result.oom)]
    if lines := extra_tables.comparison(result):
        rows.append(("Changes", plain(" ".join(lines))))
    missing = [plain(line, "bold red") for line in layout.missing_inputs(result)]
    blocks: list[RenderableType] = [*missing, *_to_do(result), facts(rows), *_grid(layout.tasks(result.oom.tasks))]
    if result.by:
        blocks += [*_grid(extra_tables.groups(result.by)), *map(plain, extra_tables.no_groups(result))]
    for workload in result.workloads:
        blocks += _workload(workload, alone=len(result.workloads) == 1)
    for source in result.inputs:
        if source.statistics:
            blocks.append(Group(plain(source.name, "bold underline"), statistics(source.statistics)))
    notes = layout.notes(result)
    if any(layout.has_lower_bound(workload) for workload in result.workloads):
        notes.insert(0, layout.LOWER_BOUND)
    if notes:
        blocks.append(Group(*(plain(note, "dim") for note in notes)))
    return Group(blocks[0], *(Group("", block) for block in blocks[1:]))


def statistics(of: Statistics) -> Group:
    return Group(plain(layout.extent(of)), *_grid(layout.statistics(of)))


def _grid(grid: layout.Grid) -> Iterator[Table]:
    if grid.rows:
        drawn = table(*grid.headings, right=grid.headings[1:])
        drawn.columns[0].no_wrap, drawn.columns[0].overflow = False, "fold"  # a long name must not push numbers out
        for row in grid.rows:
            drawn.add_row(*map(plain, row))
        yield drawn


def _to_do(result: Report) -> Iterator[Group]:
    lines: list[RenderableType] = []
    for title, actions in layout.to_do(result):
        points = Table.grid(padding=(0, 1))
        points.add_column(no_wrap=True, min_width=1)
        points.add_column(overflow="fold")
        for action in actions:
            points.add_row("-", plain(action))
        lines += [plain(title, "bold"), points]
    if lines:
        yield Group(plain("What to do", "bold underline"), *lines)


def _runs(of: Report | Workload) -> Rows:
    yield "Runs", plain(f"{of.runs:,}: {layout.endings(of.endings)}")
    if outcomes := layout.outcomes(of):
        yield "Outcomes", plain(outcomes)


def _census(census: Census) -> Rows:
    if not census.count:
        yield "OOMs", layout.no_ooms(census) + f". {census.explanation}" * bool(census.unknown)
        return
    yield "OOMs", f"{census.count:,}: {layout.ooms(census)}"
    verdict = plain(census.verdict, SEVERITY_STYLES[layout.VERDICTS[census.verdict][1]])
    yield "Verdict", verdict + plain(f". {census.explanation}", "not bold default")
    if test := layout.test(census):
        yield "", plain(test, "dim")


def _workload(workload: Workload, *, alone: bool) -> Iterator[RenderableType]:
    rows: list[tuple[RenderableType, RenderableType]] = []
    if not alone:
        rows += _runs(workload)
        if workload.oom.count:
            rows.append(("OOMs", f"{layout.ooms(workload.oom)}; {workload.oom.verdict}"))
    rows += [("Memory", plain(" ".join(workload.memory.advice))), ("CPU", plain(" ".join(workload.cpu.advice)))]
    yield Group(plain(f"Workload {layout.title(workload)}", "bold underline"), facts(rows))
    for grid in (
        layout.programs(workload.oom),
        layout.tasks_apart(workload),
        *extra_tables.of_workload(workload),
        layout.usage(workload),
        layout.candidates(workload.memory),
    ):
        yield from _grid(grid)
    if block := layout.resources(workload):
        yield Group(*(plain(line, "green") for line in block))
