"""The database at 1,000,000 records, against the same at 10,000."""

import contextlib
import itertools
import os
import statistics
import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

from sandbox_exporter.model import Origin, Record, Size, Usage
from sandbox_exporter.model.identity import new_uid
from sandbox_exporter.store.base import Entry, Selection
from sandbox_exporter.store.sqlite import SqliteStore
from tests.benchmarks.common import connect, dice, fetch
from tests.support.exporter import Exporter

NO_CAP = 1 << 60
ROUNDS = 1000
# Each pair of these is common, and the three never come together.
NO_MATCH = {"owner": "team-0", "workload": "w0", "reason": "OOMKilled"}
RARE = NO_MATCH | {"owner": "team-1"}


def pod_of(number):
    return f"pod-{number * 2654435761 % 2**32:08x}"


def entry(number, newest=0):
    """As from Kubernetes, with three names that come in no order."""
    owner, workload = f"team-{dice.randrange(4)}", f"w{dice.randrange(5)}"
    killed = dice.random() < 0.05 and (owner, workload) != (NO_MATCH["owner"], NO_MATCH["workload"])
    record = Record(
        id=f"{pod_of(number)}.main",
        uid=new_uid(),
        owner=owner,
        workload=workload,
        task=f"{'old' if number < 0.9 * newest else 'new'}-task-{number % 500}",
        phase="terminated",
        reason="OOMKilled" if killed else "Exited",
        started_at="2027-01-02T10:00:00.120Z",
        ended_at="2027-01-02T10:00:02.480Z",
        source=Origin(runtime="containerd", pod=pod_of(number), container_id=f"{dice.getrandbits(256):064x}"),
        size=Size(cpu=4, memory_bytes=1 << 34),
        usage=Usage(cpu_seconds=dice.random() * 100, memory_peak_bytes=dice.getrandbits(32), oom_kills=0),
    )
    return Entry(record, number)


def fill(folder, count):
    """A quarter more are written and then pruned, so that the sweep of names is as far behind as it gets."""
    with contextlib.closing(SqliteStore.open(folder)) as database:  # closing empties the write-ahead log
        for start in range(-count // 4, count, 2500):
            database.save(entry(number, count) for number in range(start, start + 2500))
        size = os.path.getsize(database.path) / (1.25 * count)
        while database.prune(before=0, max_bytes=NO_CAP):
            pass
    return size


def jobs(stack, folder, count):
    database = stack.enter_context(contextlib.closing(SqliteStore.open(folder)))
    Path(folder, "config.yml").write_text("records: {max_age: 100000d}")
    exporter = stack.enter_context(Exporter("--config.file", f"{folder}/config.yml", state_dir=folder))
    connection = stack.enter_context(contextlib.closing(connect(exporter.port)))
    fresh = iter([entry(number) for number in range(count, count + ROUNDS)])
    newer = itertools.cycle([dice.randrange(count // 2, count) for _ in range(9 * ROUNDS)])

    def get(path):
        assert b'"error"' not in fetch(exporter.port, f"/v1/sandboxes{path}", connection)

    return {
        "GET one record": lambda: get(f"/{pod_of(next(newer))}.main"),
        "GET a page by workload": lambda: get(f"?workload=w3&cursor={next(newer)}"),
        "GET a page by three filters": lambda: get(f"?{urlencode(RARE)}&limit=10&cursor={next(newer)}"),
        "read one record": lambda: database.newest(f"{pod_of(next(newer))}.main").id,
        "a page by workload": lambda: database.page(Selection({"workload": "w3"}), limit=50, cursor=next(newer)),
        "a page by three filters": lambda: database.page(Selection(RARE), limit=10, cursor=next(newer)),
        "the running": lambda: database.page(Selection({"phase": "running", "owner": "team-1"}), limit=50),
        "filters that match nothing": lambda: database.page(Selection(NO_MATCH), limit=50),
        "write one record": lambda: database.save([next(fresh)]),
        "prune a batch": lambda: database.prune(before=count, max_bytes=NO_CAP),
    }


def read_into_cache(folder):
    """Or the ratio would be the disk's: some hosts drop file pages within a minute."""
    with open(f"{folder}/records.db", "rb") as file:
        while file.read(1 << 20):
            pass


def searches(folder):
    """From a prefix that nothing has, through one that nearly all but the newest have, to one that all have."""
    with contextlib.closing(SqliteStore.open(folder)) as database:
        for prefix in ("nothing", pod_of(77), "pod-1a", "pod-1", "old-task-7", "old", "pod"):
            began, cpu = time.perf_counter(), time.process_time()
            found = len(database.page(Selection(q=prefix), limit=50).records)
            took, cpu = 1000 * (time.perf_counter() - began), 1000 * (time.process_time() - cpu)
            print(f"search for {prefix!r} at 1,000,000: {found} found in {took:.1f} ms, {cpu:.1f} ms of CPU")


def main():
    with contextlib.ExitStack() as stack:
        folders = {count: stack.enter_context(tempfile.TemporaryDirectory()) for count in (10_000, 1_000_000)}
        for count, folder in folders.items():
            print(f"{count:,} records: {fill(folder, count):.0f} bytes each")
        os.sync()
        for folder in folders.values():
            read_into_cache(folder)
        searches(folders[1_000_000])
        work = [jobs(stack, folder, count) for count, folder in folders.items()]
        for name in work[0]:
            times = ([], [])
            for _ in range(20 if "prune" in name else ROUNDS):
                for each, by_name in dice.sample(list(zip(times, work, strict=True)), 2):
                    began = time.perf_counter()
                    by_name[name]()
                    each.append(time.perf_counter() - began)
            small, large = map(statistics.mean, times)  # a median would leave out the checkpoints
            print(
                f"{name}: {small * 1e6:,.0f} µs at 10,000, {large * 1e6:,.0f} at 1,000,000; {large / small:.2f} times"
            )


if __name__ == "__main__":
    main()
