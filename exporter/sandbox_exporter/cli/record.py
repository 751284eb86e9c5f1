"""`record`: logs one sandbox's snapshots to JSON Lines, then sums them up."""

import argparse
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec

from sandbox_exporter.cli import options, report_view, terminal
from sandbox_exporter.cli.json_output import print_json
from sandbox_exporter.client import Client, sandbox_path
from sandbox_exporter.clock import to_iso
from sandbox_exporter.errors import UserError
from sandbox_exporter.report import snapshot_streams
from sandbox_exporter.report.recordings import Reading, Recording
from sandbox_exporter.sources.locate import locate
from sandbox_exporter.store import jsonl
from sandbox_exporter.text import from_path
from sandbox_exporter.units import format_duration, parse_duration

EXAMPLE = "sandbox-exporter record --url http://127.0.0.1:44772 --duration 10m --output load-test.jsonl"
_STREAM = "/metrics/watch"
_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGALRM)
_SHORTEST_INTERVAL, _LONGEST_DURATION = 0.1, 365 * 86400
_LATE_SECONDS = 5  # a snapshot this late follows a gap, even on a connection that held


def configure(parser: argparse.ArgumentParser) -> None:
    duration = options.quantity(parse_duration)
    options.add_one_sandbox(parser).add_argument("--url", help="an exporter's or execd's stream, not a cgroup here")
    parser.add_argument("--sandbox", metavar="ID", help="with --url: this one of the exporter's sandboxes")
    parser.add_argument("-o", "--output", metavar="FILE", default="-", help="append to this file (default: stdout)")
    parser.add_argument("--duration", type=duration, help="stop after this long (default: at Ctrl-C or its end)")
    parser.add_argument("--interval", type=duration, metavar="DURATION", help="between local readings (default: 1s)")
    parser.add_argument("--workload", type=from_path, metavar="NAME", help="the name under which `report` sizes it")
    parser.add_argument("--json", action="store_true", help="print the statistics as JSON")


def run(args: argparse.Namespace) -> int:
    if max(args.duration or 0, args.interval or 0) > _LONGEST_DURATION:
        raise UserError("--duration and --interval go up to 365d; leave out --duration to record with no end")
    feed, recording = _feed(args), Recording()
    try:
        with suppress(KeyboardInterrupt), _stoppable(args.duration):
            _log(feed, recording, args)
    finally:
        if recording.last:
            _summarise(recording, as_json=args.json, stderr=args.output == "-")
    if not recording.last:
        raise UserError("stopped before the first snapshot; record for longer")
    return 0


def _feed(args: argparse.Namespace) -> snapshot_streams.Feed:
    if args.url is None:
        if args.sandbox:
            raise UserError("--sandbox names one of an exporter's sandboxes; add its --url, or use --cgroup")
        if (interval := args.interval or 1) < _SHORTEST_INTERVAL:
            raise UserError("--interval is shorter than a CPU quota's period; give 100ms or more")
        return snapshot_streams.local(locate(args.cgroupfs, args.procfs, args.cgroup, args.pid), interval, _note)
    if args.interval:
        raise UserError("a stream sets its own pace; leave out --interval")
    path = sandbox_path(args.sandbox, _STREAM) if args.sandbox else _STREAM
    return snapshot_streams.remote(Client(args.url.rstrip("/").removesuffix(_STREAM)), path, _note)


def _note(text: str) -> None:
    terminal.console(stderr=True).print(terminal.plain(text))


@contextmanager
def _stoppable(seconds: float | None) -> Iterator[None]:
    """The time limit and SIGTERM act as Ctrl-C does, so they also end a read that is blocked."""
    before = [signal.signal(number, signal.default_int_handler) for number in _STOPS]
    signal.setitimer(signal.ITIMER_REAL, seconds or 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in zip(_STOPS, before, strict=True):
            signal.signal(number, handler)


def _log(feed: snapshot_streams.Feed, recording: Recording, args: argparse.Namespace) -> None:
    last_at, broken = None, False
    for row in feed:
        if row is None:
            broken = True
            continue
        now = time.monotonic()
        line = {"timestamp_iso": to_iso(row["timestamp"] / 1000)} | row
        if args.workload:
            line["workload"] = args.workload
        if last_at and (broken or now - last_at > (args.interval or 1) + _LATE_SECONDS):
            line["gap_seconds"] = round(now - last_at, 3)
            _note(f"Resumed after a gap of {format_duration(now - last_at)}.")
        last_at, broken = now, False
        # A stop waits here, so that no line is cut and the statistics are those of the log.
        signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
        try:
            _write(args.output, line)
            recording.add(msgspec.convert(line, Reading))
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)


def _write(output: str, line: dict[str, Any]) -> None:
    if output == "-":
        print_json(line)
    else:
        jsonl.append(output, line)


def _summarise(recording: Recording, *, as_json: bool, stderr: bool) -> None:
    statistics = recording.statistics()
    if as_json:
        print_json(statistics, stderr=stderr)
    else:
        terminal.console(stderr=stderr).print(report_view.statistics(statistics))
