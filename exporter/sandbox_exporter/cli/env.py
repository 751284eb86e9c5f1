"""`env`: shell exports that cap tools' threads at the CPU limit."""

import argparse
import os
import time

from sandbox_exporter.analysis.threads import needs_caps, thread_caps
from sandbox_exporter.cli import options
from sandbox_exporter.errors import UserError
from sandbox_exporter.sources.locate import locate
from sandbox_exporter.sources.procfs import host_cpus

EXAMPLE = 'eval "$(sandbox-exporter env)" && pytest -n auto'


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_one_sandbox(parser)


def run(args: argparse.Namespace) -> int:
    sample = locate(args.cgroupfs, args.procfs, args.cgroup, args.pid).read(time.monotonic())
    if sample.cpu_capacity is None:
        raise UserError(f"cannot read {', '.join(sample.unreadable)}; check the files' permissions and content")
    if not needs_caps(sample, sample.cpu_capacity, host_cpus()):
        print("# No CPU quota, so tools already see the right number of CPUs.")
        return 0
    for name, value in thread_caps(sample.cpu_capacity, os.environ).items():
        print(f"export {name}={value}")
    return 0
