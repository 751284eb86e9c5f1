"""The CPU time of a fresh scrape with gzip, against an ordinary prometheus-client collector on the same files."""

import contextlib
import gzip
import statistics
import subprocess
import sys
import time

from tests.benchmarks.common import busy_files, connect, cpu_seconds, fetch, fleet_tree, overwrite, serve

# With the tick off, the scrape is the first to read and parse each change, and nothing else is on its bill.
NO_TICK = (
    sys.executable,
    "-c",
    "import sys; from sandbox_exporter.fleet import monitor; from sandbox_exporter.cli.main import main;"
    "monitor.TICK_SECONDS = 3600; main(sys.argv[4:])",
)


def scrape_cost(pid, port, connection=None):
    before = cpu_seconds(pid)
    body = fetch(port, connection=connection)
    time.sleep(0.005)  # for the server to finish with the request
    used = cpu_seconds(pid) - before
    return used, sum(not line.startswith(b"#") for line in gzip.decompress(body).splitlines())


@contextlib.contextmanager
def ordinary_collector(tree):
    command = [sys.executable, "-m", "tests.benchmarks.ordinary_collector", tree.root]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield process.pid, int(process.stdout.readline())
        finally:
            process.terminate()


def measure(count, rounds, *, descriptors=None):
    """Prints the comparison, and gives our CPU seconds for one scrape."""
    limit = ("sh", "-c", f'ulimit -n {descriptors}; exec "$@"', "sh") if descriptors else ()
    with (
        fleet_tree(count) as (tree, paths),
        serve(tree, paths, prefix=(*limit, *NO_TICK)) as exporter,
        ordinary_collector(tree) as yardstick,
        contextlib.closing(connect(exporter.port)) as connection,
    ):
        fetch(exporter.port, connection=connection)
        ours, theirs = [], []
        for step in range(2, rounds + 2):
            for path in paths:
                overwrite(tree, path, busy_files(step))
            ours.append(scrape_cost(exporter.process.pid, exporter.port, connection))
            theirs.append(scrape_cost(*yardstick))
    (our_cpu, our_series), (their_cpu, their_series) = (
        map(statistics.median, zip(*each, strict=True)) for each in (ours, theirs)
    )
    our_each, their_each = our_cpu / our_series, their_cpu / their_series
    print(
        f"{count:,} sandboxes{f' with {descriptors} descriptors' if descriptors else ''}: "
        f"{our_cpu * 1e3:.2f} ms for {our_series:,.0f} series, {our_each * 1e6:.2f} µs each; "
        f"ordinary {their_cpu * 1e3:.2f} ms for {their_series:,.0f}, {their_each * 1e6:.2f} µs each; "
        f"ratio 1/{their_each / our_each:.1f}"
    )
    return our_cpu


def main():
    measure(1, 100)
    thousand, starved = measure(1000, 11), measure(1000, 5, descriptors=1024)
    if "--small" not in sys.argv:
        large = measure(10_000, 3)
        print(
            f"10,000 against 1,000: {large / thousand:.1f} times; with both short of descriptors: {large / starved:.1f}"
        )


if __name__ == "__main__":
    main()
