"""Small cgroup trees that other tools have got wrong. Each names where, under https://github.com/."""

import json
from typing import NamedTuple

import pytest

from sandbox_exporter.sources.procfs import host_memory
from tests.support.exporter import Exporter, cli
from tests.support.tree import MIB, Tree, cpu_stat, keyed, memory, memory_events, memory_stat, pressure

GIB = 1024 * MIB


class Case(NamedTuple):
    watch: str
    files: dict
    metrics: dict  # less the prefix; None for "no such series"
    snapshot: dict | None = None
    findings: list | None = None


TIED = {"cpu.max": "100000 100000", "cpu.stat": cpu_stat(10, throttled=30, periods=100, throttled_periods=100)}
CASES = {
    "the limits are the sandbox's, not the host's (giampaolo/psutil#2100)": Case(
        "box",
        {"box": {"memory.max": GIB, "cpu.max": "400000 100000"}},
        {"memory_limit_bytes": GIB, "cpu_limit_cores": 4, "cpu_visible_cores": 192},
        {"cpu_count": 4, "mem_total_mib": 1024, "mem_used_mib": 100},
        ["cpu_fanout"],
    ),
    "unlimited is no series (ccfos/huatuo#637)": Case(
        "box",
        {},
        dict.fromkeys(("memory_limit_bytes", "cpu_limit_cores", "pids_limit", "memory_headroom_bytes"))
        | {"memory_usage_bytes": 100 * MIB, "cpu_usage_seconds_total": 2},
        findings=[],
    ),
    "half a CPU (ClickHouse/ClickHouse#2325)": Case(
        "box", {"box": {"cpu.max": "50000 100000"}}, {"cpu_limit_cores": 0.5}, {"cpu_count": 0.5}
    ),
    "a cpuset tighter than the quota (lxc/lxcfs#307)": Case(
        "box",
        {"box": {"cpu.max": "800000 100000", "cpuset.cpus.effective": "0-4,6"}},
        {"cpu_limit_cores": 8, "cpu_capacity_cores": 6},
        {"cpu_count": 6},
        [],
    ),
    "a limit on an ancestor (awslabs/mountpoint-s3#1933)": Case(
        "outer/inner/box",
        {"outer": {"memory.max": GIB}, "outer/inner": {"memory.max": 2 * GIB}},
        {"memory_limit_bytes": GIB},
        {"mem_total_mib": 1024},
    ),
    "siblings fill a shared limit (dotnet/runtime#113193)": Case(
        "pool/box",
        {"pool": {"memory.max": 1000 * MIB, **memory(960 * MIB)}, "pool/box": {"memory.max": 500 * MIB}},
        {"memory_limit_bytes": 500 * MIB, "memory_headroom_bytes": 40 * MIB},
        findings=["memory_ceiling"],
    ),
    "the quota, and so the throttling, on the parent (google/gvisor#9580)": Case(
        "pod/box",
        {"pod": {"cpu.max": "100000 100000", "cpu.stat": cpu_stat(2, throttled=14, periods=20, throttled_periods=20)}},
        {"cpu_limit_cores": 1, "cpu_throttled_periods_total": 20, "cpu_throttled_seconds_total": 14},
        findings=["cpu_fanout", "cpu_throttled"],
    ),
    "page cache is not pressure (kubernetes/kubernetes#43916)": Case(
        "box",
        {
            "box": {
                "memory.max": 1000 * MIB,
                **memory(950 * MIB),
                "memory.stat": memory_stat(100 * MIB, inactive_file=50 * MIB, active_file=800 * MIB),
            }
        },
        {"memory_working_set_bytes": 900 * MIB, "memory_unreclaimable_bytes": 100 * MIB},
        {"mem_used_mib": 950},
        [],
    ),
    "a worker killed under the pod's limit (containerd/containerd#6323)": Case(
        "pod/box",
        {
            "pod": {"memory.events": memory_events(kills=1)},
            "pod/box": {"memory.events": keyed(low=0, high=0, max=0, oom=0, oom_kill=1, oom_group_kill=0)},
        },
        {"oom_kills_total": 1},
        findings=["oom_child_killed"],
    ),
    "an older kernel with no PSI and no cpu controller (containerd/cgroups#347)": Case(
        "box",
        {
            "box": dict.fromkeys(("cpu.max", "cpu.pressure", "memory.pressure", "io.pressure"))
            | {
                "cpu.stat": keyed(usage_usec=7000000, user_usec=6000000, system_usec=1000000),
                "memory.events": keyed(low=0, high=0, max=0, oom=0, oom_kill=0),
            }
        },
        dict.fromkeys(("cpu_throttled_seconds_total", "pressure_cpu_waiting_seconds_total", "oom_group_kills_total"))
        | {"cpu_usage_seconds_total": 7, "oom_kills_total": 0},
    ),
    "idle devices share a line of io.stat (canonical/lxd#10052)": Case(
        "box",
        {
            "box": {
                "io.stat": "7:3 7:2 7:1 rbytes=4096 wbytes=0 rios=1 wios=0 dbytes=0 dios=0\n"
                "8:0 rbytes=8192 wbytes=512 rios=2 wios=1 dbytes=0 dios=0\n252:0 "
            }
        },
        {"io_read_bytes_total": 12288, "io_written_bytes_total": 512},
    ),
    "the pod and its container have the same quota, and the pod's ran out first": Case(
        "pod/box",
        {
            "pod": TIED,
            "pod/box": TIED | {"cpu.stat": cpu_stat(10, periods=100), "cpu.stat.local": "throttled_usec 30000000"},
        },
        {"cpu_throttled_seconds_total": 30},
        findings=["cpu_fanout", "cpu_throttled"],
    ),
    "the same, on a kernel with no cpu.stat.local": Case(
        "pod/box",
        {
            "pod": TIED,
            "pod/box": TIED | {"cpu.stat": cpu_stat(10, throttled=12, periods=100), "cpu.pressure": pressure(35, 35)},
        },
        {"cpu_throttled_seconds_total": 30, "cpu_throttled_elsewhere_seconds_total": 12},
        findings=["cpu_fanout", "cpu_throttled"],
    ),
    "a quota inside it is no neighbour": Case(
        "outer",
        {
            "outer": {"cpu.pressure": pressure(9, 9)},
            "outer/inner": {"cpu.max": "10000 100000", "cpu.stat": cpu_stat(2, throttled=9)},
        },
        {"cpu_throttled_elsewhere_seconds_total": 9},
        findings=[],
    ),
    "a sibling's refused forks": Case(
        "pool/box",
        {"pool": {"pids.max": 100, "pids.events": "max 7", "pids.events.local": "max 0"}},
        {"pids_limit": 100, "pids_refused_total": 0},
        findings=[],
    ),
    "stalled at memory.high (e2b-dev/infra#2073)": Case(
        "box",
        {
            "box": {
                "memory.high": 96 * MIB,
                "memory.events": keyed(high=900, max=0, oom=0, oom_kill=0),
                "memory.pressure": pressure(16, 16),
            }
        },
        {"memory_high_bytes": 96 * MIB},
        findings=["memory_stalled"],
    ),
    "stalled by swap (apptainer/singularity#5041)": Case(
        "box",
        {"box": {"memory.max": GIB, "memory.swap.current": 200 * MIB, "memory.pressure": pressure(10, 10)}},
        {"memory_swap_bytes": 200 * MIB},
        findings=["memory_stalled"],
    ),
    "the limit on all pods is no sandbox's": Case(
        "kubepods/box",
        {"kubepods": {"memory.max": GIB, **memory(300 * MIB)}},
        {"memory_limit_bytes": None, "memory_headroom_bytes": 724 * MIB},
        findings=[],
    ),
    "no limit, and nearly all of the host": Case(
        "box",
        {"box": memory(int(0.97 * host_memory("/proc")))},
        {"memory_limit_bytes": None},
        findings=["memory_unlimited"],
    ),
    "paused": Case("box", {"box": {"cgroup.events": keyed(populated=1, frozen=1)}}, {"frozen": 1}, findings=[]),
    "one file is odd, and another has a field more": Case(
        "box",
        {"box": {"memory.current": "lots", "cpu.pressure": pressure(0.5).replace("total", "avg900=0.00 total")}},
        {"memory_usage_bytes": None, "cpu_usage_seconds_total": 2, "pressure_cpu_waiting_seconds_total": 0.5},
    ),
    "a backslash and a quote in the name (hubblo-org/scaphandre#204)": Case(
        r'job\x2d"1".scope', {}, {"memory_usage_bytes": 100 * MIB}
    ),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_case(case, tmp_path):
    tree = Tree(tmp_path)
    tree.add(case.watch)
    for path, files in case.files.items():
        (tree.write if (tree.root / path).exists() else tree.add)(path, files)
    flags = ("--path.cgroupfs", tree.root, "--cgroup", case.watch)
    name = case.watch.rpartition("/")[2]

    with Exporter(*flags) as exporter:
        scrape, snapshot = exporter.scrape(), exporter.request("/metrics?format=json").json()
    assert {key: scrape.value(f"sandbox_{key}", sandbox=name) for key in case.metrics} == case.metrics
    assert (case.snapshot or {}).items() <= snapshot.items()

    record = json.loads(cli("check", "--json", *flags).stdout)
    assert record["id"] == name
    if case.findings is not None:
        assert sorted(finding["id"] for finding in record["findings"]) == case.findings
