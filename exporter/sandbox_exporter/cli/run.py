"""`run`: one command as a sandbox, with its record."""

import argparse
import contextlib
import os
import re
import signal
import sys
from collections.abc import Callable

from sandbox_exporter.analysis.findings.kills import victim_phrase
from sandbox_exporter.cli import options
from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Identity, Origin, Record, Size, outcome
from sandbox_exporter.supervisor.folder import RUNTIME, new_id
from sandbox_exporter.supervisor.supervise import Job, supervise
from sandbox_exporter.text import from_path, printable
from sandbox_exporter.units import MIB, format_duration, format_size, parse_cores, parse_duration, parse_size

EXAMPLE = "sandbox-exporter run --cpu 2 --memory 4Gi --timeout 10m --workload swe -- pytest -q"

_LEAST_CORES, _MOST_CORES = 0.01, 100_000
_MOST_PIDS = 1 << 22
_LONGEST_NAME = 253
_MOST_LABELS = 64


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION...] -- COMMAND [ARGUMENT...]"
    add = parser.add_argument
    add("--cpu", metavar="N", type=options.quantity(_cores), help="CPU limit, as in 2, 0.5 or 500m")
    add("--memory", metavar="SIZE", type=options.quantity(_memory), help="memory limit, as in 512Mi or 4Gi")
    add("--pids", metavar="N", type=options.quantity(_pids), help="limit on processes and threads")
    add("--timeout", metavar="DURATION", type=options.quantity(parse_duration), help="hard time limit, as in 10m")
    add("-e", "--env", metavar="NAME=VALUE", action="append", default=[], help="a variable; repeatable")
    add("--id", type=options.quantity(_id), help="its id, which no live run may have (default: a new one)")
    add("--owner", metavar="NAME", type=options.quantity(_name), default="default", help="whose quota it counts for")
    add("--workload", metavar="NAME", type=options.quantity(_name), default="default", help="what it is sized with")
    add("--task", metavar="ID", type=options.quantity(_name), help="for the OOM census")
    add("--label", metavar="KEY=VALUE", type=options.quantity(_label), action="append", default=[], help="repeatable")
    add("--record", metavar="FILE", help="append the record to this file, as one JSON line")
    add("-d", "--detach", action="store_true", help="print the id once it runs, and leave it running")
    add("-q", "--quiet", action="store_true", help="print no summary")
    add("--no-thread-caps", action="store_true", help="do not cap tools' threads at the CPU limit")
    add("--no-cgroup", action="store_true", help="leave cgroups alone, and measure the processes")
    options.add_node_name(parser)
    options.add_hub(parser)
    options.add_config(parser)
    options.add_state_dir(parser)
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def _cores(text: str) -> float:
    if not _LEAST_CORES <= (cores := parse_cores(text)) <= _MOST_CORES:
        raise ValueError(f"{text!r} is not from {_LEAST_CORES} to {_MOST_CORES} CPUs")
    return cores


def _memory(text: str) -> int:
    if (size := parse_size(text)) < MIB:
        raise ValueError(f"{text!r} is too little for any program; give at least 1Mi")
    return size


def _pids(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,7}", text.strip()) or not 1 <= int(text) <= _MOST_PIDS:
        raise ValueError(f"{text!r} is not a whole number from 1 to {_MOST_PIDS}")
    return int(text)


def _name(text: str) -> str:
    if not 0 < len(text.strip()) <= _LONGEST_NAME:
        raise ValueError(f"give 1 to {_LONGEST_NAME} characters")
    return from_path(text.strip())


def _id(text: str) -> str:
    if not (name := _name(text)).isprintable() or name in (".", ".."):
        raise ValueError("give printable characters, and more than dots")
    return name


def _label(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (equals and 0 < len(key.strip()) <= _LONGEST_NAME and len(value) <= _LONGEST_NAME):
        raise ValueError(f"write it like team=ml, with up to {_LONGEST_NAME} characters on each side")
    return from_path(key.strip()), from_path(value)


def _variables(settings: list[str]) -> dict[str, str]:
    """No message repeats a setting, because a value may have been typed where the name belongs."""
    variables = {}
    for place, (name, equals, value) in enumerate((setting.partition("=") for setting in settings), start=1):
        if not equals or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise UserError(
                f"--env number {place} is not NAME=VALUE; a name has letters, digits and _, and no digit first"
            )
        if name == "HOME":
            raise UserError("--env cannot set HOME, which is reserved; set it in the environment of `run` itself")
        variables[name] = value
    return variables


def _job(args: argparse.Namespace) -> Job:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command or not command[0]:
        raise UserError("there is no command to run; give it after --, as in `sandbox-exporter run -- make test`")
    if len(labels := dict(args.label)) > _MOST_LABELS:
        raise UserError(f"a run can have {_MOST_LABELS} labels at most; give fewer")
    name = new_id()
    identity = Identity(
        id=args.id or name,
        owner=args.owner,
        workload=args.workload,
        task=args.task,
        origin=Origin(runtime=RUNTIME),
        labels=labels,
    )
    return Job(
        command,
        name,
        identity,
        Size(cpu=args.cpu, memory_bytes=args.memory, pids=args.pids),
        args.timeout,
        _variables(args.env),
        caps_threads=not args.no_thread_caps,
        use_cgroup=not args.no_cgroup,
        detached=args.detach,
        record_file=args.record,
        node=args.node_name,
    )


def run(args: argparse.Namespace, on_record: Callable[[Record], None] = lambda _: None) -> int:
    if sys.platform != "linux":
        raise UserError("`run` needs Linux; run it inside the container or virtual machine")
    job, config = _job(args), options.config(args)
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:  # or a file of ours would become a closed stream
        os.set_inheritable(spare, True)
    os.close(spare)
    if args.record is not None:
        _require_appendable(args.record)
    on_start: Callable[[], None] = lambda: None  # noqa: E731
    if job.detached:
        started, start = os.pipe()
        if supervisor := os.fork():
            os.close(start)
            status = 0 if os.read(started, 1) else os.waitstatus_to_exitcode(os.waitpid(supervisor, 0)[1])
            if status in (0, 126, 127) and not _print_id(job.identity.id):
                return status or 1
            return status
        os.setsid()
        on_start = lambda: _let_go(start)  # noqa: E731

    result = supervise(job, config, args.state_dir, on_start=on_start)
    on_record(result.record)
    for problem in result.problems:
        _say(problem)
    if result.record.reason == "Failed":
        _say(f"{from_path(job.command[0])}: {result.record.message}")
    if not args.quiet:
        _summarise(result.record)
    if args.hub_url:
        from sandbox_exporter.forwarding import forward_once  # slow to import, and seldom needed

        if unsent := forward_once(args.state_dir, args.hub_url):
            _say(unsent)
    if result.interrupt is not None:  # so that a shell's loop stops, as it would for the bare command
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(result.interrupt, signal.SIGINT)
    return result.exit_code


def _print_id(sandbox_id: str) -> bool:
    """The run goes on either way, so its caller must be able to find it."""
    try:
        os.write(1, f"{sandbox_id}\n".encode())  # unbuffered, or the flush at exit would fail again
    except OSError as error:
        _say(f"cannot print the run's id: {error.strerror}; the id is {sandbox_id}")
        return False
    return True


def _let_go(start: int) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for number in (0, 1, 2):
        os.dup2(nothing, number)
    with contextlib.suppress(BrokenPipeError):
        os.write(start, b".")


def _require_appendable(path: str) -> None:
    try:
        os.close(os.open(path, os.O_CREAT | os.O_RDWR | os.O_APPEND, 0o666))
    except OSError as error:
        raise UserError(f"cannot write to {path}: {error.strerror}; give --record a file that you can") from error


def _summarise(record: Record) -> None:
    """Not through `terminal`: importing rich would take longer than all the rest of a short run."""
    usage, limit = record.usage, record.size.memory_bytes
    assert record.reason and record.lifetime is not None
    ending = outcome(record.reason, record.exit_code) + (f" ({record.cause})" if record.cause else "")
    parts = [f"{record.id} {ending} after {format_duration(record.lifetime)}"]
    if usage.cpu_seconds is not None:
        parts.append(f"CPU {format_duration(usage.cpu_seconds)}")
    if usage.memory_peak_bytes is not None:
        peak = f"{'sampled peak' if usage.memory_peak_sampled else 'peak'} {format_size(usage.memory_peak_bytes)}"
        parts.append(f"{peak} of {format_size(limit)}" if limit else peak)
    if victim := next((kill.process for kill in reversed(record.kills) if kill.process), None):
        parts.append(victim_phrase(victim))
    _say(", ".join(parts))
    for finding in record.findings:
        if finding.severity != "info":
            _say(f"{finding.id}: {finding.evidence} {finding.action}")


def _say(line: str) -> None:
    """A closed or full stderr must not change the exit code."""
    with contextlib.suppress(OSError):
        os.write(2, f"sandbox-exporter: {printable(line)}\n".encode())
