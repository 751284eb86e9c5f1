"""100,000 sandboxes at 200 a second: every end is counted, and memory and descriptors stay flat."""

import sys
import time

import psutil

from tests.benchmarks.common import cpu_seconds, fleet_tree, resident_mib, serve
from tests.support.churn import churn


def main(total=100_000):
    with fleet_tree(0) as (tree, paths):
        tree.add("jobs")
        with serve(tree, paths) as exporter:
            pid, killed, began = exporter.process.pid, 0, time.monotonic()
            for done in range(0, total, total // 10):
                killed += churn(tree, [f"s{done + number}" for number in range(total // 10)], per_second=200)
                scrape = exporter.scrape()
                print(
                    f"{done + total // 10:,}: {resident_mib(pid):.1f} MiB, {psutil.Process(pid).num_fds()} descriptors"
                )
            seconds = time.monotonic() - began
            ends, kills = (scrape.total("sandbox_fleet_ended_total", **only) for only in ({}, {"reason": "OOMKilled"}))
            print(
                f"{total / seconds:.0f} a second at {cpu_seconds(pid) / seconds:.0%} of a core: "
                f"{ends:,.0f} ends of {total:,}, "
                f"{kills:,.0f} OOM ends of {killed:,}, {len(exporter.records()):,} records, "
                f"{scrape.value('sandbox_exporter_inexact_ends_total'):.0f} inexact"
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
