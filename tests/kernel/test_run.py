"""`run` with cgroups of its own."""

import os
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from sandbox_exporter.cli.main import main
from sandbox_exporter.supervisor import cgroup
from sandbox_exporter.supervisor.cgroup import remove
from sandbox_exporter.units import MIB
from tests.kernel.cgroups import HOG, ROOT, SPIN
from tests.supervisor import runs
from tests.support import NOBODY
from tests.support.exporter import cli
from tools.waiting import eventually

pytestmark = [pytest.mark.programs("busybox"), pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")]


def become(inside, user):
    if inside:
        (inside / "cgroup.procs").write_text("0")
    if user:
        os.setgid(user)
        os.setuid(user)


def delegate(path, user):
    for name in (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
        os.chown(path / name, user, user)


class Bench:
    def __init__(self, folder):
        self.folder, self.state, self.output = folder, folder / "state", folder / "output"

    def start(self, script, *flags, inside=None, user=None):
        def prepare():
            become(inside, user)
            os.chdir(self.folder)

        command = ["busybox", "sh", "-c", script] if isinstance(script, str) else script
        arguments = ("run", "--state-dir", self.state, *flags, "--", *command)
        return runs.forked(*arguments, output=self.output, prepare=prepare)

    def run(self, *arguments, **options):
        code = runs.exit_code(self.start(*arguments, **options))
        found = runs.stored(self.state)
        return code, found[-1] if found else None


@pytest.fixture
def bench():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        os.chmod(folder, 0o777)
        bench = Bench(Path(folder))
        yield bench
        print(bench.output.read_text() if bench.output.exists() else "")
    assert not list(ROOT.rglob("sbx-*"))


@pytest.fixture
def box():
    """A limited cgroup with a process of its own."""
    path = ROOT / "run-box"
    (ROOT / "cgroup.subtree_control").write_text("+cpu +memory +pids")
    path.mkdir()
    for name, value in (("memory.max", "96M"), ("memory.swap.max", "0"), ("cpu.max", "150000 100000")):
        (path / name).write_text(value)
    with subprocess.Popen(["busybox", "sleep", "600"]) as resident:
        (path / "cgroup.procs").write_text(str(resident.pid))
        yield path
        remove(str(path))


def finding_ids(record):
    return [finding.id for finding in record.findings]


def test_a_clean_exit_under_limits(bench):
    script = "cd /sys/fs/cgroup$(busybox cut -d: -f3 /proc/self/cgroup); busybox cat cpu.max memory.max pids.max"
    flags = ("--state-dir", bench.state, "--cpu", "1500m", "--memory", "64M", "--pids", "20")
    done = cli("run", *flags, "--", "busybox", "sh", "-c", f"{script}; echo $GOMAXPROCS")
    assert (done.returncode, done.stdout) == (0, f"150000 100000\n{64 * MIB}\n20\n1\n"), done.stderr
    (record,) = runs.stored(bench.state)
    assert (record.reason, record.exit_code, record.reason_source) == ("Exited", 0, "supervisor")
    assert (record.size.cpu, record.size.memory_bytes, record.size.pids) == (1.5, 64 * MIB, 20)
    usage = record.usage
    assert (usage.source, usage.exact, usage.memory_peak_sampled, usage.oom_kills) == ("cgroup2", True, False, 0)
    assert usage.cpu_seconds > 0 and 0 < usage.memory_peak_bytes < 16 * MIB


@pytest.mark.parametrize(
    ("script", "flags", "expected"),
    [
        ("exit 7", (), (7, "Exited", 7)),
        (["no-such-program"], (), (127, "Failed", None)),
        (f"exec {HOG}", ("--memory", "32M"), (137, "OOMKilled", None)),
        (f"{HOG}; exit $?", ("--memory", "32M"), (137, "OOMKilled", None)),
        ("kill -9 $$", ("--memory", "32M"), (137, "Exited", 137)),
        ("trap '' TERM; busybox sleep 600", ("--timeout", "500ms"), (124, "Timeout", None)),
    ],
)
def test_each_way_to_end(bench, script, flags, expected):
    code, record = bench.run(script, *flags)
    assert (code, record.reason, record.exit_code) == expected
    assert ("oom_sandbox_killed" in finding_ids(record)) == (record.reason == "OOMKilled")
    if record.reason == "OOMKilled":
        assert 31 * MIB <= record.usage.memory_peak_bytes <= 33 * MIB


def test_a_killed_child_is_not_a_killed_sandbox(bench):
    code, record = bench.run(f"{HOG}; exit 0", "--memory", "32M")
    assert (code, record.reason, record.usage.oom_kills) == (0, "Exited", 1)
    assert "oom_child_killed" in finding_ids(record)


def test_a_cpu_limit_binds_and_the_caps_can_be_left_out(bench):
    _, record = bench.run(f"echo x${{GOMAXPROCS}}x; {SPIN}", "--cpu", "0.1", "--timeout", "2s", "--no-thread-caps")
    assert record.usage.cpu_mean_cores < 0.2
    assert "cpu_throttled" in finding_ids(record)
    assert "xx\n" in bench.output.read_text()


def test_a_daemonised_stray_ends_with_the_main_process(bench):
    pid = bench.start("(busybox setsid busybox sleep 600 & echo $! >stray); until [ -e go ]; do busybox sleep .1; done")
    stray = runs.process_in(bench.folder / "stray")
    (bench.folder / "go").touch()
    assert runs.exit_code(pid) == 0
    assert runs.has_gone(stray)


def test_terminate(bench):
    pid = bench.start("exec busybox sleep 600")
    sandbox_id = runs.running(bench.state).id
    assert main(["sandboxes", "terminate", "--state-dir", str(bench.state), "--json", sandbox_id]) == 0
    assert (runs.exit_code(pid), runs.stored(bench.state)[0].reason) == (143, "Terminated")


@pytest.mark.parametrize("reaper_too", [False, True])
def test_a_killed_supervisor_leaves_nothing(bench, reaper_too):
    pid = bench.start("busybox setsid busybox sleep 600 & echo $! >stray; wait")
    stray = runs.process_in(bench.folder / "stray")
    runs.running(bench.state)
    reaper = stray.parent().parent()
    if reaper_too:
        reaper.suspend()
    os.killpg(pid, signal.SIGKILL)
    runs.exit_code(pid)
    if reaper_too:
        reaper.kill()
    eventually(lambda: runs.has_gone(reaper))
    assert bool(list(ROOT.glob("sbx-*"))) == reaper_too
    assert main(["sandboxes", "list", "--state-dir", str(bench.state), "--json"]) == 0
    assert runs.stored(bench.state)[0].reason == "Lost"
    assert runs.has_gone(stray)


NESTING = """
import os, sys, time
os.chdir("/sys/fs/cgroup" + open("/proc/self/cgroup").read()[3:-1])
for depth in range(1100):
    if depth % 100 == 0:
        os.mkdir("beside")
    os.mkdir(sys.argv[1])
    os.chdir(sys.argv[1])
stray = os.fork() or time.sleep(600)
with open("cgroup.procs", "w") as file:
    file.write(str(stray))
with open(sys.argv[2], "w") as file:
    file.write(str(stray))
time.sleep(float(sys.argv[3]))
"""


def nesting(bench, name, then_sleep):
    """A command that makes 1,100 nested cgroups, and leaves a process in the deepest."""
    return [sys.executable, "-ISc", NESTING, name, bench.folder / "stray", then_sleep]


@pytest.mark.parametrize("name", ["a", "n" * 255], ids=["short names", "past PATH_MAX"])
def test_deeply_nested_cgroups_leave_a_record_and_nothing_else(bench, name):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
    pid = bench.start(nesting(bench, name, 0), "--record", "runs.jsonl")
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert runs.exit_code(pid) == 0
    assert [line["exit_code"] for line in runs.lines(bench.folder / "runs.jsonl")] == [0]
    assert not list(ROOT.glob("sbx-*"))


def test_the_sweep_clears_deeply_nested_cgroups_even_with_no_cgroup_kill(bench, monkeypatch):
    pid = bench.start(nesting(bench, "n" * 255, 600))
    stray = runs.process_in(bench.folder / "stray")
    reaper = stray.parent().parent()
    reaper.suspend()
    os.kill(pid, signal.SIGKILL)
    runs.exit_code(pid)
    reaper.kill()
    eventually(lambda: runs.has_gone(reaper))
    write = cgroup._write  # kernels before 5.14 have no such file
    monkeypatch.setattr(cgroup, "_write", lambda path, value: write(path.replace("cgroup.kill", "absent"), value))
    assert main(["sandboxes", "list", "--state-dir", str(bench.state), "--json"]) == 0
    assert runs.stored(bench.state)[0].reason == "Lost"
    assert runs.has_gone(stray) and not list(ROOT.glob("sbx-*"))


def test_fifty_at_once_in_a_callers_cgroup_lose_no_record(bench, box):
    for name in ("memory.max", "cpu.max"):
        (box / name).write_text("max")
    before = (box / "cgroup.procs").read_text()
    flags = ("--memory", "32M", "--record", bench.folder / "runs.jsonl")
    pids = [bench.start(f"exit {number}", *flags, inside=box) for number in range(50)]
    assert [runs.exit_code(pid) for pid in pids] == list(range(50))
    assert sorted(record.exit_code for record in runs.stored(bench.state)) == list(range(50))
    assert sorted(line["exit_code"] for line in runs.lines(bench.folder / "runs.jsonl")) == list(range(50))
    assert (box / "cgroup.procs").read_text() == before


def test_the_callers_limits_still_bind(bench, box):
    before = (box / "cgroup.procs").read_text()
    script = f"busybox cat /proc/self/cgroup; echo 1000 >/proc/self/oom_score_adj; exec {HOG}"
    code, record = bench.run(script, "--memory", "1G", "--cpu", "2", inside=box)
    assert (code, record.reason) == (137, "OOMKilled")
    assert (record.size.memory_bytes, record.size.cpu) == (96 * MIB, 1.5)
    assert record.usage.memory_peak_bytes <= 96 * MIB
    assert f"0::/run-box/{record.id}" in bench.output.read_text()
    assert ((box / "cgroup.procs").read_text(), (box / "cgroup.subtree_control").read_text().strip()) == (before, "")


def test_a_delegated_user(bench, box):
    delegate(box, NOBODY)
    code, record = bench.run(f"exec {HOG}", "--memory", "24M", inside=box, user=NOBODY)
    assert (code, record.reason, record.size.memory_bytes) == (137, "OOMKilled", 24 * MIB)


def test_a_user_with_no_cgroup_is_refused_a_limit_and_still_told_of_an_oom(bench, box):
    assert bench.run("echo ran", "--memory", "24M", inside=box, user=NOBODY) == (2, None)
    assert bench.output.read_text().startswith("sandbox-exporter: cannot enforce --memory: no cgroup can be made")
    script = f"echo caps $GOMAXPROCS; echo 1000 >/proc/self/oom_score_adj; exec {HOG}"
    code, record = bench.run(script, inside=box, user=NOBODY)
    assert (code, record.reason, record.usage.source) == (137, "OOMKilled", "psutil")
    assert record.size.memory_bytes == 96 * MIB
    assert "caps 1\n" in bench.output.read_text()


def test_serve_counts_a_run_once(bench, box, exporters):
    """The glob matches one run's cgroup, and the cgroup around the other."""
    exporter = exporters("--discover", "sbx-*", "--discover", "run-box", state_dir=bench.state)
    waiting = bench.start("exec busybox sleep 600", "--workload", "matched", "--memory", "32M", "--timeout", "1m")
    sandbox_id = eventually(lambda: exporter.records("workload=matched"))[0]["id"]
    eventually(lambda: exporter.get(f"/v1/sandboxes/{sandbox_id}/metrics")["mem_total_mib"] == 32)
    os.kill(waiting, signal.SIGTERM)
    assert runs.exit_code(waiting) == 143
    assert bench.run(f"exec {HOG}", "--workload", "inside", "--memory", "32M", inside=box)[0] == 137

    eventually(lambda: exporter.scrape().total("sandbox_fleet_ended_total") == 2)
    scrape = exporter.scrape()
    started = {labels["workload"]: value for labels, value in scrape.series("sandbox_fleet_started_total")}
    assert started == {"matched": 1, "inside": 1, "default": 1}
    assert len(exporter.records()) == 3
    assert scrape.total("sandbox_fleet_oom_kills_total") == 1
    assert scrape.value("sandbox_fleet_oom_kills_total", workload="inside") == 1
    in_box = scrape.total("sandbox_fleet_cpu_usage_seconds_total") - scrape.value(
        "sandbox_fleet_cpu_usage_seconds_total", workload="matched"
    )
    assert in_box == pytest.approx(scrape.value("sandbox_cpu_usage_seconds_total", sandbox="run-box"), abs=0.05)
