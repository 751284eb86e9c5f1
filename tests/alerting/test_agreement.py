"""The findings and the rules are given the same sandboxes, through the fleet and its page, and must agree."""

import pytest

from sandbox_exporter.config import Config, Series
from tests.alerting.promql import ALERTS
from tests.alerting.replay import equals, replay, scraped
from tests.exposition.node import Node, holding
from tests.support.tree import MIB

END = 150
# The alerts that stand for each finding. A busy sandbox is healthy, so SandboxCPUHigh has no finding.
ALERTS_OF = {
    "cpu_throttled": ("CPUThrottled",),
    "cpu_throttled:critical": ("CPUThrottledSeverely",),
    "cpu_fanout": ("CPUFanOut",),
    "cpu_starved": ("CPUStarved",),
    "memory_ceiling": ("MemoryHigh", "MemoryHeadroomLow", "MemoryThrashing"),
    "memory_stalled": ("MemoryStalled",),
    "memory_unlimited": ("MemoryUnlimited",),
    "disk_full": ("DiskAlmostFull",),
    "pids_exhausted": ("PidsHigh", "ForksRefused"),
    "pids_exhausted:critical": ("ForksRefused",),
}
HALF_A_CPU = {"cpu_limit": 0.5, "cpu_capacity": 0.5}
AT_LIMIT = {"memory_usage": 1000 * MIB, "memory_peak": 1000 * MIB}
MACHINE = {"source": "psutil", "memory_peak": None}
# Each sandbox's rates, its levels, and the findings that it should have.
SANDBOXES = {
    "healthy": ({}, {}, ""),
    "busy": ({"cpu_usage": 0.99}, {}, ""),
    "barely throttled": ({"cpu_usage": 0.96, "cpu_throttled": 0.04}, {}, ""),
    "throttled": ({"cpu_usage": 0.94, "cpu_throttled": 0.06}, {}, "cpu_throttled"),
    "one loop": ({"cpu_throttled": 0.48, "cpu_stalled": 0.48}, HALF_A_CPU, "cpu_throttled cpu_throttled:critical"),
    "four loops": ({"cpu_throttled": 3.5}, HALF_A_CPU, "cpu_throttled cpu_throttled:critical cpu_fanout"),
    "shared quota": ({"cpu_usage": 0.02, "cpu_quota_usage": 0.96, "cpu_throttled": 0.04}, {}, ""),
    "starved": ({"cpu_stalled": 0.2}, {}, "cpu_starved"),
    "barely waiting": ({"cpu_stalled": 0.15}, {}, ""),
    "nearly idle and waiting": ({"cpu_usage": 0.01, "cpu_stalled": 0.03}, {}, ""),
    "quota inside": ({"cpu_stalled": 0.45, "cpu_throttled_elsewhere": 0.45}, {}, ""),
    "quota inside and starved": ({"cpu_stalled": 0.45, "cpu_throttled_elsewhere": 0.1}, {}, "cpu_starved"),
    "starved on an old kernel": ({"cpu_waiting": 0.4}, {}, "cpu_starved"),
    "waiting for itself": ({"cpu_usage": 0.95, "cpu_waiting": 0.9}, {}, ""),
    "a machine that waits": ({"cpu_waiting": 0.4}, MACHINE | holding(100, None), ""),
    "89% held": ({}, holding(890), ""),
    "91% held": ({}, holding(910), "memory_ceiling"),
    "85% held and hitting the limit": ({"memory_max_events": 5}, holding(850) | AT_LIMIT, "memory_ceiling"),
    "page cache": ({"memory_max_events": 50}, AT_LIMIT, ""),
    "no headroom": ({}, {"memory_headroom": 50 * MIB}, "memory_ceiling"),
    "thrashing": ({"memory_stalled": 0.3, "memory_refaults": 900}, AT_LIMIT, "memory_ceiling"),
    "streaming": ({"memory_stalled": 0.3, "memory_refaults": 100}, AT_LIMIT, ""),
    "past memory.high": ({"memory_stalled": 0.66}, holding(100, None) | {"memory_high": 100 * MIB}, "memory_stalled"),
    "bouncing off memory.high": (
        {"memory_stalled": 0.3, "memory_high_events": 5},
        {"memory_high": 200 * MIB},
        "memory_stalled",
    ),
    "under memory.high": ({"memory_stalled": 0.3}, {"memory_high": 200 * MIB}, ""),
    "swapping": ({"memory_stalled": 0.33}, {"memory_swap": 50 * MIB}, "memory_stalled"),
    "swap at rest": ({"memory_stalled": 0.02}, {"memory_swap": 50 * MIB}, ""),
    "97% of the host": ({}, holding(15900, None), "memory_unlimited"),
    "40% of the host": ({}, holding(6500, None), ""),
    "60% of the host, with a limit": ({}, holding(9800, 16000), ""),
    "60% of a machine": ({}, holding(9800, None) | MACHINE, ""),
    "97% of a machine": ({}, holding(15900, None) | MACHINE, "memory_ceiling"),
    "half a disk": ({}, {"disk_size": 1000, "disk_available": 500}, ""),
    "a full disk": ({}, {"disk_size": 1000, "disk_available": 50}, "disk_full"),
    "90 tasks": ({}, {"pids": 90}, ""),
    "91 tasks": ({}, {"pids": 91}, "pids_exhausted"),
    "forks refused": ({"pids_refused": 1}, {}, "pids_exhausted pids_exhausted:critical"),
}


@pytest.mark.parametrize("per_sandbox", ["all", "notable"])
def test_each_alert_fires_for_the_sandboxes_that_have_its_finding(per_sandbox):
    node = Node(Config(series=Series(per_sandbox=per_sandbox)))
    for name, (rates, levels, _) in SANDBOXES.items():
        node.start(name, rates=rates, levels=levels)
    inputs, checks = scraped(node, lambda _: None, END), []
    for finding, alerts in ALERTS_OF.items():
        found = {
            name
            for name, sandbox in node.fleet.live.items()
            if any(finding in (each.id, f"{each.id}:{each.severity}") for each in sandbox.findings())
        }
        assert found == {name for name, (*_, expected) in SANDBOXES.items() if finding in expected.split()}
        firing = f'group by (sandbox) (ALERTS{{alertname=~"Sandbox({"|".join(alerts)})", alertstate="firing"}})'
        samples = [{"labels": f'{{sandbox="{name}"}}', "value": 1} for name in found]
        checks.append({"eval_time": f"{END}s", "expr": firing, "exp_samples": samples})
    replay(inputs, checks, end=END, groups=("sandbox-exporter.sandboxes",))


def test_no_alert_on_a_sandbox_is_left_out():
    compared = {f"Sandbox{name}" for names in ALERTS_OF.values() for name in names}
    others = {alert.name for alert in ALERTS if alert.scope == "sandbox"} - compared
    assert others == {"SandboxCPUHigh"}


@pytest.mark.parametrize(
    ("rates", "killed_by", "percent"),
    [
        ({}, None, 20),
        ({"memory_stalled": 0.66}, None, 100),
        ({"cpu_throttled": 0.1}, None, 100),
        ({}, "host_memory", 100),
        ({}, "memory_daemon", 100),
    ],
)
def test_a_workload_that_is_held_back_or_killed_neither_scales_down_nor_up(rates, killed_by, percent):
    node = Node(Config(series=Series(per_sandbox="none")))
    for name in "ab":
        node.start(name, rates={"cpu_usage": 0.1} | rates)
    inputs = scraped(node, lambda at: at == 30 and node.end("b", killed_by=killed_by), END)
    replay(inputs, equals(END, "workload:sandbox_scale:factor", percent), end=END, groups=None)
