import subprocess
import sys
import time

import pytest

import sandbox_exporter
from tests.support.tree import MIB, cpu_stat, memory, memory_events
from tools.waiting import eventually


@pytest.fixture
def job(tree):
    tree.add("job", {"cpu.max": "50000 100000", "memory.max": 512 * MIB, **memory(100 * MIB, peak=400 * MIB)})
    return {"cgroup": "job", "cgroupfs": str(tree.root)}


def test_importing_the_package_imports_nothing_else():
    program = "import sys; before = set(sys.modules); import sandbox_exporter; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "sandbox_exporter\n"
    assert not hasattr(sandbox_exporter, "nothing")


def test_check_and_snapshot(job):
    record = sandbox_exporter.check(**job)
    assert (record.size.cpu, record.usage.cpu_seconds, record.usage.memory_peak_bytes) == (0.5, 2, 400 * MIB)
    now = sandbox_exporter.snapshot(interval=0.01, **job)
    assert (now.cpu_count, now.cpu_used_pct, now.mem_total_mib, now.mem_used_mib) == (0.5, 0, 512, 100)


def test_a_block_is_charged_only_what_happened_in_it(tree, job):
    tree.write("job", {"memory.events": memory_events(kills=3)})
    with sandbox_exporter.measure(interval=0.01, **job) as block:
        tree.write("job", memory(200 * MIB, peak=400 * MIB))
        eventually(lambda: block.usage.memory_peak_bytes == 200 * MIB)
        tree.write("job", {**memory(50 * MIB, peak=400 * MIB), "cpu.stat": cpu_stat(2.5, throttled=1)})
        tree.write("job", {"memory.events": memory_events(kills=4)})
    usage = block.usage
    assert (usage.cpu_seconds, usage.oom_kills) == (0.5, 1)
    assert (usage.memory_peak_bytes, usage.memory_peak_sampled) == (200 * MIB, True)
    assert "oom_child_killed" in [finding.id for finding in block.findings]


def test_a_new_peak_is_the_kernels_and_an_exception_passes_through(tree, job):
    with pytest.raises(KeyError), sandbox_exporter.measure(interval=60, **job) as block:
        tree.write("job", memory(50 * MIB, peak=450 * MIB))
        raise KeyError
    assert (block.usage.memory_peak_bytes, block.usage.memory_peak_sampled) == (450 * MIB, False)


def test_a_cgroup_that_goes_leaves_the_last_values(tree, job):
    with sandbox_exporter.measure(interval=60, **job) as block:
        tree.remove("job")
    assert (block.usage.exact, block.usage.memory_peak_bytes) == (False, 100 * MIB)
    with pytest.raises(sandbox_exporter.UserError, match="no cgroup at"):
        sandbox_exporter.check(**job)


def test_this_sandbox():
    with sandbox_exporter.measure() as block:
        time.sleep(0.05)
    assert block.seconds >= 0.05 and block.usage.memory_peak_bytes > 0
    assert block.record.id == sandbox_exporter.check().id
