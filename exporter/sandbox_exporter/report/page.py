"""The report as one HTML page, with no script and nothing to fetch. Every name passes through `_text`."""

import contextlib
import html
from collections.abc import Iterable, Sequence
from importlib import resources

from sandbox_exporter.analysis.census import Census
from sandbox_exporter.analysis.endings import OOM_ENDINGS
from sandbox_exporter.report import extra_tables, layout, plots, wording
from sandbox_exporter.report.result import Report, Workload
from sandbox_exporter.text import printable

_MOST_TASKS = 15
_MOST_INPUTS = 20
_MOST_PHONE_COLUMNS = 3
_TITLE = "<title>Sandbox report:"
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def is_report(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        start = file.read(1024)
        return start.startswith(b"<!doctype html>") and _TITLE.encode() in start
    return False


def render(report: Report) -> str:
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    summary = f"{wording.counted(report.runs, 'run')} in {wording.counted(len(report.workloads), 'workload')}"
    sections = [
        _to_do(report),
        _census(report.oom),
        _groups(report),
        *(_workload(workload, alone=len(report.workloads) == 1) for workload in report.workloads),
        *_recordings(report),
        _inputs(report),
    ]
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"{_TITLE} {summary}</title><style>{style}</style></head><body><main>\n"
        f"<header><h1>Sandbox report</h1>{_lines([summary])}{_lines(layout.missing_inputs(report), 'lead')}"
        f"{_tiles(report.endings)}{_lines(_outcomes(report))}"
        "</header>\n"
        + "".join(f"<section>{section}</section>\n" for section in sections if section)
        + "</main></body></html>\n"
    )


def _text(text: str) -> str:
    return html.escape(printable(text))


def _marked(line: str) -> str:
    """Between backticks is a name or a command."""
    return "".join(f"<code>{part}</code>" if index % 2 else part for index, part in enumerate(_text(line).split("`")))


def _lines(lines: Iterable[str | None], style: str = "quiet") -> str:
    return "".join(f'<p class="{style}">{_marked(line)}</p>' for line in lines if line)


def _table(grid: layout.Grid, bars: Sequence[float] = ()) -> str:
    """`bars` gives the first rows a share each, drawn in a last column."""
    if not grid.rows:
        return ""
    head = "".join(f'<th scope="col">{_text(heading)}</th>' for heading in grid.headings) + "<td></td>" * bool(bars)
    rows = []
    for index, (name, *numbers) in enumerate(grid.rows):
        labelled = zip(grid.headings[1:], numbers, strict=True)
        cells = "".join(f'<td data-heading="{_text(heading)}">{_text(number)}</td>' for heading, number in labelled)
        if index < len(bars):
            cells += f'<td class="bar"><span><span style="width:{bars[index]:.1%}"></span></span></td>'
        rows.append(f'<tr><th scope="row">{_text(name)}</th>{cells}</tr>')
    style = "scroll wide" if len(grid.headings) > _MOST_PHONE_COLUMNS else "scroll"
    return f'<div class="{style}"><table><thead><tr>{head}</tr></thead><tbody>{"".join(rows)}</tbody></table></div>'


def _tiles(endings: dict[str, int]) -> str:
    tiles = (
        f'<li><strong class="{"critical" * (ending in OOM_ENDINGS)}">{count:,}</strong>'
        f"{_text(wording.ending(ending))}</li>"
        for ending, count in list(endings.items())[: layout.MOST_ENDINGS]
    )
    return f'<ul class="tiles">{"".join(tiles)}</ul>'


def _outcomes(of: Report | Workload) -> list[str]:
    outcomes = layout.outcomes(of)
    return [f"The harness says: {wording.unmarked(outcomes)}."] if outcomes else []


def _to_do(report: Report) -> str:
    parts = [
        f'<h3>{_text(title)}</h3><ul class="actions">{"".join(f"<li>{_marked(each)}</li>" for each in actions)}</ul>'
        for title, actions in layout.to_do(report)
    ]
    body = _lines(extra_tables.comparison(report), "lead") + "".join(parts)
    return body and f"<h2>What to do</h2>{body}"


def _groups(report: Report) -> str:
    if not report.by:
        return ""
    table = _table(extra_tables.groups(report.by))
    return f"<h2>By {_text(report.by.key)}</h2>{table}{_lines(extra_tables.no_groups(report))}"


def _badge(census: Census) -> str:
    words, severity = layout.VERDICTS[census.verdict]
    return f'<span class="badge {severity}">{words}</span>' if census.count else ""


def _census(census: Census) -> str:
    shares = [task.rollouts_with_oom / task.rollouts for task in census.tasks[:_MOST_TASKS]]
    heading = wording.counted(census.count, "OOM") if census.count else f"OOMs: {layout.no_ooms(census)}"
    return (
        f"<h2>{heading}{_badge(census)}</h2>"
        + _lines([layout.ooms(census)] * bool(census.count))
        + _lines([census.explanation], "lead")
        + _table(layout.tasks(census.tasks, _MOST_TASKS), shares)
        + _lines([layout.test(census)], "quiet small")
    )


def _workload(workload: Workload, *, alone: bool) -> str:
    memory, endings = workload.memory, wording.unmarked(layout.endings(workload.endings))
    block = "\n".join(map(_text, layout.resources(workload)))
    parts = [
        f"<h2>{_text(layout.title(workload))}{'' if alone else _badge(workload.oom)}</h2>",
        _lines([f"{wording.counted(workload.runs, 'run')}: {endings}", *_outcomes(workload)]),
        f'<div class="pair"><dl><dt>Memory</dt><dd>{_lines(memory.advice, "advice")}</dd>',
        f"<dt>CPU</dt><dd>{_lines(workload.cpu.advice, 'advice')}</dd></dl>",
        f"<pre>{block}</pre></div>" if block else "</div>",
        *map(
            _table, (layout.programs(workload.oom), layout.tasks_apart(workload), *extra_tables.of_workload(workload))
        ),
    ]
    if memory.curve:
        unknown = any(point.killed_pct_at_least < point.killed_pct_at_most for point in memory.curve)
        band = " Shaded: runs that died under a lower limit, and may have needed more." * unknown
        parts.append(
            f'<div class="pair"><figure>{plots.kill_curve(memory)}'
            f"<figcaption>Share of past runs that each memory limit would have killed.{band}</figcaption></figure>"
            f"{_table(layout.candidates(memory))}</div>"
        )
    parts.append(_table(layout.usage(workload)))
    if layout.has_lower_bound(workload):
        parts.append(_lines([layout.LOWER_BOUND], "quiet small"))
    return "".join(parts)


def _recordings(report: Report) -> list[str]:
    return [
        f"<h2>{_text(each.name)}</h2>{_lines([layout.extent(each.statistics)])}"
        + _table(layout.statistics(each.statistics))
        for each in report.inputs
        if each.statistics
    ]


def _inputs(report: Report) -> str:
    rows = [[each.name, "baseline " * each.baseline + each.kind, f"{each.entries:,}"] for each in report.inputs]
    rows = layout.capped(rows[:_MOST_INPUTS], len(rows))
    problems = [[f"{problem.file}:{problem.line}: {problem.message}"] for problem in report.problems]
    return (
        "<h2>Inputs</h2>"
        + _table(layout.Grid(["Source", "Holds", "Entries"], rows))
        + _lines(layout.notes(report), "quiet small")
        + _table(layout.Grid(["Bad lines"], problems))
    )
