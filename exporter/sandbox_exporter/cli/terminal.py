"""How every command looks. Text from sandboxes goes through `plain`, so it is never markup or an escape sequence."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from sandbox_exporter.analysis.story import story
from sandbox_exporter.model import Finding, Reason, Record, Sample, Severity, outcome
from sandbox_exporter.model.record import Kill, Program, Step
from sandbox_exporter.text import printable
from sandbox_exporter.units import format_cores, format_duration, format_size

UNKNOWN = "-"
SEVERITY_STYLES: dict[Severity, str] = {"critical": "bold red", "warning": "yellow", "info": "cyan"}
_BATCH_ROWS = 250
_MOST_LISTED = 8  # of a sandbox's steps and kills
_REASON_STYLES = {"OOMKilled": "bold red", "Failed": "red", "Timeout": "yellow", "Lost": "yellow"}


class _Console(Console):
    def print(self, *objects: Any, **options: Any) -> None:
        """Tables pad their lines, which only a terminal hides."""
        if self.is_terminal:
            super().print(*objects, **options)
            return
        with self.capture() as capture:
            super().print(*objects, **options)
        self.file.write(re.sub(r"(?<! ) +\n", "\n", capture.get()))
        self.file.flush()


def console(*, stderr: bool = False) -> Console:
    output = _Console(stderr=stderr, highlight=False, markup=False, emoji=False)
    if not output.is_terminal:
        output.width = 400  # a pipe gets whole lines
    return output


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def table(*headings: str, right: Sequence[str] = ()) -> Table:
    """A borderless table. The columns named in `right` hold numbers."""
    result = Table(box=None, pad_edge=False, header_style="bold", padding=(0, 1))
    for heading in headings:
        result.add_column(heading, justify="right" if heading in right else "left", no_wrap=True)
    return result


def table_lines(
    headings: Sequence[str], rows: Iterable[Sequence[str | Text]], *, right: Sequence[str], colour: bool = False
) -> Iterator[str]:
    """A table of any length, with no cell cut short. A column widens where a later batch of rows needs it to."""
    widths, remaining = [0] * len(headings), chain([[Text(heading, "bold") for heading in headings]], rows)
    output = console()

    def padded(cell: str | Text, text: str, heading: str, width: int) -> str:
        gap = " " * (width - cell_len(text))
        if colour and isinstance(cell, Text):
            with output.capture() as styled:
                output.print(cell, end="", soft_wrap=True)
            text = styled.get()
        return gap + text if heading in right else text + gap

    while batch := list(islice(remaining, _BATCH_ROWS)):
        texts = [[printable(str(cell)) for cell in row] for row in batch]
        widths = [max(width, *map(cell_len, column)) for width, *column in zip(widths, *texts, strict=True)]
        for row, its_texts in zip(batch, texts, strict=True):
            yield "  ".join(map(padded, row, its_texts, headings, widths)).rstrip() + "\n"


def facts(rows: Iterable[tuple[RenderableType, RenderableType]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True, min_width=8)
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return grid


def size(value: float | None) -> str:
    return UNKNOWN if value is None else format_size(value)


def duration(seconds: float | None) -> str:
    return UNKNOWN if seconds is None else format_duration(seconds)


def ending(reason: Reason, exit_code: int | None) -> Text:
    return plain(outcome(reason, exit_code), _REASON_STYLES.get(reason, "red" if exit_code else ""))


def state_of(record: Record) -> Text:
    return ending(record.reason, record.exit_code) if record.reason else plain(record.phase, "green")


def finding_rows(found: Iterable[Finding]) -> list[tuple[RenderableType, RenderableType]]:
    return [
        (
            plain(finding.severity, SEVERITY_STYLES[finding.severity]),
            Group(
                *([plain(finding.title, "bold")] if finding.title else []),
                plain(f"{finding.id}: {finding.evidence}"),
                plain(finding.action, "dim"),
            ),
        )
        for finding in found
    ]


def _kill_line(kill: Kill) -> str:
    process, victim = kill.process, "a process that could not be named"
    if process:
        known = [
            process.pid and f"pid {process.pid}",
            process.memory_bytes and size(process.memory_bytes) + " or more" * (not process.certain),
        ]
        victim = _listed([process.name if process.certain else f"probably {process.name}", *known])
    notes = [
        kill.cause,
        kill.step and f"in step {kill.step}",
        kill.count > 1 and f"{kill.count} kills counted",
        kill.outlived and "the sandbox lived on",
    ]
    return f"{kill.at[:19].replace('T', ' ')} UTC  {_listed([victim, *notes])}"


def _step_line(step: Step) -> str:
    return f"{step.index}. {step.name}: {step.summary if step.ended_at else 'It is under way.'}".removesuffix(": ")


def _program_line(program: Program) -> str:
    name = program.name + (f" ({program.count} processes)" if program.count > 1 else "")
    return f"{name}: {size(program.memory_bytes)}, {duration(program.cpu_seconds)} of CPU"


def _listed(parts: Iterable[object]) -> str:
    return ", ".join(str(part) for part in parts if part)


def _latest(lines: Sequence[str]) -> list[str]:
    left_out = len(lines) - _MOST_LISTED
    return [f"({left_out} earlier ones are left out)", *lines[left_out:]] if left_out > 0 else [*lines]


def describe(record: Record, now: Sample | None = None) -> Table:
    """One sandbox: its story, its limits and use, its findings, and then its kills, steps and processes."""
    usage, given = record.usage, record.size
    state = state_of(record)
    if record.cause:
        state.append(f" ({record.cause})")
    if (seconds := record.lifetime) is not None:
        state.append(f" after {format_duration(seconds)}")
    if record.message:
        state.append_text(plain(f". {record.message}", "not bold default"))
    cpu = [
        f"limit {format_cores(given.cpu)}" if given.cpu else "no quota",
        given.visible_cpus and f"{given.visible_cpus:g} visible",
        usage.cpu_seconds is not None and f"used {format_duration(usage.cpu_seconds)}",
        usage.cpu_throttled_seconds and f"throttled {format_duration(usage.cpu_throttled_seconds)}",
    ]
    memory = [
        f"limit {size(given.memory_bytes)}" if given.memory_bytes else "no limit",
        now and not given.memory_bytes and f"the host has {size(now.memory_capacity)}",
        now and now.memory_usage is not None and f"using {size(now.memory_usage)}",
        now and now.memory_unreclaimable is not None and f"{size(now.memory_unreclaimable)} unreclaimable",
        usage.memory_peak_bytes is not None
        and f"{'sampled peak' if usage.memory_peak_sampled else 'peak'} {size(usage.memory_peak_bytes)}",
        usage.oom_kills and f"OOM kills {usage.oom_kills}",
    ]
    pids = [given.pids and f"limit {given.pids}", now and now.pids is not None and f"using {now.pids}"]
    source = [usage.source, record.source.runtime, record.source.image, not usage.exact and "last values seen"]
    names = [f"owner {record.owner}", f"workload {record.workload}", record.task and f"task {record.task}"]
    rows: list[tuple[RenderableType, RenderableType]] = [("Sandbox", plain(f"{record.id} ({_listed(names)})"))]
    if (told := story(record)) != f"It is {record.phase}.":
        rows.append(("Summary", plain(told, "bold")))
    rows.append(("State", state))
    lines: dict[str, Sequence[object]] = {
        "Outcome": [record.outcome],
        "CPU": cpu,
        "Memory": memory,
        "Pids": pids,
        "Source": source,
    }
    rows += [(label, plain(text)) for label, parts in lines.items() if (text := _listed(parts))]
    rows += finding_rows(record.findings) or [("Findings", "none")]
    lists = {
        "Kills": _latest([*map(_kill_line, record.kills)]),
        "Steps": _latest([*map(_step_line, record.steps)]),
        "Processes": [*map(_program_line, record.processes)],
    }
    return facts([*rows, *((label, Group(*map(plain, each))) for label, each in lists.items() if each)])
