"""The CPU time of a fresh scrape with gzip, against an ordinary prometheus-client collector on the same files."""

import contextlib
import subprocess
import sys

from tests.benchmarks.common import fleet_tree
from tests.benchmarks.scraping import changing_fleet, medians, scrape_cost


@contextlib.contextmanager
def ordinary_collector(tree):
    command = [sys.executable, "-m", "tests.benchmarks.ordinary_collector", tree.root]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            port = int(process.stdout.readline())
            yield lambda step: scrape_cost(process.pid, port)
        finally:
            process.terminate()


def measure(count, rounds):
    with fleet_tree(count) as (tree, paths), changing_fleet(tree, paths) as ours, ordinary_collector(tree) as theirs:
        (our_cpu, our_series), (their_cpu, their_series) = medians([ours, theirs], rounds)
    our_each, their_each = our_cpu / our_series, their_cpu / their_series
    print(
        f"{count:,} sandboxes: {our_cpu * 1e3:.2f} ms for {our_series:,.0f} series, {our_each * 1e6:.2f} µs each; "
        f"ordinary {their_cpu * 1e3:.2f} ms for {their_series:,.0f}, {their_each * 1e6:.2f} µs each; "
        f"ratio 1/{their_each / our_each:.1f}"
    )


def main():
    measure(1, 100)
    measure(1000, 21)


if __name__ == "__main__":
    main()
