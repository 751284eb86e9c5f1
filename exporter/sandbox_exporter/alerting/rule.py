"""What a rule is made of."""

import textwrap
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from sandbox_exporter.config import Thresholds

# What Alertmanager routes on: page, notify, add to a digest, or only show.
Severity = Literal["critical", "warning", "info", "none"]
Scope = Literal["sandbox", "workload", "owner", "exporter"]


class Recording(Struct, frozen=True):
    name: str
    expr: str
    labels: dict[str, str] = {}


class Alert(Struct, frozen=True, kw_only=True):
    name: str
    expr: str
    hold: float = 0  # seconds for which `expr` must stay true
    severity: Severity
    scope: Scope
    summary: str
    description: str
    command: str  # the first thing to run
    labels: dict[str, str] = {}
    hub_page: str = ""  # what follows the hub's address in the link to it


class Group(Struct, frozen=True):
    name: str
    interval: float
    rules: tuple[Recording | Alert, ...]


def duration(seconds: float) -> str:
    whole = round(seconds)
    for unit, length in (("h", 3600), ("m", 60)):
        if whole % length == 0:
            return f"{whole // length}{unit}"
    return f"{whole}s"


def ratio(percent: float) -> str:
    return f"{percent / 100:.10g}"


def enclosed(opening: str, expr: str) -> str:
    """A query in parentheses, on indented lines of its own."""
    return f"{opening}(\n{textwrap.indent(textwrap.dedent(expr).strip(), '  ')}\n)"


def labelled(label: str, rows: Mapping[str, str]) -> str:
    """The results of all the queries, each with its key as the label's value."""
    return "\nor ".join(f'label_replace({expr}, "{label}", "{value}", "", "")' for value, expr in rows.items())


def window(thresholds: Thresholds) -> float:
    """The past on which a live sandbox is judged. A rate needs two scrapes, so it is a minute at least."""
    return max(thresholds.findings_window, 60)
