"""The right cause and the right numbers, where the kernel's counters are easy to misread."""

from pathlib import Path

import pytest

from sandbox_exporter.units import MIB
from tests.kernel.cgroups import HOG, SLEEP, SPIN, Cgroup
from tests.support.exporter import Exporter
from tools.waiting import eventually

pytestmark = pytest.mark.programs("busybox")

DISCOVER = ("--discover", "causes/*/*")
HOLD = "/bin/busybox dd if=/dev/zero bs={}M count=1 | /bin/busybox sleep 600"


@pytest.fixture(scope="module")
def exporter():
    with Exporter(*DISCOVER) as running:
        yield running


@pytest.fixture
def pool():
    with Cgroup("causes") as top:
        yield top.child("pool")


@pytest.fixture
def small_host():
    """Sets most of the guest's memory aside, which is far quicker than filling it."""
    pages = Path("/proc/sys/vm/nr_hugepages")
    free = int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) * 1024
    pages.write_text(str((free - 400 * MIB) // (2 * MIB)))
    yield
    pages.write_text("0")


def findings(record):
    return {finding["id"]: finding for finding in record["findings"]}


def test_a_kill_by_the_host_names_the_neighbour_that_filled_it(exporter, pool, small_host):
    victim = pool.child("victim", {"memory.max": 1024 * MIB, "memory.oom.group": 1})
    victim.start(f"echo 1000 > /proc/self/oom_score_adj; {HOLD.format(20)}")
    eventually(lambda: victim.read("memory.current") > 20 * MIB)
    exporter.running("victim")
    pool.child("greedy").start(f"echo 500 > /proc/self/oom_score_adj; exec {HOG}")
    record = exporter.ended("victim", 120)
    assert (record["reason"], record["cause"]) == ("OOMKilled", "host_memory")
    assert record["kills"][0]["neighbours"][0]["id"] == "greedy"
    killed = findings(record)["oom_sandbox_killed"]
    assert ("greedy" in killed["evidence"], "will not help" in killed["action"]) == (True, True)
    assert exporter.ended("greedy", 120)["cause"] == "host_memory"
    assert exporter.scrape().total("sandbox_fleet_ended_by_cause_total", cause="host_memory") == 2


def test_a_kill_at_a_shared_limit_is_not_the_sandboxs_own(exporter, pool):
    pool.write({"memory.max": 16 * MIB})
    pool.child("sibling").start(f"{SLEEP} 600")
    pool.child("sharing", {"memory.max": 64 * MIB}).start(f"{SLEEP} 1; exec {HOG}")
    assert exporter.ended("sharing")["cause"] == "shared_memory_limit"


def test_a_group_kill_inside_is_a_child_kill(exporter, pool):
    box = pool.child("outer")
    main, job = box.child("main"), box.child("job", {"memory.max": 8 * MIB, "memory.oom.group": 1})
    main.start(f"{SLEEP} 1; /bin/busybox sh -c 'echo $$ > {job.path}/cgroup.procs; {SLEEP} 9 & {HOG}'; {SLEEP} 2")
    record = exporter.ended("outer")
    assert (record["reason"], list(findings(record))) == ("Exited", ["oom_child_killed"])
    assert (record["kills"][0]["process"]["name"], record["kills"][0]["process"]["certain"]) in (
        ("tail", True),
        ("busybox", True),
    )


def test_a_quota_tied_with_the_parents_loses_no_throttled_time(exporter, pool):
    pool.write({"cpu.max": "20000 100000"})
    box = pool.child("tied", {"cpu.max": "20000 100000"})
    box.start(SPIN)
    eventually(lambda: box.read("cpu.stat", "usage_usec") > 1e6)
    least = box.read("cpu.stat.local", "throttled_usec") / 1e6
    assert exporter.scrape().value("sandbox_cpu_throttled_seconds_total", sandbox="tied") >= least > 1
    assert "cpu_throttled" in findings(exporter.record("tied"))


def test_a_quota_inside_is_not_blamed_on_a_neighbour(exporter, pool):
    inner = pool.child("nested").child("inner", {"cpu.max": "10000 100000"})
    inner.start(SPIN)
    eventually(lambda: inner.read("cpu.stat", "throttled_usec") > 5e6)
    assert "cpu_starved" not in findings(exporter.running("nested"))


def test_a_sandbox_stalled_at_memory_high_has_a_finding(exporter, pool):
    pool.child("slowed", {"memory.high": 8 * MIB}).start(HOG)
    stalled = eventually(lambda: findings(exporter.running("slowed")).get("memory_stalled"), 60)
    assert "memory.high of 8 MiB" in stalled["evidence"]


def test_a_full_shared_memory_folder_and_the_network_are_its_own(exporter, pool):
    inside = (
        "busybox mount -t tmpfs -o size=4m shm /dev/shm; busybox dd if=/dev/zero of=/dev/shm/file bs=1M; "
        f"exec {SLEEP} 600"
    )
    for name, flags in (("contained", "-m -n"), ("on-the-host", "-m")):
        pool.child(name).start(f"exec /bin/busybox unshare {flags} /bin/busybox sh -c '{inside}'")
    full = eventually(lambda: findings(exporter.running("contained")).get("disk_full"))
    assert full["evidence"] == "Its /dev/shm holds 4 MiB of 4 MiB."
    exporter.running("on-the-host")
    sent = exporter.scrape().series("sandbox_network_sent_bytes_total")
    assert [(labels["sandbox"], value) for labels, value in sent] == [("contained", 0)]
