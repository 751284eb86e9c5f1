"""Real processes, listed in a folder that is laid out like a cgroup."""

import contextlib
import subprocess
import sys
import time

import pytest

from sandbox_exporter.config import Config
from sandbox_exporter.inspector import Inspection, Inspector
from sandbox_exporter.model import Sample
from sandbox_exporter.model.evidence import KillSeen
from sandbox_exporter.sources.kernel_log import KernelLog
from tests.support.exporter import cli, events
from tests.support.tree import MIB, memory, memory_events
from tools.waiting import eventually

SECRET = "sk-0123456789"
HOLDER = "import sys; held = b'x' * (int(sys.argv[1]) << 20); print(flush=True); sys.stdin.read()"
NEGLECTFUL = "import os, sys; [os.fork() or os._exit(0) for _ in range(60)]; print(flush=True); sys.stdin.read()"


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:

        def started(name, size, code=HOLDER):
            (tmp_path / name).write_text(code)
            command = [sys.executable, tmp_path / name, str(size), "--key", SECRET]
            process = stack.enter_context(subprocess.Popen(command, stdin=-1, stdout=-1, env={"KEY": SECRET}))
            process.stdout.readline()
            return process

        yield started


def listing(*processes):
    return {"cgroup.procs": "\n".join(str(each.pid) for each in processes)}


def test_the_victim_is_named_everywhere_and_no_secret_is(tree, serve, start):
    exporter = serve()
    hog, workers = start("hog.py", 120), [start("worker.py", 10) for _ in range(3)]
    tree.add("jobs/job", {"memory.max": 200 * MIB, **memory(190 * MIB), **listing(hog)})
    tree.add("jobs/job/inner", listing(*workers))
    exporter.running("job")
    now = exporter.get("/v1/sandboxes/job/processes")
    assert [(each["name"], each["count"]) for each in now] == [("hog.py", 1), ("worker.py", 3)]
    assert 120 * MIB < now[0]["memory_bytes"] < 135 * MIB
    checked = cli("check", "--json", "--path.cgroupfs", tree.root, "--cgroup", "jobs/job").stdout
    eventually(lambda: exporter.record("job")["processes"])

    with exporter.open("/v1/events") as stream:
        hog.kill()
        hog.wait()
        tree.write("jobs/job", {"memory.events": memory_events(kills=1)})
        kill = next(each for each in events(stream) if each["event"] == "oom_kill")["data"]["kills"][0]
    assert {"name": "hog.py", "pid": hog.pid, "certain": False}.items() <= kill["process"].items()
    eventually(lambda: exporter.record("job")["kills"][0]["outlived"])
    tree.end("jobs/job")
    record = exporter.ended("job")
    assert "`hog.py` was probably the process killed at 12" in record["findings"][0]["evidence"]
    assert (record["processes"][0]["name"], "hog.py" in checked) == ("hog.py", True)
    stored = b"".join(file.read_bytes() for file in exporter.state_dir.glob("records.db*"))
    assert SECRET.encode() not in stored + exporter.request("/metrics").body + (exporter.log() + checked).encode()


def test_whole_command_lines_are_a_setting(tree, serve, start):
    tree.add("jobs/job", listing(start("a.py", 1)))
    (program,) = serve(config="processes: {command_lines: true}").get("/v1/sandboxes/job/processes")
    assert program["name"].endswith(f"a.py 1 --key {SECRET}")


def test_zombies_are_counted_and_their_parent_is_named(tree, serve, start):
    exporter = serve()
    tree.add("jobs/job", {"pids.current": 61, **listing(start("agent.py", 0, NEGLECTFUL))})
    exporter.running("job")
    (finding,) = eventually(lambda: exporter.record("job")["findings"])
    assert (finding["id"], finding["evidence"][:12], "`agent.py`" in finding["evidence"]) == (
        "zombies",
        "60 processes",
        True,
    )


def test_processes_in_a_namespace_that_we_cannot_see_are_not_taken_for_none(tree, serve):
    tree.add("jobs/job", {"cgroup.procs": "0\n0", "memory.max": 200 * MIB})
    exporter = serve()
    answer = exporter.request("/v1/sandboxes/job/processes")
    assert (answer.status, "PID namespace" in answer.json()["error"]) == (409, True)
    tree.oom("jobs/job")
    assert "PID namespace" in exporter.ended("job")["findings"][0]["evidence"]


def test_only_an_end_in_trouble_keeps_its_history_across_a_restart(tree, serve, tmp_path):
    for name in ("killed", "fine"):
        tree.add(f"jobs/{name}")
    first = serve(state_dir=tmp_path / "state")
    eventually(lambda: len(first.get("/v1/sandboxes/killed/history")) >= 2)
    tree.oom("jobs/killed")
    tree.end("jobs/fine")
    first.ended("killed"), first.ended("fine")
    shown = first.get("/v1/sandboxes/killed/history")
    first.stop()
    second = serve(state_dir=tmp_path / "state")
    kept = second.get("/v1/sandboxes/killed/history")
    assert [point["mem_used_mib"] for point in kept] == [point["mem_used_mib"] for point in shown]
    assert second.get("/v1/sandboxes/fine/history") == []


def test_lists_of_processes_cannot_use_up_the_time_for_the_kernel_log(tree):
    tree.add("job")
    inspection = Inspection(Config())
    sizes = b"total-vm:9kB, anon-rss:8kB, file-rss:0kB, shmem-rss:0kB, UID:0"
    lines = b"<3>[1.0] Out of memory: Killed process 9000001 (hog) %b\n<6>[1.1] Tasks in /job" % sizes
    inspection.log = KernelLog(lambda: lines + b" are going to be killed due to memory.oom.group set\n")
    inspection.urgent.charge(now := time.monotonic(), 60)
    inspector = Inspector(inspection, f"{tree.root}/job", root=str(tree.root))
    kill = inspector.with_victim(KillSeen(at=now, count=1, total=1), Sample(now - 1, "cgroup2"), Sample(now, "cgroup2"))
    assert (kill.process.name, kill.process.certain) == ("hog", True)
