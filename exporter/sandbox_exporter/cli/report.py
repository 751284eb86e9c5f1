"""`report`: what past runs died of, and what to change."""

import argparse
import os
import sqlite3
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from typing import TypeVar

from msgspec.structs import replace

from sandbox_exporter import moments
from sandbox_exporter.analysis.fit import Node
from sandbox_exporter.cli import options
from sandbox_exporter.cli.json_output import print_json
from sandbox_exporter.errors import UserError
from sandbox_exporter.report.gather import Gathering, Selection, with_twins
from sandbox_exporter.report.groups import KEYS
from sandbox_exporter.report.layout import look_alikes, missing_inputs
from sandbox_exporter.report.result import Report
from sandbox_exporter.store.jsonl import STANDARD_INPUT
from sandbox_exporter.store.sqlite import SqliteStore, describe_damage
from sandbox_exporter.text import from_path, printable
from sandbox_exporter.units import parse_cores, parse_size

EXAMPLE = "sandbox-exporter report rollouts.jsonl --url http://127.0.0.1:44772 --html report.html"
_MOST_WARNINGS = 20

T = TypeVar("T")
Advance = Callable[[int], None]


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="records, NeMo Gym rollouts or `record` logs; gzip too; - for stdin")
    add("--url", action="append", default=[], help="read this exporter's records; repeatable")
    options.add_state_dir(parser)
    options.add_config(parser)
    use = parser.add_mutually_exclusive_group()
    use.add_argument("--with-state", action="store_true", help="add the state folder's runs to those of FILE and --url")
    use.add_argument("--join-only", action="store_true", help="use only the records of the rollouts' own sandboxes")
    add("--workload", metavar="NAME", help="this workload only")
    add("--owner", metavar="NAME", help="this owner's records only")
    add(
        "--since",
        type=options.quantity(moments.parse_moment),
        metavar="WHEN",
        help=f"later records only: {moments.HELP}",
    )
    add(
        "--kill-share",
        type=_share,
        default=0.01,
        metavar="PERCENT",
        help="the share of runs that the memory limit may kill (default: 1%%)",
    )
    add(
        "--compare",
        action="append",
        default=[],
        metavar="BASELINE",
        help="say what changed since the runs in this file, state folder or URL, and exit with 1 if anything is worse",
    )
    add("--by", type=from_path, metavar="KEY", help=f"also sum the runs up by {KEYS}")
    add(
        "--fit", type=options.quantity(_node), metavar="CORES,MEMORY", help="say how many fit on a node, as in 64,256Gi"
    )
    add(
        "--risk", type=_share, metavar="PERCENT", help="the share of time that --fit may fill its memory (default: 1%%)"
    )
    add("--json", action="store_true", help="print JSON")
    add("--html", metavar="FILE", help="also write one self-contained page")
    add("--write-rollouts", metavar="OUT", help="copy the rollouts to this new file or folder, with usage filled in")


def _share(text: str) -> float:
    number = text.strip().removesuffix("%")
    try:
        pct = float(number)
    except ValueError:
        pct = 0
    if not 0.001 <= pct <= 50:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share from 0.001% to 50%; write it like 1%")
    if pct < 1 and "%" not in text:
        raise argparse.ArgumentTypeError(f"{text!r} could mean {pct:g}% or {100 * pct:g}%; add the % sign")
    return pct / 100


def _node(text: str) -> Node:
    if text.count(",") != 1:
        raise ValueError(f"{text!r} is not a number of cores and a size; write it like 64,256Gi")
    cores, memory = text.split(",")
    return Node(parse_cores(cores), parse_size(memory))


def run(args: argparse.Namespace) -> int:
    if args.risk and not args.fit:
        raise UserError("--risk applies only to --fit; add that, or give --kill-share for the limit's risk")
    if STANDARD_INPUT in args.files and STANDARD_INPUT in args.compare:
        raise UserError("standard input can be read only once; put the baseline in a file")
    paths = with_twins(args.files)
    if args.html:
        _check_page_path(args.html)
    earliest = None if args.since is None else datetime.fromtimestamp(args.since, UTC)
    selection = Selection(workload=args.workload, owner=args.owner, since=earliest, join_only=args.join_only)
    binding_share = options.config(args).thresholds.throttled_binding_pct / 100
    baseline = None
    if args.compare:
        baseline = Gathering(replace(selection, since=None, join_only=False), binding_share)
        urls, folders = [each for each in args.compare if "://" in each], list(filter(os.path.isdir, args.compare))
        files = with_twins(each for each in args.compare if each not in urls + folders)
        _read(baseline, files, urls, folders, args.state_dir)
    gathering = Gathering(selection, binding_share, by=args.by, baseline=baseline)
    _read(gathering, paths, args.url, [args.state_dir] * (args.with_state or not (paths or args.url)), args.state_dir)
    result = gathering.report(args.kill_share, args.fit and args.fit._replace(risk=args.risk or args.fit.risk))

    for problem in result.problems[:_MOST_WARNINGS]:
        _say(f"{problem.file}:{problem.line}: {problem.message}")
    if result.counts.bad_lines > _MOST_WARNINGS:
        _say(f"and {result.counts.bad_lines - _MOST_WARNINGS:,} more bad lines")
    for warning in look_alikes(result):
        _say(warning)
    if args.write_rollouts:
        _write_rollouts(gathering, args.write_rollouts)
    if args.html:
        _write_page(result, args.html)
    _print(result, as_json=args.json)
    for line in (missing := missing_inputs(result)):
        _say(f"sandbox-exporter: {line}")
    return 1 if missing or (result.comparison and result.comparison.worse) else 0


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _print(result: Report, *, as_json: bool) -> None:
    if as_json:
        print_json(result)
        return
    from sandbox_exporter.cli import report_view, terminal  # rich is slow to import

    terminal.console().print(report_view.report(result))


def _read(gathering: Gathering, paths: list[str], urls: list[str], folders: list[str], state_dir: str) -> None:
    """`folders` are read whole. `state_dir` supplies the records of the rollouts' sandboxes."""
    with _progress("Reading files", paths) as advance:
        gathering.read_files(paths, advance)
    for url in dict.fromkeys(urls):
        _read_exporter(gathering, url, whole=bool(paths))
    for folder in folders:
        _read_state(gathering, folder, whole=True)
    if gathering.joining.users and state_dir not in folders:
        _read_state(gathering, state_dir, whole=False)


def _read_exporter(gathering: Gathering, url: str, *, whole: bool) -> None:
    """A hub is too large to read `whole`, unless rollouts may need records that are not themselves selected."""
    from sandbox_exporter.client import Client

    client = Client(url)
    wanted = Selection() if whole else gathering.selection
    records = client.records(
        workload=wanted.workload, owner=wanted.owner, since=wanted.since.isoformat() if wanted.since else None
    )
    gathering.read_records(client.url, _watched(records, client.url))


def _read_state(gathering: Gathering, state_dir: str, *, whole: bool) -> None:
    database = SqliteStore.open_existing(state_dir)
    if database is None:
        if whole:
            gathering.read_records(from_path(state_dir), ())
        return
    try:
        with closing(database):
            if whole:
                gathering.read_records(from_path(state_dir), _watched(database.scan(), "the state folder"))
            else:
                gathering.join(
                    from_path(state_dir), lambda name: database.with_id(name) or filter(None, [database.newest(name)])
                )
            if database.damaged:
                _say(f"sandbox-exporter: {describe_damage(len(database.damaged), database.path)}")
    except sqlite3.Error as error:
        raise UserError(f"cannot read {database.path}: {error}; give another --state-dir") from error


def _check_page_path(path: str) -> None:
    """A page may replace only an earlier page. `--html *.jsonl` would name an input."""
    from sandbox_exporter.report import page

    if os.path.isfile(path) and os.path.getsize(path) and not page.is_report(path):
        raise UserError(f"--html would overwrite {path}, which is not an earlier report; give the page a new name")


def _write_page(result: Report, path: str) -> None:
    from sandbox_exporter.report import page

    text = page.render(result)
    try:
        with open(path, "w", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}; give --html another place") from error
    _say(f"Wrote {path}")


def _write_rollouts(gathering: Gathering, out: str) -> None:
    from sandbox_exporter.report import rewrite

    for path, target in rewrite.destinations(gathering.rollout_files, out).items():
        with _progress("Writing rollouts", [path]) as advance:
            changed = rewrite.write(path, target, gathering.joining.matches.record_of, advance)
        _say(f"Wrote {target}; rollouts with usage filled in: {changed:,}")


@contextmanager
def _progress(label: str, paths: list[str] | None = None) -> Iterator[Advance]:
    """A bar on a terminal: over the bytes of `paths`, or else a count of records."""
    if not sys.stderr.isatty() or paths == []:
        yield lambda _: None
        return
    from rich import progress

    from sandbox_exporter.cli import terminal

    sized = paths and all(map(os.path.isfile, paths))
    amount = progress.DownloadColumn(binary_units=True) if paths else progress.TextColumn("{task.completed:,} records")
    columns = (progress.TextColumn("{task.description}", markup=False), progress.BarColumn(), amount)
    with progress.Progress(*columns, console=terminal.console(stderr=True), transient=True) as bar:
        task = bar.add_task(printable(label), total=sum(map(os.path.getsize, paths)) if paths and sized else None)
        yield lambda done: bar.advance(task, done)


def _watched(items: Iterable[T], name: str) -> Iterator[T]:
    with _progress(f"Reading {name}") as advance:
        for count, item in enumerate(items, start=1):
            if count % 200 == 0:
                advance(200)
            yield item
