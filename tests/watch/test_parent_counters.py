"""Recovering a removed cgroup's use from its parent."""

import asyncio
from collections import Counter

from sandbox_exporter.app import App
from sandbox_exporter.clock import Clock
from sandbox_exporter.config import Config
from sandbox_exporter.runtimes.scope import Scope
from sandbox_exporter.watch import parent_counters
from tests.support.tree import cpu_stat, memory_events

SIBLINGS = 500


async def test_a_large_fleet_is_read_a_slice_at_a_time(tree, monkeypatch):
    for number in range(SIBLINGS + 1):
        tree.add(f"jobs/{number}")
    tree.write("jobs", {"cpu.stat": cpu_stat(2 * SIBLINGS + 2)})
    scope = Scope(cgroupfs=str(tree.root), discover=("jobs/*",))
    async with App(scope, Config(), state_dir=None, clock=Clock()).running() as node:
        turn, reads, read = 0, Counter(), parent_counters._read
        monkeypatch.setattr(parent_counters, "_read", lambda path: reads.update([turn]) or read(path))
        sandbox = node.fleet.series.get("0")
        tree.write("jobs", {"cpu.stat": cpu_stat(2 * SIBLINGS + 5), "memory.events": memory_events(kills=1)})
        tree.remove("jobs/0")
        while not sandbox.final:
            turn += 1
            await asyncio.sleep(0)
    assert (sandbox.final.reason, sandbox.final.usage.cpu_seconds) == ("OOMKilled", 5)
    assert reads.total() > SIBLINGS
    assert max(reads.values()) <= 102
