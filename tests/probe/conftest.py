import pytest

from tests.probe.sandboxes import Inside
from tests.support.tree import MIB, cpu_stat, memory


@pytest.fixture
def box(tree):
    limits = {"cpu.max": "50000 100000", "memory.max": 512 * MIB, "pids.max": 100, "cgroup.procs": "7"}
    tree.add("box", {**limits, "cpu.stat": cpu_stat(9, throttled=1), **memory(100 * MIB, peak=400 * MIB)})
    inside = Inside(tree)
    inside.process(7, "agent")
    return inside
