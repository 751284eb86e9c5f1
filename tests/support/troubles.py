"""A small fleet with one sandbox in each state that the page and `top` must tell apart."""

from tests.support.tree import MIB, cpu_stat, memory

LIMITED = {"cpu.max": "50000 100000", "memory.max": 512 * MIB}
THROTTLED = {"cpu.stat": cpu_stat(3, throttled=9, periods=100, throttled_periods=90)}


def mixed_fleet(tree, exporter):
    """Adds `calm`, `full`, `slow` and `roomy`, which run on, and `killed`."""
    tree.add("jobs/calm", LIMITED)
    tree.add("jobs/full", LIMITED | memory(490 * MIB))
    tree.add("jobs/slow", LIMITED | THROTTLED | memory(20 * MIB))
    tree.add("jobs/roomy", memory(900 * MIB))
    tree.add("jobs/killed", LIMITED | memory(512 * MIB))
    for name in ("calm", "full", "slow", "roomy", "killed"):
        exporter.running(name)
    tree.oom("jobs/killed")
    exporter.ended("killed")
