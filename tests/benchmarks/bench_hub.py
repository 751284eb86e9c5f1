"""The hub on PostgreSQL: intake, the delay of an end, and reads at many records against the same at 10,000.

`python -m tests.benchmarks.bench_hub COUNT` takes another size than 5,000,000. A fifth of them are one workload's.
"""

import contextlib
import gzip
import itertools
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
from msgspec.structs import replace

from sandbox_exporter.clock import to_iso
from tests.benchmarks.bench_records import entry, pod_of
from tests.benchmarks.common import connect, cpu_seconds, dice, fetch, fleet_tree, percentile, serve
from tests.hub.hubs import Hub
from tests.support.exporter import COMMAND, environment
from tools.postgresql import PostgreSQL, sql

SMALL, BATCH, ENDS, ROUNDS = 10_000, 500, 300, 300
SECONDS_APART = 3600 / 50_000


def batch(first, count):
    """The records from that number on, of `count` that end at the planned rate, up to now."""
    records = []
    for number in range(first, first + BATCH):
        end = time.time() - (count - number) * SECONDS_APART
        records.append(replace(entry(number).record, started_at=to_iso(end - 60), ended_at=to_iso(end)))
    return gzip.compress(msgspec.json.encode(records), 1)


def fill(hub, url, count):
    def send(first):
        assert hub.send(batch(first, count)).json()["accepted"] == BATCH

    began, cpu = time.monotonic(), cpu_seconds(hub.process.pid)
    with ThreadPoolExecutor(3) as senders:
        list(senders.map(send, range(0, count, BATCH)))
    rate, ours = count / (time.monotonic() - began), cpu_seconds(hub.process.pid) - cpu
    backends = sql(url, "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle'")
    theirs = sum(cpu_seconds(pid) for (pid,) in backends)
    sql(url, "VACUUM ANALYZE")
    ((size,),) = sql(url, "SELECT sum(pg_total_relation_size(relid)) FROM pg_partition_tree('records')")
    print(f"{count:,} records: {rate:,.0f} a second go in; {size / count:.0f} bytes each")
    print(f"  CPU for each: {1e6 * ours / count:.0f} µs in the hub, {1e6 * theirs / count:.0f} µs in PostgreSQL")


def reads(stack, hub, count):
    connection = stack.enter_context(contextlib.closing(connect(hub.port)))
    numbers = itertools.cycle([dice.randrange(count) for _ in range(3 * ROUNDS)])

    def get(path):
        assert b'"error"' not in fetch(hub.port, f"/v1/sandboxes{path}", connection)

    return {
        "a lookup by id": lambda: get(f"/{pod_of(next(numbers))}.main"),
        "a page by workload": lambda: get("?workload=w3"),
        "a page by three filters": lambda: get("?team=team-1&workload=w0&reason=OOMKilled&limit=10"),
        "a search for one pod": lambda: get(f"?q={pod_of(next(numbers))}"),
        "a search that all match": lambda: get("?q=pod"),
    }


def delays(hub):
    with fleet_tree(ENDS) as (tree, paths), serve(tree, paths, "--hub.url", hub.url), ThreadPoolExecutor(50) as pool:

        def delay(path, began):
            hub.request(f"/v1/sandboxes/{path.partition('/')[2]}/wait", method="POST", body={"appear": True})
            return time.monotonic() - began

        waits = []
        for path in paths:
            tree.end(path)
            waits.append(pool.submit(delay, path, time.monotonic()))
            time.sleep(SECONDS_APART)
        seconds = [each.result() for each in waits]
    median, most = statistics.median(seconds), percentile(seconds, 0.99)
    print(f"an end can be read on the hub after {median:.2f} s; 99% within {most:.2f} s")


def report(hub):
    began, hub_cpu = time.monotonic(), cpu_seconds(hub.process.pid)
    command = [*COMMAND, "report", "--url", hub.url, "--workload", "w3", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment()) as process:
        runs = msgspec.json.decode(process.stdout.read())["runs"]
        usage = os.wait4(process.pid, 0)[2]
    ours, theirs = usage.ru_utime + usage.ru_stime, cpu_seconds(hub.process.pid) - hub_cpu
    print(f"report on {runs:,} runs: {time.monotonic() - began:.1f} s and {usage.ru_maxrss / 1024:.0f} MiB")
    print(f"  CPU: {ours:.1f} s its own, {theirs:.1f} s the hub's")


def main(large=5_000_000):
    with contextlib.ExitStack() as stack:
        postgresql, hubs = stack.enter_context(PostgreSQL("shared_buffers=1GB", "max_wal_size=4GB")), {}
        for count in (SMALL, large):
            hubs[count] = stack.enter_context(Hub(database=(url := postgresql.new_database())))
            fill(hubs[count], url, count)
        work = [reads(stack, hub, count) for count, hub in hubs.items()]
        for name in work[0]:
            times = ([], [])
            for _ in range(ROUNDS):
                for each, by_name in dice.sample(list(zip(times, work, strict=True)), 2):
                    began = time.perf_counter()
                    by_name[name]()
                    each.append(time.perf_counter() - began)
            few, many = map(statistics.median, times)
            print(f"{name}: {few * 1e3:.1f} ms at {SMALL:,}, {many * 1e3:.1f} at {large:,}; {many / few:.2f} times")
        delays(hubs[large])
        report(hubs[large])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
