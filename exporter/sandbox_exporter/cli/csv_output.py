"""Records as CSV, one row for each, for pandas or a spreadsheet."""

import csv
import io
import json
import re
import sys
from collections.abc import Callable, Iterable
from operator import attrgetter

from sandbox_exporter.model import Origin, Record, Size, Usage
from sandbox_exporter.text import printable

# A spreadsheet runs a cell that starts with one of these. In many countries it also starts a cell after a semicolon.
_FORMULA = re.compile(r"""(?:^|(?<=;))(?=[ "]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")
_FIELDS = (
    *("id", "uid", "node", "owner", "workload", "task", "phase", "reason", "cause", "exit_code", "outcome"),
    *("started_at", "ended_at"),
)


def _victim(record: Record) -> str | None:
    process = record.kills[-1].process if record.kills else None
    return process.name if process else None


def _step_killed(record: Record) -> str | None:
    index = record.kills[-1].step if record.kills else None
    return next((step.name for step in record.steps if step.index == index), None)


def _labels(record: Record) -> str:
    """JSON with nothing that a cell would have to escape, so that it reads back as it was."""
    return json.dumps(record.labels).replace(";", r"\u003b") if record.labels else "{}"


COLUMNS: dict[str, Callable[[Record], object]] = {
    **{name: attrgetter(name) for name in _FIELDS},
    "seconds": lambda record: None if (seconds := record.lifetime) is None else round(float(seconds), 3),
    **{f"size_{name}": attrgetter(f"size.{name}") for name in Size.__struct_fields__},
    **{name: attrgetter(f"usage.{name}") for name in Usage.__struct_fields__},
    "killed_process": _victim,
    "killed_in_step": _step_killed,
    "findings": lambda record: " ".join(finding.id for finding in record.findings),
    **{name: attrgetter(f"source.{name}") for name in Origin.__struct_fields__},
    "labels": _labels,
    "message": attrgetter("message"),
}


def print_csv(records: Iterable[Record]) -> None:
    """In UTF-8 whatever the locale. A value that is not known is an empty cell."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(COLUMNS)
    for record in records:
        values = [column(record) for column in COLUMNS.values()]
        writer.writerow([_FORMULA.sub("'", printable(each)) if isinstance(each, str) else each for each in values])
