"""How late streams and events are, while 1,000 sandboxes are scraped all the time."""

import contextlib
import re
import resource
import selectors
import socket
import subprocess
import sys
import time
from collections import Counter
from itertools import pairwise

from tests.benchmarks.common import dice, fleet_tree, overwrite, percentile, serve
from tests.support.exporter import events
from tests.support.tree import memory_events

# Its period is no multiple of the tick's, so scrapes fall on ticks too.
SCRAPER = """
import sys, time
from tests.benchmarks.common import fetch
for _ in range(400):
    fetch(int(sys.argv[1]))
    time.sleep(0.43)
"""


@contextlib.contextmanager
def scraped(exporter):
    with subprocess.Popen([sys.executable, "-c", SCRAPER, str(exporter.port)]) as scraper:
        try:
            yield
        finally:
            scraper.terminate()


def streams(exporter, clients=2000, seconds=30):
    arrivals = {}
    with contextlib.ExitStack() as stack, selectors.DefaultSelector() as selector:
        for _ in range(clients):
            client = stack.enter_context(socket.create_connection(("127.0.0.1", exporter.port)))
            client.sendall(b"GET /metrics/watch HTTP/1.1\r\nHost: localhost\r\n\r\n")
            selector.register(client, selectors.EVENT_READ, arrivals.setdefault(client, []))
        began = time.time() + 3
        while time.time() < began + seconds + 1:
            for key, _ in selector.select(0.1):
                key.data.append((key.fileobj.recv(65536), time.time()))
    seen = [
        [
            (stamp, at)
            for data, at in each
            for stamp in (int(ms) / 1000 for ms in re.findall(rb'"timestamp":(\d+)', data))
        ]
        for each in arrivals.values()
    ]
    seen = [[(stamp, at) for stamp, at in each if began <= stamp < began + seconds] for each in seen]
    ticks = sorted(Counter(stamp for each in seen for stamp, _ in each))
    # The grid on which ticks were due: no tick is early, so the earliest one fixes it.
    due = min(stamp - round(stamp - ticks[0]) for stamp in ticks)
    lateness = [at - due - round(stamp - ticks[0]) for each in seen for stamp, at in each]
    missed = len(ticks) * clients - len(lateness) + clients * sum(round(b - a) - 1 for a, b in pairwise(ticks))
    print(
        f"{clients:,} streams, {len(ticks)} ticks: {missed} missed; after the tick was due, half within "
        f"{percentile(lateness, 0.5) * 1e3:.0f} ms and 99% within {percentile(lateness, 0.99) * 1e3:.0f} ms"
    )


def kills(exporter, tree, paths):
    delays = []
    with exporter.open("/v1/events") as response:
        news = events(response)
        for path in paths:
            time.sleep(dice.uniform(0, 0.06))
            began = time.perf_counter()
            overwrite(tree, path, {"memory.events": memory_events(kills=1)})
            event = next(news)
            delays.append(time.perf_counter() - began)
            assert (event["event"], event["data"]["id"]) == ("oom_kill", path.partition("/")[2]), event
    print(
        f"{len(delays)} OOM kills to /v1/events: half within {percentile(delays, 0.5) * 1e3:.1f} ms, "
        f"99% within {percentile(delays, 0.99) * 1e3:.1f} ms"
    )


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with fleet_tree(1000) as (tree, paths), serve(tree, paths) as exporter, scraped(exporter):
        streams(exporter)
        kills(exporter, tree, paths[:500])


if __name__ == "__main__":
    main()
