"""An exporter that is down while a real kernel kills."""

import os
import subprocess

import pytest

from sandbox_exporter.units import MIB
from tests.kernel.cgroups import HOG, SLEEP, Cgroup
from tests.support.exporter import Exporter

pytestmark = [pytest.mark.slow, pytest.mark.programs("busybox")]

DISCOVER = ("--discover", "restart/*")


@pytest.fixture
def pool():
    with Cgroup("restart") as top:
        yield top


def test_a_restart_around_kills_loses_and_repeats_none(pool, tmp_path):
    limits = {"memory.max": 8 * MIB, "memory.oom.group": 1}
    known, reused = pool.child("known", limits), pool.child("reused", limits)
    os.mkfifo(go := tmp_path / "go")
    pid = known.start(f"read line < {go}; {HOG}")
    with Exporter(*DISCOVER, state_dir=tmp_path / "state") as first:
        uid = first.running("known")["uid"]
        reused.start(f"i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; {HOG}")
        first_run = first.ended("reused")
        reused.start(f"exec {SLEEP} 600")
        first.running("reused")
    go.write_text("\n")
    os.waitpid(pid, 0)
    unseen = pool.child("unseen", limits)
    os.waitpid(unseen.start(HOG), 0)
    removed = pool.child("removed", limits | {"memory.oom.group": 0})
    subprocess.run([*removed.enter(), *HOG.split()], check=False)
    removed.path.rmdir()

    for kills_counted in (sum(each.read("memory.events", "oom_kill") for each in (known, unseen)) + 1, 0):
        with Exporter(*DISCOVER, state_dir=tmp_path / "state") as later:
            record, scrape = later.ended("known"), later.scrape()
            assert (record["uid"], record["reason"], record["cause"]) == (uid, "OOMKilled", "memory_limit")
            assert (record["usage"]["exact"], record["usage"]["memory_peak_bytes"]) == (True, known.read("memory.peak"))
            assert later.ended("unseen")["reason"] == "OOMKilled"
            assert scrape.total("sandbox_fleet_oom_kills_total") == kills_counted
            assert scrape.total("sandbox_fleet_oom_kills_total", owner="_unattributed") == bool(kills_counted)
            usage = later.running("reused")["usage"]
            assert (usage["oom_kills"], usage["cpu_seconds"] < first_run["usage"]["cpu_seconds"] / 2) == (0, True)
            assert len(later.records()) == 4
