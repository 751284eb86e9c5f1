"""The `sandbox-exporter` command.

Each command is a module with `EXAMPLE`, `configure(parser)` and `run(args)`. Only the chosen one is imported,
because `check` and `env` are started inside sandboxes, where every millisecond is the user's.
"""

import argparse
import contextlib
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from sandbox_exporter import __version__
from sandbox_exporter.errors import UserError
from sandbox_exporter.text import printable

COMMANDS = {
    "serve": "Serve metrics, records and the live page",
    "hub": "Keep the records of many nodes in one place, and serve them",
    "check": "Read one sandbox once, and say what the numbers mean",
    "probe": "Print a shell script that reads a sandbox from inside",
    "env": "Print shell exports that cap tools' threads at the CPU limit",
    "run": "Run one command as a sandbox, and keep its record",
    "sandboxes": "List, inspect, wait for and remove sandboxes",
    "record": "Log a stream of snapshots to JSON Lines",
    "report": "Suggest limits from past runs, and count their OOM kills",
    "top": "Show the fleet live in the terminal",
    "rules": "Print the alert rules with your thresholds",
}


class _StoreOnce(argparse.Action):
    """argparse would keep the last of two values, and say nothing of the first."""

    _given = False

    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, flag: str | None = None) -> None:
        if self._given and values != getattr(namespace, self.dest):
            raise argparse.ArgumentError(self, "it cannot be repeated, so give it once")
        self._given = True
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _StoreOnce)

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        sys.stdout.flush()  # here, where a failure to write the help can still be reported
        super().exit(status, message)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}; see `{self.prog} --help`")


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = _Parser(prog="sandbox-exporter", description="What each sandbox is getting and using, and why it ended.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in [chosen] if chosen in COMMANDS else COMMANDS:
        command = commands.add_parser(
            name,
            help=COMMANDS[name],
            description=f"{COMMANDS[name]}.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        if name == chosen:
            module = importlib.import_module(f"sandbox_exporter.cli.{name}")
            command.epilog = f"example:\n  {module.EXAMPLE}"
            command.set_defaults(run=module.run)
            module.configure(command)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    sys.stdout = sys.stdout or io.TextIOWrapper(io.BytesIO())  # it is None where the caller has closed it
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args = _parser(arguments[0] if arguments else None).parse_args(arguments)
        status: int = args.run(args)
        sys.stdout.flush()
    except UserError as error:
        return _fail(str(error))
    except BrokenPipeError:
        _drop_unwritten_output()
        return 141
    except OSError as error:  # each command names its own files' errors, which leaves its output's
        return _fail(f"cannot finish: {error}; check the file or the disk that the output goes to")
    except KeyboardInterrupt:
        return 130
    return status


def _fail(message: str) -> int:
    _drop_unwritten_output()
    with contextlib.suppress(OSError):
        print(f"sandbox-exporter: {printable(message)}", file=sys.stderr)
    return 2


def _drop_unwritten_output() -> None:
    """Python flushes again as it exits, and would report that failure too."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
