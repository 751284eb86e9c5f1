"""`sandboxes`: records, from an exporter or straight from the state folder."""

import argparse
import codecs
import contextlib
import math
import re
import sqlite3
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from sandbox_exporter.cli import options
from sandbox_exporter.cli.json_output import print_json
from sandbox_exporter.client import Client, sandbox_path
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import PHASES, REASONS, Record
from sandbox_exporter.records.database import FILTERS, Database
from sandbox_exporter.records.leases import mark_lost
from sandbox_exporter.sources.procfs import boot_id
from sandbox_exporter.supervisor.folder import NOT_A_RUN, POLL_SECONDS, RunFolder, Runs, is_run
from sandbox_exporter.supervisor.sweep import sweep
from sandbox_exporter.text import from_path, printable, spelt_as_in
from sandbox_exporter.units import format_duration, parse_duration

EXAMPLE = "sandbox-exporter sandboxes list --url http://127.0.0.1:44772 --reason OOMKilled"

_ACTIONS = {
    "list": "List records, newest first",
    "get": "Show one record",
    "wait": "Wait until a sandbox ends, and show its record",
    "logs": "Print the last 256 KiB of a run's output",
    "terminate": "End a run, and show its record; safe to repeat",
    "delete": "Remove an ended record",
}
_LONGEST_WAIT_SECONDS = 20
_TERMINATE_SECONDS = 60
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
        each.add_argument("--json", action="store_true", help="print JSON")
    add = parsers["list"].add_argument
    add("--owner", type=from_path)
    add("--workload", type=from_path)
    add("--phase", choices=PHASES, type=str.lower)
    add("--reason", choices=REASONS, type=lambda text: spelt_as_in(REASONS, text) or text)
    add("--limit", metavar="N", type=options.quantity(_limit), default=50, help="0 for all (default: 50)")
    parsers["wait"].add_argument(
        "--timeout", metavar="DURATION", type=options.quantity(parse_duration), help="give up after this, with 124"
    )
    parsers["logs"].add_argument("-f", "--follow", action="store_true", help="go on until the run ends")


def _limit(text: str) -> int | None:
    if not re.fullmatch(r"[0-9]{1,18}", text.strip()):
        raise ValueError(f"{text!r} is not a whole number")
    return int(text) or None


class _Server:
    def __init__(self, url: str, *, admin: bool) -> None:
        self._client = Client(url, admin=admin)

    def records(self, filters: Mapping[str, str]) -> Iterator[Record]:
        return self._client.records(**filters)

    def get(self, name: str) -> Record:
        return self._client.request(sandbox_path(name), Record)

    def wait(self, record: Record, seconds: float) -> Record:
        body = {"timeout_ms": round(1000 * min(seconds, _LONGEST_WAIT_SECONDS))}
        return self._client.request(sandbox_path(record.id, "/wait"), Record, method="POST", body=body)

    def output(self, record: Record, *, follow: bool) -> Iterator[bytes]:
        path = sandbox_path(record.id, "/logs?follow=true" if follow else "/logs")
        yield from self._client.stream(path, timeout=None if follow else 30)
        if follow and self.wait(record, 5).phase != "terminated":
            raise UserError(f"{self._client.url} closed the stream before the run ended; ask again")

    def terminate(self, record: Record) -> None:
        self._client.request(sandbox_path(record.id, "/terminate"), Record, method="POST")

    def delete(self, record: Record) -> None:
        self._client.request(sandbox_path(record.id), object, method="DELETE")

    def close(self) -> None:
        pass


class _Folder:
    def __init__(self, state_dir: str) -> None:
        self._runs = Runs(state_dir)
        database = Database.open_existing(state_dir)
        self._database = database or Database(":memory:")
        if database:
            self._settle()

    def records(self, filters: Mapping[str, str]) -> Iterator[Record]:
        cursor = None
        while True:
            records, cursor = self._database.page(filters, limit=200, cursor=cursor)
            yield from map(self._current, records)
            if cursor is None:
                return

    def get(self, name: str) -> Record:
        if record := self._database.newest(name):
            return self._current(record)
        raise UserError(f"{self._runs.state_dir} has no sandbox {name}; see `sandboxes list`, or give --url")

    def wait(self, record: Record, seconds: float) -> Record:
        time.sleep(min(seconds, POLL_SECONDS))
        if not (is_run(record) and RunFolder(self._runs, record.id).is_supervised()):
            self._settle()
        return self._current(self._database.get(record.uid) or self.get(record.id))

    def output(self, record: Record, *, follow: bool) -> Iterator[bytes]:
        folder = self._folder(record)
        reader = folder.open_output()
        if reader is None:
            yield self._database.output(record.uid) or b""
            return
        with contextlib.closing(reader):
            while follow and folder.is_supervised():
                yield reader.read()
                time.sleep(POLL_SECONDS)
            yield reader.read()

    def terminate(self, record: Record) -> None:
        self._folder(record).ask_to_stop()

    def delete(self, record: Record) -> None:
        if record.phase != "terminated":
            raise UserError(f"{record.id} is still running; only an ended record can be deleted")
        self._database.delete(record.uid)
        self._runs.ring(deleted=True)

    def close(self) -> None:
        self._database.close()

    def _folder(self, record: Record) -> RunFolder:
        if not is_run(record):
            raise UserError(NOT_A_RUN)
        return RunFolder(self._runs, record.id)

    def _current(self, record: Record) -> Record:
        progress = self._folder(record).progress() if is_run(record) and not record.reason else None
        return progress.record if progress else record

    def _settle(self) -> None:
        sweep(self._database, self._runs)
        mark_lost(self._database, self._runs.state_dir, _still_runs)


def _still_runs(cgroup_key: str) -> bool:
    from sandbox_exporter.fleet.cgroups import CgroupKeys  # slow to import, and needed only while `serve` is down

    return CgroupKeys(boot_id("/proc")).still_runs(cgroup_key)


def run(args: argparse.Namespace) -> int:
    admin = args.action in ("logs", "terminate", "delete")
    try:
        store = _Folder(args.state_dir) if args.url is None else _Server(args.url, admin=admin)
        with contextlib.closing(store):
            return _act(store, args)
    except BrokenPipeError:
        raise
    except (OSError, sqlite3.Error) as error:
        raise UserError(f"cannot finish: {error}; check --state-dir and the disk, or give --url") from error


def _act(store: _Server | _Folder, args: argparse.Namespace) -> int:
    if args.action == "list":
        filters = {name: vars(args)[name] for name in FILTERS if vars(args)[name]}
        found = list(islice(store.records(filters), args.limit and args.limit + 1))
        _show_list(found[: args.limit], as_json=args.json)
        if args.limit and len(found) > args.limit:
            print(f"These are the newest {args.limit}; --limit 0 lists all.", file=sys.stderr)
        return 0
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


def _show_list(records: Sequence[Record], *, as_json: bool) -> None:
    if as_json:
        print_json(records)
        return
    if not records:
        print("No sandboxes.")
        return
    from sandbox_exporter.cli import terminal

    numbers = ("LIVED", "CPU", "PEAK")
    rows = terminal.table("ID", "STATE", "OWNER", "WORKLOAD", "STARTED (UTC)", *numbers, "FINDINGS", right=numbers)
    for record in records:
        rows.add_row(
            terminal.plain(record.id),
            terminal.state_of(record),
            *map(terminal.plain, (record.owner, record.workload, (record.started_at or "")[:19].replace("T", " "))),
            terminal.duration(record.lifetime),
            terminal.duration(record.usage.cpu_seconds),
            terminal.size(record.usage.memory_peak_bytes),
            terminal.plain(", ".join(finding.id for finding in record.findings if finding.severity != "info")),
        )
    console = terminal.console()
    console.width = 1000  # an id that is cut short cannot be pasted into the next command
    console.print(rows)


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
