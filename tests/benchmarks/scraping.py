"""What one fresh scrape with gzip costs a server."""

import contextlib
import gzip
import statistics
import sys
import time

from tests.benchmarks.common import busy_files, connect, cpu_seconds, fetch, overwrite, serve
from tests.support.exporter import descriptor_limit

# With the tick off, the scrape is the first to read and parse each change, and nothing else is on its bill.
NO_TICK = (
    sys.executable,
    "-c",
    "import sys; from sandbox_exporter import app; from sandbox_exporter.cli.main import main;"
    "app.TICK_SECONDS = 3600; main(sys.argv[4:])",
)


def scrape_cost(pid, port, connection=None):
    """The CPU seconds, and the number of series."""
    before = cpu_seconds(pid)
    body = fetch(port, connection=connection)
    time.sleep(0.005)  # for the server to finish with the request
    used = cpu_seconds(pid) - before
    return used, sum(not line.startswith(b"#") for line in gzip.decompress(body).splitlines())


@contextlib.contextmanager
def changing_fleet(tree, paths, *, descriptors=None):
    """Gives a function that changes every sandbox's files to those of a step, and then takes the cost of a scrape."""
    limit = descriptor_limit(descriptors) if descriptors else ()
    present = {file.name for file in (tree.root / paths[0]).iterdir()}
    with (
        serve(tree, paths, prefix=(*limit, *NO_TICK), timeout=900) as exporter,
        contextlib.closing(connect(exporter.port)) as connection,
    ):

        def cost(step):
            for path in paths:
                overwrite(tree, path, {name: text for name, text in busy_files(step).items() if name in present})
            return scrape_cost(exporter.process.pid, exporter.port, connection)

        fetch(exporter.port, connection=connection)
        yield cost


def medians(costs, rounds):
    """Each one's CPU seconds and series. They take turns, so that a busy spell falls on all."""
    by_round = [[cost(step) for cost in costs] for step in range(2, rounds + 2)]
    return [tuple(map(statistics.median, zip(*each, strict=True))) for each in zip(*by_round, strict=True)]
