"""What a step adds through a local exporter, and the probe against the one-shot snapshot that NeMo Gym documents."""

import asyncio
import os
import statistics
import subprocess
import time

import sandbox_exporter
from sandbox_exporter.probe.script import script
from tests.benchmarks.common import fleet_tree, serve

ROUNDS = 200
SNAPSHOT = """echo "cpu.max=$(cat /sys/fs/cgroup/cpu.max)"; echo "mem.max=$(cat /sys/fs/cgroup/memory.max)"
echo "mem.peak=$(cat /sys/fs/cgroup/memory.peak)"
grep -E "^(usage_usec|nr_throttled|throttled_usec)" /sys/fs/cgroup/cpu.stat
grep -E "^(max|oom|oom_kill)" /sys/fs/cgroup/memory.events; echo "nproc=$(nproc)"
"""


def medians(*actions, rounds=ROUNDS):
    """In milliseconds. In turn, so that a busy spell falls on all of them."""

    def milliseconds(action):
        began = time.perf_counter()
        action()
        return (time.perf_counter() - began) * 1000

    return map(statistics.median, zip(*[list(map(milliseconds, actions)) for _ in range(rounds)], strict=True))


def shell(text):
    return subprocess.run(["sh", "-c", text], capture_output=True).stdout


def steps():
    with fleet_tree(100) as (tree, paths), serve(tree, paths) as serving, asyncio.Runner() as loop:
        client, async_client = sandbox_exporter.Client(serving.url), sandbox_exporter.AsyncClient(serving.url)
        names = iter([os.path.basename(path) for path in paths] * ROUNDS)

        def step():
            with client.step(next(names), "nothing") as marked:
                pass
            assert marked.measured, marked.problem

        async def async_step():
            async with async_client.step(next(names), "nothing") as marked:
                pass
            assert marked.measured, marked.problem

        blocking, awaited, bare = medians(step, lambda: loop.run(async_step()), lambda: serving.request("/-/ready"))
    print(f"a step: {blocking:.1f} ms, or {awaited:.1f} ms awaited; {blocking / bare:.1f} times one empty request")


def probe():
    printed = shell(script())
    reader = sandbox_exporter.Probe(lambda _: printed)
    probed, snapshot, read = medians(lambda: shell(script()), lambda: shell(SNAPSHOT), reader.record)
    print(
        f"the probe, on {reader.record().usage.source}: {probed / snapshot:.2f} times the snapshot's {snapshot:.1f} ms"
    )
    print(f"reading its {len(printed) / 1024:.0f} KiB: {read:.1f} ms")


if __name__ == "__main__":
    steps()
    probe()
