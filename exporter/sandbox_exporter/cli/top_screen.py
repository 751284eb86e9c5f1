"""What `top` shows, and what each key does to it."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace
from rich.console import Group, RenderableType
from rich.layout import Layout as Panes
from rich.text import Text

from sandbox_exporter.cli import terminal
from sandbox_exporter.cli.terminal import plain
from sandbox_exporter.cli.top_table import SORTS, Choice, Layout, mark, share, short_size
from sandbox_exporter.model import Snapshot
from sandbox_exporter.model.overview import Concern, Detail, Overview, Row
from sandbox_exporter.units import MIB, format_cores, format_size

_STEPS = {"up": -1, "k": -1, "down": 1, "j": 1, "pageup": -10, "pagedown": 10, "home": -(10**9), "end": 10**9}
_LEVELS = "▁▂▃▄▅▆▇"  # a full block would touch the line above
_LONGEST_NAME = 32
_LONGEST_FILTER = 200


class Screen:
    def __init__(self, overview: Overview, choice: Choice) -> None:
        self.overview = overview
        self.detail: Detail | None = None
        self.trouble = ""  # why the numbers are not moving
        self.done = False
        self.opened: str | None = None  # the uid of the sandbox that was chosen
        self._choice = choice
        self._follows_main = True
        self._typing = False
        self._in_ends = False
        self._selected: str | None = None
        self._offsets = [0, 0]  # of the first row in sight, in each list

    @property
    def subject(self) -> str | None:
        """The uid of the sandbox to show in detail."""
        return self.opened or (self.overview.main if self._follows_main else None)

    def press(self, key: str) -> None:
        choice = self._choice
        if self._typing:
            self._type(key)
        elif key == "q":
            self.done = True
        elif self.subject:
            if key in ("escape", "enter", "backspace"):
                self.opened, self._follows_main = None, False
        elif key in _STEPS:
            self._move(_STEPS[key])
        elif key == "tab":
            self._in_ends, self._selected = not self._in_ends and bool(self._lists()[True]), None
            self._move(0)
        elif key == "enter":
            self._move(0)
            self.opened = self._selected
        elif key == "/":
            self._typing = True
        elif key == "s":
            self._choose(choice._replace(sort=[*SORTS, *SORTS][[*SORTS].index(choice.sort) + 1], reverse=False))
        elif key == "r":
            self._choose(choice._replace(reverse=not choice.reverse))
        elif key == "escape":
            self._choose(choice._replace(filter=""))

    def draw(self, width: int, height: int) -> RenderableType:
        body: list[RenderableType] = [_line(self._summary(), width)]
        if not self.subject:
            body += [_line(line, width) for line in self._fleet(width, height - 2)]
        elif self.detail and self.detail.record.uid == self.subject:
            record = replace(self.detail.record, processes=self.detail.processes)
            body += ["", terminal.facts(_trends(self.detail, width)), "", terminal.describe(record)]
        panes = Panes()
        panes.split_column(Panes(Group(*body)), Panes(_line(self._footer(), width), size=1))
        return panes

    def _lists(self) -> tuple[list[Row], list[Row]]:
        return self._choice.of_live(self.overview.sandboxes), self._choice.matching(self.overview.ends)

    def _choose(self, choice: Choice) -> None:
        self._choice, self._selected, self._in_ends, self._offsets = choice, None, False, [0, 0]

    def _type(self, key: str) -> None:
        text = self._choice.filter
        self._typing = key not in ("enter", "escape")
        edited = {"escape": "", "backspace": text[:-1]}.get(
            key, text + key if len(key) == 1 and key.isprintable() else text
        )
        self._choose(self._choice._replace(filter=edited[:_LONGEST_FILTER]))

    def _move(self, step: int) -> None:
        live, ends = self._lists()
        self._in_ends = bool(ends) and (self._in_ends or not live)
        uids = [row.uid for row in (ends if self._in_ends else live)]
        if self._selected in uids:
            place = uids.index(self._selected) + step
        else:  # the first step only shows the cursor
            place = self._offsets[self._in_ends] + (step if abs(step) > 1 else 0)
        self._selected = uids[min(max(place, 0), len(uids) - 1)] if uids else None

    def _summary(self) -> Text:
        overview, host = self.overview, self.overview.host
        line = Text.assemble(plain(host.name, "bold"), f"  {len(overview.sandboxes)} running")
        if overview.troubled:
            line.append(f", {overview.troubled} in trouble")
        if host.cpu_count:
            line.append(f"  host: CPU {share(host.cpu_pct)} of {host.cpu_count:g},", "dim")
            line.append(f" memory {share(host.memory_pct)} of {short_size(host.memory_size_bytes)}", "dim")
        return line

    def _footer(self) -> Text:
        choice = self._choice
        if self._typing:
            return Text.assemble(
                ("filter: ", "bold"), plain(choice.filter), (" ", "reverse"), ("  enter keeps, esc clears", "dim")
            )
        if self.trouble:
            stopped = time.strftime("%H:%M:%S", time.localtime(self.overview.timestamp / 1000))
            return plain(f"Stale since {stopped}: {self.trouble}", "bold red reverse")
        keys = {"q": "quit", "esc": "all sandboxes"}
        if not self.subject:
            order = f"sort: {choice.sort}" + " reversed" * choice.reverse
            keys = {"q": "quit", "s": order, "/": f"filter: {choice.filter}" if choice.filter else "filter"}
            keys |= {"r": "reverse", "↑↓": "pick", "enter": "open", "tab": "ends"}
        return Text("  ").join(Text.assemble((key, "bold"), " ", plain(text, "dim")) for key, text in keys.items())

    def _fleet(self, width: int, height: int) -> list[Text]:
        overview, (live, ends) = self.overview, self._lists()
        layout = Layout(width, overview.timestamp, (row.id for row in (*live, *ends)))
        lines = _concern_lines(overview.concerns[: height // 4]) or [Text("   Nothing needs attention.", "green")]
        lines += [Text(), layout.heading(ended=False)]
        room = height - len(lines) - (2 if ends else 0)
        for_ends = min(len(ends), max(room // 4, room - max(len(live), 1)))
        none = "None matches the filter." if overview.sandboxes else "No sandbox is running."
        lines += self._window(layout, live, room - for_ends, ended=False) or [Text(f"   {none}", "dim")]
        if ends:
            lines += [Text(), layout.heading(ended=True), *self._window(layout, ends, for_ends, ended=True)]
        return lines

    def _window(self, layout: Layout, rows: Sequence[Row], room: int, *, ended: bool) -> list[Text]:
        counts_rest = len(rows) > room > 1 and not ended
        room = max(room - counts_rest, 1)
        first = min(self._offsets[ended], max(len(rows) - room, 0))
        chosen = next((place for place, row in enumerate(rows) if row.uid == self._selected), None)
        if chosen is not None:
            first, self._in_ends = min(max(first, chosen - room + 1), chosen), ended
        self._offsets[ended] = first
        lines = [layout.line(row) for row in rows[first : first + room]]
        if chosen is not None:
            lines[chosen - first] = Text(lines[chosen - first].plain, "reverse")
        return [*lines, Text(f"   {first + 1} to {first + room} of {len(rows)}", "dim")] if counts_rest else lines


def _line(text: Text, width: int) -> Text:
    text.truncate(width, overflow="ellipsis")
    text.no_wrap = True
    return text


def _concern_lines(concerns: Sequence[Concern]) -> list[Text]:
    kinds = [plain(each.finding.id, terminal.SEVERITY_STYLES[each.finding.severity]) for each in concerns]
    names = [plain(each.id + (f" +{each.count - 1}" if each.count > 1 else "")) for each in concerns]
    for column in (kinds, names):
        width = min(max((cell.cell_len for cell in column), default=0), _LONGEST_NAME)
        for cell in column:
            cell.truncate(width, overflow="ellipsis", pad=True)
    return [
        Text(" ").join((mark(each.finding.severity), kind, name, plain(each.finding.evidence, "dim")))
        for each, kind, name in zip(concerns, kinds, names, strict=True)
    ]


def _trends(detail: Detail, width: int) -> list[tuple[RenderableType, RenderableType]]:
    """One character a second. The top is the limit or, with none, the highest value."""
    row, length = detail.row, max(width - 34, 1)
    points = detail.history[-length:]

    def trend(value: Callable[[Snapshot], float | None], limit: float | None, now: str) -> Text:
        values = [*map(value, points)]
        top = limit or max(filter(None, values), default=1)
        marks = "".join(" " if each is None else _LEVELS[min(round(6 * each / top), 6)] for each in values)
        return Text.assemble(now.ljust(22), (marks, "cyan"))

    if not points:
        return []
    last, quota, limit = points[-1], row.cpu_limit_cores, row.memory_limit_bytes
    cpu = f"{last.cpu_used_cores or 0:.2f}" + (f" of {format_cores(quota)}" if quota else " CPUs")
    held = last.mem_unreclaimable_mib
    memory = terminal.size(held and held * MIB) + (f" of {format_size(limit)}" if limit else "")
    rows: list[tuple[RenderableType, RenderableType]] = [
        ("CPU", trend(lambda point: point.cpu_used_cores, quota, cpu)),
        ("Throttle", trend(lambda point: point.cpu_throttled_pct, 100, share(last.cpu_throttled_pct))),
        ("Memory", trend(lambda point: point.mem_unreclaimable_mib, limit and limit / MIB, memory)),
    ]
    if detail.snapshot and detail.snapshot.autoscale:
        rows.append(("Scale", detail.snapshot.autoscale))
    return rows
