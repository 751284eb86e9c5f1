"""The database at 1,000,000 records, against the same at 10,000."""

import contextlib
import itertools
import os
import statistics
import tempfile
import time

from sandbox_exporter.model import Origin, Record, Size, Usage
from sandbox_exporter.records.database import Database, Entry
from tests.benchmarks.common import dice

NO_CAP = 1 << 60


def entry(number):
    record = Record(
        id=f"sbx-{number * 2654435761 % 2**48:012x}",
        uid=f"{number:012x}{dice.getrandbits(48):012x}",
        owner=f"team-{dice.randrange(4)}",
        workload=f"w{dice.randrange(5)}",
        phase="terminated",
        reason="OOMKilled" if dice.random() < 0.05 else "Exited",
        started_at="2027-01-02T10:00:00.120Z",
        ended_at="2027-01-02T10:00:02.480Z",
        source=Origin(runtime="containerd", pod=f"pod-{number}", container_id=f"{dice.getrandbits(256):064x}"),
        size=Size(cpu=4, memory_bytes=1 << 34),
        usage=Usage(cpu_seconds=dice.random() * 100, memory_peak_bytes=dice.getrandbits(32), oom_kills=0),
    )
    return Entry(record, number)


def jobs(database, count):
    numbers = itertools.count(count)
    rare = {"owner": "team-1", "workload": "w2", "reason": "OOMKilled"}
    return {
        "read one record": lambda: database.newest(entry(dice.randrange(count // 2, count)).record.id),
        "write one record": lambda: database.save([entry(next(numbers))]),
        "a page by workload": lambda: database.page(
            {"workload": "w3"}, limit=50, cursor=dice.randrange(count // 2, count)
        ),
        "a page by three filters": lambda: database.page(rare, limit=15),
        "the running": lambda: database.page({"phase": "running", "owner": "team-1"}, limit=50),
        "a filter that matches nothing": lambda: database.page(rare | {"reason": "Timeout"}, limit=50),
        "prune a batch": lambda: database.prune(before=count, max_bytes=NO_CAP),
    }


def main():
    with contextlib.ExitStack() as stack:
        work = []
        for count in (10_000, 1_000_000):
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            with contextlib.closing(Database.open(folder)) as database:  # closing empties the write-ahead log
                for start in range(0, count, 10_000):
                    database.save(map(entry, range(start, start + 10_000)))
            database = stack.enter_context(contextlib.closing(Database.open(folder)))
            work.append(jobs(database, count))
        print(f"{os.path.getsize(database.path) / count:.0f} bytes a record")
        for name in work[0]:
            times = ([], [])
            for _ in range(20 if "prune" in name else 300):
                for each, by_name in dice.sample(list(zip(times, work, strict=True)), 2):
                    began = time.perf_counter()
                    by_name[name]()
                    each.append(time.perf_counter() - began)
            small, large = map(statistics.median, times)
            print(
                f"{name}: {small * 1e6:,.0f} µs at 10,000, {large * 1e6:,.0f} at 1,000,000; {large / small:.2f} times"
            )


if __name__ == "__main__":
    main()
