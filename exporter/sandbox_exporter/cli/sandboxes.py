"""`sandboxes`: records, from an exporter or straight from the state folder."""

import argparse
import codecs
import contextlib
import heapq
import math
import re
import sqlite3
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING

from sandbox_exporter import moments
from sandbox_exporter.cli import options
from sandbox_exporter.cli.json_output import print_json, print_json_list
from sandbox_exporter.cli.record_sources import FromExporter, FromFolder
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import CAUSES, PHASES, REASONS, Record
from sandbox_exporter.store.base import FILTERS, Selection
from sandbox_exporter.text import from_path, printable, spelt_as_in
from sandbox_exporter.units import format_duration, parse_duration

if TYPE_CHECKING:
    from rich.text import Text

EXAMPLE = "sandbox-exporter sandboxes list --url http://127.0.0.1:44772 --reason OOMKilled"

_ACTIONS = {
    "list": "List records, newest first",
    "get": "Show one record",
    "wait": "Wait until a sandbox ends, and show its record",
    "logs": "Print the last 256 KiB of a run's output",
    "terminate": "End a run, and show its record; safe to repeat",
    "delete": "Remove an ended record",
}
_TERMINATE_SECONDS = 60
_USUAL_LIMIT = 50
_COLOURS = re.compile(r"\x1b\[[0-9;]*m|\r(?=\n)")


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    parsers = {
        name: actions.add_parser(name, help=text, description=f"{text}.", allow_abbrev=False)
        for name, text in _ACTIONS.items()
    }
    for name, each in parsers.items():
        if name != "list":
            each.add_argument("id", metavar="ID", type=from_path, help="an id, a pod's name or a container's id")
            each.add_argument("--url", help="ask this exporter, and not the state folder")
        options.add_state_dir(each)
        formats = each.add_mutually_exclusive_group()
        formats.add_argument("--json", action="store_true", help="print JSON")
        if name == "list":
            formats.add_argument("--csv", action="store_true", help="print CSV, with a row for each run")
    add = parsers["list"].add_argument
    add("--url", action="append", default=[], help="ask this exporter, and not the state folder; repeatable")
    add("--owner", type=from_path)
    add("--workload", type=from_path)
    add("--task", type=from_path)
    add("--node", type=from_path)
    add("--cause", choices=CAUSES, type=str.lower, metavar="CAUSE", help=f"one of {', '.join(CAUSES)}")
    add("--phase", choices=PHASES, type=str.lower)
    add("--reason", choices=REASONS, type=lambda text: spelt_as_in(REASONS, text) or text)
    add("--label", action="append", default=[], type=options.quantity(_label), metavar="KEY=VALUE", help="repeatable")
    add(
        "--since",
        type=options.quantity(moments.parse_moment),
        metavar="WHEN",
        help=f"running, or ended since: {moments.HELP}",
    )
    add("--limit", metavar="N", type=options.quantity(_limit), help="0 for all (default: 50, or all with --csv)")
    parsers["wait"].add_argument(
        "--timeout", metavar="DURATION", type=options.quantity(parse_duration), help="give up after this, with 124"
    )
    parsers["logs"].add_argument("-f", "--follow", action="store_true", help="go on until the run ends")


def _limit(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text.strip()):
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def _label(text: str) -> tuple[str, str]:
    key, sign, value = from_path(text).partition("=")
    if not (key and sign):
        raise ValueError(f"{text!r} is not a label; write it like model=large")
    return key, value


def run(args: argparse.Namespace) -> int:
    try:
        if args.action == "list":
            return _list(args)
        admin = args.action in ("logs", "terminate", "delete")
        store = FromFolder(args.state_dir) if args.url is None else FromExporter(args.url, admin=admin)
        with contextlib.closing(store):
            return _act(store, args)
    except sqlite3.Error as error:
        raise UserError(f"cannot finish: {error}; check --state-dir and the disk, or give --url") from error


def _list(args: argparse.Namespace) -> int:
    if len(labels := dict(args.label)) < len(set(args.label)):
        raise UserError("--label gives two values for one key, which no record has; list them one at a time")
    equal = {name: vars(args)[name] for name in FILTERS if vars(args)[name]}
    selection = Selection(equal, labels=labels, since=args.since)
    limit = (None if args.csv else _USUAL_LIMIT) if args.limit is None else args.limit or None
    failures: list[UserError] = []

    def from_exporter(url: str) -> Iterator[Record]:
        try:
            yield from FromExporter(url, admin=False).records(selection)
        except UserError as error:
            failures.append(error)

    records: Iterable[Record]
    with contextlib.ExitStack() as stack:
        if urls := list(dict.fromkeys(args.url)):
            records = heapq.merge(*map(from_exporter, urls), key=lambda each: each.started_at or "", reverse=True)
        else:
            records = stack.enter_context(contextlib.closing(FromFolder(args.state_dir))).records(selection)
        rest = iter(records)
        first = list(islice(rest, 1))
        if failures and len(failures) == len(urls):
            raise failures[0]
        shown = islice(chain(first, rest), limit)
        if args.json:
            print_json_list(shown)
        elif args.csv:
            from sandbox_exporter.cli.csv_output import print_csv

            print_csv(shown)
        elif first:
            _show_table(shown)
        elif not failures:
            print("No sandboxes.")
        if next(rest, None):
            print(f"These are the newest {limit}; --limit 0 lists all.", file=sys.stderr)
    for failure in failures:
        print(f"sandbox-exporter: the list is incomplete: {printable(str(failure))}", file=sys.stderr)
    return 1 if failures else 0


def _act(store: FromExporter | FromFolder, args: argparse.Namespace) -> int:
    record = store.get(args.id)
    if args.action == "logs":
        _show_output(record, store.output(record, follow=args.follow), as_json=args.json)
        return 0
    patience = 0.0
    if args.action == "delete":
        store.delete(record)
    elif args.action == "terminate":
        store.terminate(record)
        patience = _TERMINATE_SECONDS
    elif args.action == "wait":
        patience = args.timeout or math.inf
    deadline = time.monotonic() + patience
    while record.phase != "terminated" and (left := deadline - time.monotonic()) > 0:
        record = store.wait(record, left)
    if args.json:
        print_json(record)
    elif args.action == "delete":
        print(f"Deleted {printable(record.id)}.")
    else:
        from sandbox_exporter.cli import terminal  # rich is slow to import

        terminal.console().print(terminal.describe(record))
    if patience and record.phase != "terminated":
        print(f"sandbox-exporter: it has not ended after {format_duration(patience)}", file=sys.stderr)
        return 124
    return 0


def _show_table(records: Iterable[Record]) -> None:
    from sandbox_exporter.cli import terminal  # rich is slow to import

    def row(record: Record) -> tuple["str | Text", ...]:
        return (
            record.id,
            terminal.state_of(record),
            record.owner,
            record.workload,
            (record.started_at or "")[:19].replace("T", " "),
            terminal.duration(record.lifetime),
            terminal.duration(record.usage.cpu_seconds),
            terminal.size(record.usage.memory_peak_bytes),
            ", ".join(finding.id for finding in record.findings if finding.severity != "info"),
        )

    numbers = ("LIVED", "CPU", "PEAK")
    headings = ("ID", "STATE", "OWNER", "WORKLOAD", "STARTED (UTC)", *numbers, "FINDINGS")
    sys.stdout.writelines(terminal.table_lines(headings, map(row, records), right=numbers, colour=sys.stdout.isatty()))


def _show_output(record: Record, pieces: Iterator[bytes], *, as_json: bool) -> None:
    """A file or a pipe gets the bytes as they are. A terminal gets text that cannot control it."""
    if as_json:
        print_json({"id": record.id, "output": b"".join(pieces).decode(errors="replace")})
    elif sys.stdout.isatty():
        for text in codecs.iterdecode(pieces, "utf-8", errors="backslashreplace"):
            shown = re.sub(r"[^\n\t]+", lambda part: printable(part[0]), _COLOURS.sub("", text))
            print(shown, end="", flush=True)
    else:
        for piece in pieces:
            sys.stdout.buffer.write(piece)
            sys.stdout.buffer.flush()
