"""The probe, `run` and `measure` on a real kernel."""

import re
import subprocess
from pathlib import Path

import pytest

import sandbox_exporter
from sandbox_exporter.probe.script import script
from tests.benchmarks.bench_steps import SNAPSHOT, medians
from tests.support.exporter import cli
from tools.waiting import eventually

pytestmark = pytest.mark.programs("busybox")
MIB = 1 << 20
LIMIT = 64 * MIB


@pytest.fixture
def limited():
    """Runs a script in a cgroup with a memory limit."""
    Path("/sys/fs/cgroup/cgroup.subtree_control").write_text("+cpu +memory +pids")
    (cgroup := Path("/sys/fs/cgroup/limited")).mkdir()
    (cgroup / "memory.max").write_text(str(LIMIT))
    yield (
        lambda text, shell=("sh",): (
            subprocess.run([*shell, "-c", f"echo $$ >{cgroup}/cgroup.procs\n{text}"], capture_output=True).stdout
        )
    )
    eventually(lambda: cgroup.rmdir() or True)


def test_the_guests_root_stands_in_for_a_microvm(limited):
    probe = sandbox_exporter.Probe(lambda text: subprocess.check_output(["sh", "-c", text]))
    steps = []
    for command in ("seq 9999 | gzip | wc", "busybox tail /dev/zero", "ls /"):
        with probe.step(command) as step:
            limited(command)
        steps.append(step)
    print(*(step.summary for step in steps), sep="\n")
    assert [step.usage.oom_kills for step in steps] == [0, 1, 0], steps
    record, direct = probe.record(), sandbox_exporter.check()
    assert (record.size, record.usage.source) == (direct.size, "psutil")
    assert record.usage.oom_kills == direct.usage.oom_kills
    assert 0 < sum(step.usage.cpu_seconds for step in steps) <= record.usage.cpu_seconds <= direct.usage.cpu_seconds


@pytest.mark.parametrize("shell", [["dash"], ["busybox", "sh"]], ids=["dash", "busybox"])
def test_the_probe_on_a_real_cgroup_gives_what_check_does(limited, shell):
    limited("busybox tail /dev/zero")
    probed = sandbox_exporter.Probe(lambda text: limited(text, shell)).record()
    direct = sandbox_exporter.check(cgroup="limited")
    assert (probed.id, probed.size, probed.usage.oom_kills) == ("limited", direct.size, 1)
    assert probed.usage.memory_peak_bytes == direct.usage.memory_peak_bytes
    snapshot = SNAPSHOT.replace("/sys/fs/cgroup", "/sys/fs/cgroup/limited")
    ours, theirs = medians(lambda: limited(script(), shell), lambda: limited(snapshot, shell), rounds=5)
    print(f"under {shell[0]}, the probe takes {ours / theirs:.2f} times as long as the snapshot")


def test_runs_summary_names_the_cause_and_the_process(tmp_path):
    done = cli("run", "--state-dir", tmp_path, "--memory=32Mi", "--id=mine", "--", "busybox", "tail", "/dev/zero")
    assert re.search(r"mine OOMKilled \(memory_limit\) after .*, `(busybox|tail)` was .*killed at", done.stderr), done
    record = sandbox_exporter.run(["busybox", "tail", "/dev/zero"], memory=32 * MIB, id="mine", state_dir=tmp_path)
    assert (record.reason, record.cause, record.size.memory_bytes) == ("OOMKilled", "memory_limit", 32 * MIB)


def test_a_group_kill_inside_measure(limited):
    Path("/sys/fs/cgroup/limited/memory.oom.group").write_text("1")
    with sandbox_exporter.measure(cgroup="limited") as block:
        limited("busybox tail /dev/zero; sleep 60")
    assert block.record.reason == sandbox_exporter.check(cgroup="limited").reason == "OOMKilled"
    assert [each.id for each in block.findings if each.id.startswith("oom")] == ["oom_sandbox_killed"]
