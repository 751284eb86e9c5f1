"""`probe`: prints the shell script that reads a sandbox from inside."""

import argparse
import os

from sandbox_exporter.cli import options
from sandbox_exporter.probe.script import script

EXAMPLE = "sandbox-exporter probe | docker exec -i CONTAINER sh | sandbox-exporter check --from-probe -"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--machine", action="store_true", help="read the whole machine, as for a virtual machine")
    options.add_roots(parser)


def run(args: argparse.Namespace) -> int:
    cgroupfs = args.cgroupfs and os.path.abspath(args.cgroupfs)  # the script changes its folder
    print(script(cgroupfs=cgroupfs, procfs=os.path.abspath(args.procfs), machine=args.machine), end="")
    return 0
