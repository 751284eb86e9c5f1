"""Real workloads give the right values and findings."""

import json
import os
import statistics
import subprocess
from itertools import islice

import pytest

from sandbox_exporter.units import MIB
from tests.kernel.cgroups import HOG, SLEEP, SPIN, Cgroup, blank_disk
from tests.support.exporter import COMMAND, Exporter, cli, environment, events
from tools.waiting import eventually

pytestmark = pytest.mark.programs("busybox")


@pytest.fixture(scope="module")
def exporter():
    with Exporter("--discover", "findings/*/*") as running:
        yield running


@pytest.fixture
def pool():
    with Cgroup("findings") as top:
        yield top.child("pool")


def findings(record):
    return {finding["id"]: finding["severity"] for finding in record["findings"]}


def live_findings(exporter, name):
    return findings(exporter.running(name))


def check(cgroup):
    return json.loads(cli("check", "--json", "--cgroup", cgroup.relative).stdout)


def test_a_spinner_fills_half_a_cpu_and_a_resize_is_noticed(exporter, pool):
    box = pool.child("spin", {"cpu.max": "50000 100000", "memory.max": 64 * MIB})
    box.start(SPIN)
    exporter.running("spin")
    with exporter.open("/v1/sandboxes/spin/metrics/watch") as response:
        snapshots = [event["data"] for event in islice(events(response), 2, 6)]
    print("cpu_used_pct:", [each["cpu_used_pct"] for each in snapshots])
    assert {(each["cpu_count"], each["mem_total_mib"], each["source"]) for each in snapshots} == {(0.5, 64, "cgroup2")}
    assert statistics.median(each["cpu_used_pct"] for each in snapshots) > 85
    assert "cpu_throttled" in live_findings(exporter, "spin")

    box.write({"cpu.max": "150000 100000", "memory.max": 32 * MIB, "pids.max": 7})
    scrape = exporter.scrape()
    limits = [scrape.value(f"sandbox_{name}") for name in ("cpu_limit_cores", "memory_limit_bytes", "pids_limit")]
    assert limits == [1.5, 32 * MIB, 7]
    box.write({"cpuset.cpus": "0"})
    assert exporter.get("/v1/sandboxes/spin/metrics")["cpu_count"] == 1


def test_fan_out_under_a_quota_on_the_parent(exporter, pool):
    pool.write({"cpu.max": "30000 100000", "memory.max": 48 * MIB})
    box = pool.child("fan")
    box.start(f"for i in 1 2 3; do ({SPIN}) & done; wait")
    expected = {"cpu_throttled": "critical", "cpu_fanout": "warning"}
    eventually(lambda: live_findings(exporter, "fan") == expected)
    scrape = exporter.scrape()
    assert box.read("cpu.stat", "nr_throttled") == 0
    assert (
        0 < scrape.value("sandbox_cpu_throttled_periods_total", sandbox="fan") <= pool.read("cpu.stat", "nr_throttled")
    )
    assert scrape.value("sandbox_cpu_limit_cores", sandbox="fan") == 0.3
    assert scrape.value("sandbox_memory_limit_bytes", sandbox="fan") == 48 * MIB
    assert findings(check(box)) == expected
    assert "export OMP_NUM_THREADS=1\n" in cli("env", "--cgroup", box.relative).stdout


def test_a_neighbour_starves_it(exporter, pool):
    pool.write({"cpuset.cpus": "0"})
    pool.child("bully", {"cpu.weight": 2000}).start(SPIN)
    pool.child("meek").start(SPIN)
    eventually(lambda: live_findings(exporter, "meek") == {"cpu_starved": "warning"})


@pytest.mark.parametrize("limited", ["itself", "parent"])
def test_a_child_is_killed(exporter, pool, limited):
    name = f"child-{limited}"
    box = pool.child(name)
    (box if limited == "itself" else pool).write({"memory.max": 16 * MIB})
    box.start(f"{HOG}; {SLEEP} 600")
    eventually(lambda: "oom_child_killed" in live_findings(exporter, name))
    assert exporter.scrape().value("sandbox_oom_kills_total", sandbox=name) == 1
    record = check(box)
    assert (list(findings(record)), record["usage"]["memory_peak_bytes"]) == (
        ["oom_child_killed"],
        box.read("memory.peak"),
    )


def test_page_cache_that_fills_the_limit_is_no_finding(exporter, pool):
    box = pool.child("cache", {"memory.max": 24 * MIB})
    # A device's cache lasts while it is open.
    box.start(f"exec < {blank_disk()}; /bin/busybox dd bs=1M count=48 of=/dev/null; exec {SLEEP} 600")
    exporter.running("cache")
    eventually(lambda: exporter.scrape().value("sandbox_io_read_bytes_total", sandbox="cache") >= 48 * MIB, 120)
    assert box.read("memory.events", "max") > 10
    snapshot = exporter.get("/v1/sandboxes/cache/metrics")
    assert snapshot["mem_used_mib"] > 20
    assert snapshot["mem_unreclaimable_mib"] < 8
    assert live_findings(exporter, "cache") == findings(check(box)) == {}


def test_memory_held_near_the_limit(exporter, pool):
    box = pool.child("ceiling", {"memory.max": 32 * MIB})
    box.start(f"/bin/busybox dd if=/dev/zero bs=30M count=1 | {SLEEP} 600")
    eventually(lambda: live_findings(exporter, "ceiling") == {"memory_ceiling": "warning"})


@pytest.mark.parametrize("limited", ["itself", "parent"])
def test_a_fork_limit(exporter, pool, limited):
    name = f"forks-{limited}"
    box = pool.child(name)
    box.start(f"exec {SLEEP} 600")
    exporter.running(name)
    (box if limited == "itself" else pool).write({"pids.max": 5})
    exporter.scrape()
    box.start(f"for i in 1 2 3 4 5 6; do {SLEEP} 600 & done")
    eventually(lambda: live_findings(exporter, name).get("pids_exhausted") == "critical")
    assert exporter.scrape().value("sandbox_pids_limit", sandbox=name) == 5


CONTAINER = "umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup"


def in_container(*command):
    """With a cgroup namespace and a mount of its own."""
    return ["/usr/bin/unshare", "--cgroup", "--mount", "sh", "-c", f'{CONTAINER}; exec "$@"', "sh", *command]


@pytest.mark.parametrize("namespace", ["host", "private"])
def test_it_finds_its_own_cgroup(pool, namespace):
    box = pool.child("own", {"memory.max": 256 * MIB, "cpu.max": "150000 100000"})
    command = [*COMMAND, "check", "--json"]
    command = [*box.enter(), *(command if namespace == "host" else in_container(*command))]
    record = json.loads(subprocess.check_output(command, env=environment()))
    assert (record["size"]["cpu"], record["size"]["memory_bytes"], record["usage"]["source"]) == (
        1.5,
        256 * MIB,
        "cgroup2",
    )


def test_a_sidecar_reads_its_sibling_and_their_own_network(pool):
    sibling, sidecar = pool.child("sibling", {"memory.max": 40 * MIB}), pool.child("sidecar")
    with subprocess.Popen([*sibling.enter(), "/usr/bin/unshare", "--net", *in_container("sleep", "600")]) as process:
        try:
            eventually(lambda: os.readlink(f"/proc/{process.pid}/exe").endswith("sleep"))
            with Exporter("--pid", process.pid, prefix=[*sidecar.enter(), *in_container()]) as exporter:
                scrape = exporter.scrape()
                assert scrape.value("sandbox_memory_limit_bytes") == 40 * MIB
                assert scrape.value("sandbox_network_sent_bytes_total") == 0
                process.kill()
                eventually(lambda: exporter.records()[0]["reason"] == "Exited")
        finally:
            process.kill()


def test_outside_any_cgroup_the_machine_is_the_sandbox():
    record = json.loads(cli("check", "--json").stdout)
    assert (record["usage"]["source"], record["size"]["memory_bytes"]) == ("psutil", None)
