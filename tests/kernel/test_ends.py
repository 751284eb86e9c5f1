"""No end is missed on a real kernel, with no scrape to help."""

import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sandbox_exporter.sources.base import Gone
from sandbox_exporter.sources.files import Descriptors
from sandbox_exporter.sources.locate import locate
from sandbox_exporter.units import MIB
from tests.kernel.cgroups import HOG, SLEEP, Cgroup, blank_disk
from tests.support.exporter import Exporter
from tools.waiting import eventually

pytestmark = pytest.mark.programs("busybox")

# Emulation makes 100 ms as short as 5, so the exporter must not queue behind the test's own threads as well.
URGENT = ("nice", "-n", "-15")
# Each kind's script, after a pause; whether the whole group is killed; and the right reason.
KINDS = {
    "exit": ("exit 0", 0, "Exited"),
    "group": (f"{SLEEP} 9 & {HOG}; wait", 1, "OOMKilled"),
    "alone": (f"exec {HOG}", 0, "OOMKilled"),
    "child": (f"{HOG}; {SLEEP} 2", 0, "Exited"),  # a busy host can hold the emulated exporter back for 1 s
}


def live_and_die(parent, name, kind, seconds, stay):
    """Gives the kernel's last values."""
    script, group, _ = KINDS[kind]
    box = Cgroup(f"{parent.relative}/{name}", {"memory.max": 4 * MIB, "memory.oom.group": group})
    os.waitpid(box.start(f"{SLEEP} {seconds:.3f}; {script}"), 0)
    eventually(lambda: not box.read("cgroup.events", "populated"), interval=0.002)
    last = None
    if stay:
        time.sleep(stay)
        last = (
            box.read("memory.peak"),
            box.read("cpu.stat", "usage_usec") / 1e6,
            box.read("memory.events", "oom_kill"),
        )
    box.path.rmdir()
    return last


def churn(parent, count, *, stay, lanes=10):
    """Gives each sandbox's kind and last values, by name."""
    dice = random.Random(count)
    kinds = dice.choices(list(KINDS), weights=(14, 3, 1, 2), k=count)
    longest = {"exit": 2, "child": 0.9}
    plan = {f"s{n}": (kind, 0.05 * (longest.get(kind, 1.8) / 0.05) ** dice.random()) for n, kind in enumerate(kinds)}
    with ThreadPoolExecutor(lanes) as pool:
        runs = {name: pool.submit(live_and_die, parent, name, *what, stay) for name, what in plan.items()}
    return {name: (plan[name][0], run.result()) for name, run in runs.items()}


@pytest.fixture
def parent():
    with Cgroup("ends") as cgroup:
        cgroup.write({"cgroup.subtree_control": "+cpu +memory +pids"})
        yield cgroup


def all_ended(exporter, count):
    def found():
        records = exporter.records("phase=terminated")
        assert len(records) >= count, len(records)
        return {record["id"]: record for record in records}

    return eventually(found, interval=1)


def assert_all_right(exporter, truth):
    records = all_ended(exporter, len(truth))
    assert records.keys() == truth.keys()
    wrong = {}
    for name, (kind, last) in truth.items():
        usage = records[name]["usage"]
        seen = (records[name]["reason"], (usage["memory_peak_bytes"], usage["cpu_seconds"], usage["oom_kills"]))
        if seen != (KINDS[kind][2], last) or not usage["exact"]:
            wrong[name] = (kind, last, seen, usage["exact"])
    print(f"{len(truth) - len(wrong)} of {len(truth)} right:", Counter(kind for kind, _ in truth.values()))
    assert not wrong


# A busy host can hold an emulated CPU back for half a second, so the strict form is kept out of the everyday tests.
@pytest.mark.parametrize("stay", [1, pytest.param(0.1, marks=pytest.mark.slow)])
def test_500_short_lives_all_have_exact_records(parent, stay):
    with Exporter("--discover", "ends/*", prefix=URGENT) as exporter:
        truth = churn(parent, 500, stay=stay)
        assert_all_right(exporter, truth)
        scrape = exporter.scrape()
        assert scrape.total("sandbox_fleet_oom_kills_total") == parent.read("memory.events", "oom_kill")
        assert scrape.value("sandbox_fleet_oom_child_kills_total") == sum(kind == "child" for kind, _ in truth.values())


def test_with_removal_at_once_the_totals_equal_the_parents(parent):
    with Exporter("--discover", "ends/*", prefix=URGENT) as exporter:
        truth = churn(parent, 120, stay=0)
        records = all_ended(exporter, len(truth))
        kills = parent.read("memory.events", "oom_kill")
        eventually(lambda: exporter.scrape().total("sandbox_fleet_oom_kills_total") == kills)
        cpu_seconds = exporter.scrape().total("sandbox_fleet_cpu_usage_seconds_total")
        assert cpu_seconds == pytest.approx(parent.read("cpu.stat", "usage_usec") / 1e6, rel=0.02)
    outcomes = Counter((truth[name][0], each["reason"], each["usage"]["exact"]) for name, each in records.items())
    print(f"{kills} kills; kind, reason and exactness:", outcomes)
    assert all(reason in (KINDS[kind][2], "Lost") for kind, reason, _ in outcomes)


@pytest.mark.parametrize(("setting", "value", "sign"), [
    ("max_user_watches", 0, "sandbox_exporter_polled_paths"),
    ("max_queued_events", 1, "sandbox_exporter_inotify_overflows_total"),
])  # fmt: skip
def test_without_inotify_it_is_slower_and_still_right(parent, setting, value, sign):
    knob = Path("/proc/sys/fs/inotify", setting)
    usual = knob.read_text()
    knob.write_text(str(value))
    try:
        with Exporter("--discover", "ends/*", prefix=URGENT) as exporter:
            assert_all_right(exporter, churn(parent, 20, stay=2))
            churn(parent, 20, stay=0)
            kills = parent.read("memory.events", "oom_kill")
            eventually(lambda: exporter.scrape().total("sandbox_fleet_oom_kills_total") == kills)
            assert exporter.scrape().value(sign) > 0
    finally:
        knob.write_text(usual)


def test_a_noisy_sandbox_hides_no_neighbours_end(parent):
    with Exporter("--discover", "ends/*", prefix=URGENT) as exporter:
        nest = Cgroup("ends/nest")
        nest.start(f"exec {SLEEP} 600")
        Cgroup("ends/noisy", {"memory.max": 4 * MIB}).start(
            f"while :; do /bin/busybox cat {blank_disk()} >/dev/null; done"
        )
        eventually(lambda: parent.read("memory.events", "max") > 200, 120)
        with ThreadPoolExecutor(1) as pool:
            nesting = pool.submit(lambda: [os.mkdir(nest.path / str(number)) for number in range(2000)])
            truth = churn(parent, 20, stay=0.5, lanes=3)
        nesting.result()
        assert_all_right(exporter, truth)
        assert {record["id"] for record in exporter.records("phase=running")} == {"nest", "noisy"}


def test_a_controller_that_is_turned_off_ends_no_sandbox(parent):
    box = parent.child("toggled", {"cpuset.cpus": "0"})
    box.start(f"exec {SLEEP} 600")
    with Exporter("--discover", "ends/*") as exporter:
        uid = exporter.running("toggled")["uid"]
        for change, cpus in (("-cpuset -io", os.cpu_count()), ("+cpuset +io", 1)):
            parent.write({"cgroup.subtree_control": change})
            box.write({"cpuset.cpus": "0"} if cpus == 1 else {})
            eventually(lambda cpus=cpus: exporter.scrape().value("sandbox_cpu_capacity_cores") == cpus)
        assert [(each["uid"], each["phase"]) for each in exporter.records()] == [(uid, "running")]


@pytest.mark.parametrize("descriptors", [0, 100])
def test_a_cgroup_removed_in_the_middle_of_a_reading_is_whole_or_gone(parent, descriptors):
    with ThreadPoolExecutor(1) as pool:
        for number in range(100):
            box = Cgroup(f"ends/s{number}")
            source = locate(cgroup=box.relative, budget=Descriptors(descriptors)).source
            source.read(0)
            removal = pool.submit(box.path.rmdir)
            with pytest.raises(Gone):
                while True:
                    assert source.read(time.monotonic()).unreadable == ()
            removal.result()
