"""The rows of `top`: which, in what order, and as what text."""

import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from rich.cells import cell_len
from rich.text import Text

from sandbox_exporter.cli import terminal
from sandbox_exporter.cli.terminal import UNKNOWN, plain
from sandbox_exporter.model import Severity
from sandbox_exporter.model.overview import Row
from sandbox_exporter.text import printable

# None keeps the server's order.
SORTS: dict[str, Callable[[Row], Any] | None] = {
    "worst": None,
    "cpu": lambda row: row.cpu_cores,
    "throttled": lambda row: row.throttled_pct,
    "memory": lambda row: row.memory_bytes,
    "oom": lambda row: row.oom_kills,
    "age": lambda row: row.started_ms,
    "name": lambda row: row.id,
}
_UPWARDS = ("age", "name")
_MARKS: dict[Severity, str] = {"critical": "!!", "warning": " !", "info": " i"}
_WIDE = 110  # columns, from which there is room for workloads and ages
_WITH_CAUSE = 28  # the width of the last column, from which there is room for the cause of an end


class Choice(NamedTuple):
    sort: str
    reverse: bool
    filter: str

    def matching(self, rows: Iterable[Row]) -> list[Row]:
        words = self.filter.lower().split()

        def matches(row: Row) -> bool:
            names = (row.id, row.pod, row.task, row.owner, row.workload, row.reason, row.cause, row.process)
            text = " ".join(filter(None, (*names, row.severity, *row.findings, *row.titles)))
            return all(word in text.lower() for word in words)

        return [*filter(matches, rows)] if words else [*rows]

    def of_live(self, rows: Iterable[Row]) -> list[Row]:
        """An unknown value is last either way."""
        rows, key = self.matching(rows), SORTS[self.sort]
        if key is None:
            return rows[::-1] if self.reverse else rows
        known = sorted(
            (row for row in rows if key(row) is not None), key=key, reverse=(self.sort in _UPWARDS) == self.reverse
        )
        return known + [row for row in rows if key(row) is None]


def short_size(size: float | None) -> str:
    return terminal.size(size).replace(" ", "").replace("iB", "i")


def short_age(since_ms: int | None, now_ms: int) -> str:
    if since_ms is None:
        return UNKNOWN
    number, unit = terminal.duration(max((now_ms - since_ms) / 1000, 1)).split()
    return f"{float(number):.0f}{unit[0]}"


def share(pct: float | None) -> str:
    return UNKNOWN if pct is None else "<1%" if 0 < pct < 1 else f"{pct:.0f}%"


def mark(severity: Severity | None) -> Text:
    return plain(_MARKS[severity], terminal.SEVERITY_STYLES[severity]) if severity else Text()


def _cores(row: Row) -> tuple[str, str]:
    used, limit = row.cpu_cores, row.cpu_limit_cores
    return (
        UNKNOWN if used is None else f"{used:.{2 if used < 10 else 0}f}",
        UNKNOWN if limit is None else f"{limit:.3g}",
    )


def _memory(row: Row) -> tuple[str, str]:
    return short_size(row.memory_bytes), short_size(row.memory_limit_bytes)


def _kills(row: Row) -> str:
    return UNKNOWN if row.oom_kills is None else str(row.oom_kills)


def plain_lines(rows: Iterable[Row]) -> Iterator[str]:
    """For a pipe: nothing is cut short or left blank."""
    numbers = ("CPU", "QUOTA", "THROT", "MEMORY", "LIMIT", "OOM")

    def cells(row: Row) -> tuple[str, ...]:
        found = ",".join(row.findings) or UNKNOWN
        return row.id, row.workload, *_cores(row), share(row.throttled_pct), *_memory(row), _kills(row), found

    return terminal.table_lines(("SANDBOX", "WORKLOAD", *numbers, "FINDINGS"), map(cells, rows), right=numbers)


class _Column(NamedTuple):
    live: str  # its heading
    ended: str
    width: int
    cell: Callable[[Row], Text]
    right: bool = False


def _bar(pct: float | None, length: int) -> Text:
    if pct is None:
        return Text()
    filled = round(length * pct / 100)
    return Text.assemble(("━" * filled, "cyan"), ("·" * (length - filled), "dim"))


def _against(value: str, limit: str, width: int) -> Text:
    return Text.assemble(value.rjust(width), ("" if limit == UNKNOWN else f"/{limit}", "dim"))


class Layout:
    """The columns that fit a terminal's width."""

    def __init__(self, width: int, now_ms: int, ids: Iterable[str]) -> None:
        names = sorted({printable(each) for each in ids})
        longest_id = max(map(cell_len, names), default=0)
        self._now_ms = now_ms
        bar = 10 if width >= 150 else 5 if width >= 120 or 92 <= width < _WIDE else 0
        wide = width >= _WIDE
        middle = [
            _Column("WORKLOAD", "WORKLOAD", 12 * wide, lambda row: plain(row.workload, "dim")),
            _Column("AGE", "RAN", 4 * wide, lambda row: Text(short_age(row.started_ms, row.ended_ms or now_ms)), True),
            _Column("", "", bar, lambda row: _bar(row.cpu_pct, bar)),
            _Column(" CPU", "MEAN", 9, lambda row: _against(*_cores(row), 4)),
            _Column("", "", bar, lambda row: _bar(row.memory_pct, bar)),
            _Column("MEMORY", "  PEAK", 13, lambda row: _against(*_memory(row), 6)),
            _Column(
                "THR", "THR", 4, lambda row: Text(share(row.throttled_pct), "" if row.throttled_pct else "dim"), True
            ),
            _Column("OOM", "OOM", 3, lambda row: Text(_kills(row), "bold" if row.oom_kills else "dim"), True),
        ]
        middle = [column for column in middle if column.width]
        spare = width - 4 - sum(column.width + 1 for column in middle)
        name = max(min(max(longest_id, 12), spare - (_WITH_CAUSE if width >= 80 else 16)), 8)
        last = max(spare - name, 1)
        self._columns = [
            _Column("", "", 2, lambda row: mark(row.severity), True),
            _Column("SANDBOX", "ENDED", name, lambda row: _shortened(printable(row.id), name, names)),
            *middle,
            _Column(
                "FINDINGS",
                "REASON      AGO" + " CAUSE" * (last >= _WITH_CAUSE),
                last,
                lambda row: self._verdict(row, last),
            ),
        ]

    def heading(self, *, ended: bool) -> Text:
        line = self._join([Text(column.ended if ended else column.live) for column in self._columns])
        line.stylize("bold")
        return line

    def line(self, row: Row) -> Text:
        return self._join([column.cell(row) for column in self._columns])

    def _join(self, cells: Sequence[Text]) -> Text:
        for cell, column in zip(cells, self._columns, strict=True):
            cell.truncate(column.width, overflow="ellipsis")
            cell.align("right" if column.right else "left", column.width)
        return Text(" ").join(cells)

    def _verdict(self, row: Row, width: int) -> Text:
        if row.reason:
            outcome = terminal.ending(row.reason, row.exit_code)
            outcome.align("left", 10)
            why = " ".join(filter(None, (row.cause, row.process))) if width >= _WITH_CAUSE else ""
            return Text.assemble(
                outcome, (f"{short_age(row.ended_ms, self._now_ms):>5}", "dim"), plain(why and f" {why}")
            )
        found = " ".join(row.findings)
        if len(found) > width and len(row.findings) > 1:
            found = f"{row.findings[0]} +{len(row.findings) - 1}"
        return plain(found, terminal.SEVERITY_STYLES[row.severity] if row.severity else "")


def _shortened(name: str, width: int, names: Sequence[str]) -> Text:
    """Keeps its start, and the place where it differs from the nearest of the sorted `names`."""
    if len(name) <= width or not name.isascii():
        return Text(name)
    place, head = bisect.bisect_left(names, name), (width - 1) // 3
    nearest = (other for other in names[max(place - 1, 0) : place + 2] if other != name)
    shared = max((sum(takewhile(bool, map(str.__eq__, name, other))) for other in nearest), default=len(name))
    tail = width - 1 - head
    start = min(shared - tail // 2, len(name) - tail)
    return Text(f"{name[:head]}…{name[start:]}" if start > head + 1 else name)
