"""What a dashboard says, apart from how Grafana spells it."""

from msgspec import Struct

FLEET, SANDBOX, SIZING, SCALING = "sandbox-fleet", "sandbox-one", "sandbox-sizing", "sandbox-scaling"

# From each value upwards, a colour. Below the first, a value is fine.
Levels = tuple[tuple[float, str], ...]
ANY_IS_BAD: Levels = ((1, "red"),)
ANY_IS_A_WARNING: Levels = ((1, "orange"),)


class Line(Struct, frozen=True):
    legend: str
    expr: str
    is_limit: bool = False  # drawn dashed, and never stacked


class Column(Struct, frozen=True):
    title: str
    expr: str
    unit: str = "short"
    levels: Levels = ()


class Panel(Struct, frozen=True, kw_only=True):
    title: str
    about: str
    unit: str = "short"
    levels: Levels = ()
    empty: str = "No data"


class Stat(Panel, frozen=True, kw_only=True):
    expr: str
    label: str | None = None  # show this label in place of the number


class Graph(Panel, frozen=True, kw_only=True):
    lines: tuple[Line, ...]
    stacked: bool = False
    events: bool = False  # counts per interval, drawn as bars


class Bars(Panel, frozen=True, kw_only=True):
    lines: tuple[Line, ...]


class Table(Panel, frozen=True, kw_only=True):
    keys: tuple[str, ...]  # labels
    columns: tuple[Column, ...]  # the first one chooses the rows, and sorts them
    link: tuple[str, str] | None = None  # a key, and the dashboard that it opens
    shows_values: bool = True


class Row(Struct, frozen=True):
    """Panels side by side, of equal width."""

    height: int
    panels: tuple[Panel, ...]


class Dashboard(Struct, frozen=True, kw_only=True):
    uid: str
    title: str
    about: str
    since: str
    rows: tuple[Row, ...]
    picks_sandbox: bool = False
    oom_marks: str  # a query
