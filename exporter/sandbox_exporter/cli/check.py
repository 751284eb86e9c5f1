"""`check`: one reading of one sandbox, judged on its whole life."""

import argparse

from sandbox_exporter.analysis.findings import worst_rank
from sandbox_exporter.cli import options
from sandbox_exporter.cli.json_output import print_json
from sandbox_exporter.follower import check
from sandbox_exporter.model import SEVERITIES
from sandbox_exporter.sources.locate import locate

EXAMPLE = "sandbox-exporter check --fail-on warning"


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_one_sandbox(parser).add_argument(
        "--from-probe", metavar="FILE", help="read what the script of `probe` printed; - is standard input"
    )
    options.add_config(parser)
    parser.add_argument("--json", action="store_true", help="print the record")
    parser.add_argument(
        "--fail-on",
        nargs="?",
        const="warning",
        choices=SEVERITIES,
        type=str.lower,
        help="exit with 1 on a finding this severe or worse (default: warning)",
    )


def run(args: argparse.Namespace) -> int:
    if args.from_probe is None:
        record, sample = check(locate(args.cgroupfs, args.procfs, args.cgroup, args.pid), options.config(args))
    else:
        from sandbox_exporter.probe.sandbox import check_file

        record, sample = check_file(args.from_probe, options.config(args))
    if args.json:
        print_json(record)
    else:
        from sandbox_exporter.cli import terminal  # rich is slow to import

        terminal.console().print(terminal.describe(record, sample))
    return int(args.fail_on is not None and worst_rank(record.findings) > SEVERITIES.index(args.fail_on))
