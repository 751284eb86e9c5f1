"""Causes and numbers that need a sandbox's life, or its neighbours, on ordinary folders."""

import json
import os
import subprocess
import sys
import time

import pytest

from sandbox_exporter.clock import from_iso
from sandbox_exporter.sources.block_io import io_bytes
from sandbox_exporter.sources.machine import Machine
from tests.support.exporter import cli
from tests.support.tree import MIB, RUNNING, cpu_stat, keyed, memory, memory_events
from tools.waiting import eventually

GIB = 1024 * MIB
BY_THE_HOST = keyed(low=0, high=0, max=0, oom=0, oom_kill=1, oom_group_kill=1)


def test_a_kill_by_the_host_names_the_largest_neighbours(tree, serve):
    for name, size in (("victim", 100), ("large", 900), ("small", 50)):
        tree.add(f"jobs/{name}", {"memory.max": GIB, **memory(size * MIB)})
    exporter = serve()
    tree.end("jobs/victim", {"memory.events": BY_THE_HOST})
    record = exporter.ended("victim")
    assert (record["reason"], record["cause"]) == ("OOMKilled", "host_memory")
    assert record["findings"][0]["evidence"].endswith("neighbours were large (900 MiB), small (50 MiB).")
    assert exporter.scrape().value("sandbox_ended", sandbox="victim", cause="host_memory") == 1


def test_a_kill_by_systemd_oomd(tree, serve):
    tree.add("jobs/job")
    exporter = serve()
    try:
        os.setxattr(tree.root / "jobs/job", "user.oomd_ooms", b"1")
    except OSError:
        pytest.skip("this file system has no extended attributes")
    tree.end("jobs/job")
    assert [exporter.ended("job")[key] for key in ("reason", "cause")] == ["OOMKilled", "memory_daemon"]


def test_a_machine_with_no_cgroup_shows_its_kills_and_pressure(tmp_path):
    (tmp_path / "pressure").mkdir()
    (tmp_path / "pressure/memory").write_text("some avg10=0 total=3000000\nfull avg10=0 total=2000000\n")
    assert Machine(str(tmp_path)).read(0).oom_kills is None
    (tmp_path / "vmstat").write_text("pgfault 9\noom_kill 2\n")
    sample = Machine(str(tmp_path)).read(0)
    assert (sample.oom_kills, sample.memory_waiting, sample.memory_stalled) == (2, 3, 2)


def test_the_limit_on_all_pods_is_allocated_to_nobody(tree, serve):
    tree.add("kubepods", {"memory.max": 60 * GIB})
    for name in "abc":
        tree.add(f"kubepods/{name}")
    exporter = serve("--discover", "kubepods/*")
    assert exporter.scrape().total("sandbox_fleet_allocated_bytes") == 0
    assert [record["size"]["memory_bytes"] for record in exporter.records()] == [None] * 3


def test_bytes_through_a_stacked_device_count_once():
    line = b"%b rbytes=1048576 wbytes=0 rios=1 wios=0 dbytes=0 dios=0\n"
    assert io_bytes(line % b"253:90" + line % b"8:240") == (MIB, 0)
    assert io_bytes(line % b"8:224" + line % b"8:240") == (2 * MIB, 0)


def test_cgroup_v1_with_controllers_mounted_together_and_no_links(tmp_path):
    files = {
        "memory/memory.usage_in_bytes": MIB,
        "memory/memory.limit_in_bytes": GIB,
        "cpu,cpuacct/cpuacct.usage": 7 * 10**9,
    }
    for name, value in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text("4:memory:/\n2:cpu,cpuacct:/\n")
    checked = cli("check", "--json", "--path.cgroupfs", tmp_path, "--path.procfs", tmp_path / "proc")
    assert json.loads(checked.stdout)["usage"]["cpu_seconds"] == 7


def test_a_second_run_in_a_cgroup_has_one_peak(tree, serve):
    tree.add("jobs/job", memory(900 * MIB))
    exporter = serve()
    tree.end("jobs/job")
    exporter.ended("job")
    tree.write("jobs/job", {**memory(100 * MIB, peak=900 * MIB), "cgroup.events": RUNNING})
    peak = exporter.running("job")["usage"]["memory_peak_bytes"]
    assert peak == exporter.get("/v1/sandboxes/job/metrics")["mem_peak_mib"] * MIB == 100 * MIB
    assert exporter.scrape().value("sandbox_memory_peak_bytes", sandbox="job") == peak


def test_a_cgroup_that_counts_no_cpu_time_gets_that_of_its_processes(tree):
    spin = "import time; [0 for _ in iter(lambda: time.process_time() < 0.3, False)]; print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", spin], stdin=-1, stdout=-1, stderr=-3) as busy:
        busy.stdout.readline()
        used = []
        for name, listed in (("seen", busy.pid), ("unseen", 0)):
            tree.add(name, {"cpu.stat": cpu_stat(0), "cgroup.procs": listed})
            checked = cli("check", "--json", "--path.cgroupfs", tree.root, "--cgroup", name)
            used.append(json.loads(checked.stdout)["usage"]["cpu_seconds"])
    assert (used[0] > 0.25, used[1]) == (True, None)


def test_what_is_killed_while_the_exporter_is_down_is_counted_once(tree, serve, tmp_path):
    tree.add("jobs/known", {"memory.max": 500 * MIB})
    tree.add("jobs/old", {"memory.events": memory_events(kills=4)})
    tree.write("jobs", {"memory.events": memory_events(kills=4 + 3)})
    first = serve(state_dir=tmp_path / "state")
    assert first.scrape().total("sandbox_fleet_oom_kills_total") == 0
    uid = first.record("known")["uid"]
    first.stop()
    tree.write("jobs/known", memory(0, peak=500 * MIB))
    tree.add("jobs/unseen")
    for name in ("known", "unseen"):
        tree.oom(f"jobs/{name}")
    tree.write("jobs", {"memory.events": memory_events(kills=4 + 3 + 2 + 5)})  # five in cgroups that have gone

    for counted, unattributed in ((2, 5), (0, 0)):
        later = serve(state_dir=tmp_path / "state")
        known, scrape = later.record("known"), later.scrape()
        assert (known["uid"], known["reason"], later.record("unseen")["reason"]) == (uid, "OOMKilled", "OOMKilled")
        assert (known["usage"]["exact"], known["usage"]["memory_peak_bytes"]) == (True, 500 * MIB)
        assert scrape.total("sandbox_fleet_ended_total", reason="OOMKilled") == counted
        assert scrape.total("sandbox_fleet_oom_kills_total", owner="_unattributed") == unattributed
        assert scrape.total("sandbox_fleet_oom_kills_total") == counted + unattributed
        assert len(later.records()) == 3
        later.stop()


def test_a_restart_during_a_cgroups_second_run_leaves_out_the_first(tree, serve, tmp_path):
    tree.add("jobs/job", {"cpu.stat": cpu_stat(500)})
    first = serve(state_dir=tmp_path / "state")
    tree.oom("jobs/job")
    first.ended("job")
    tree.write("jobs/job", {"cgroup.events": RUNNING})
    first.running("job")
    first.stop()
    second = serve(state_dir=tmp_path / "state")
    tree.end("jobs/job", {"cpu.stat": cpu_stat(502)})
    record = second.ended("job")
    assert (record["reason"], record["usage"]["cpu_seconds"], record["usage"]["oom_kills"]) == ("Exited", 2, 0)


def test_an_idle_sandbox_that_goes_during_a_restart_lived_until_the_shutdown(tree, serve, tmp_path):
    tree.add("jobs/job")
    first = serve(state_dir=tmp_path / "state")
    eventually(lambda: first.get("/v1/sandboxes/job/history"))
    stopping_at = time.time()
    first.stop()
    tree.remove("jobs/job")
    assert from_iso(serve(state_dir=tmp_path / "state").ended("job")["ended_at"]) >= stopping_at - 0.01
