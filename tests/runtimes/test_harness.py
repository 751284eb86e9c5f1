"""The harnesses of docs/harness.md against real Docker, and the probe in gVisor."""

import json
import os
import re
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path

import pytest

import sandbox_exporter
from sandbox_exporter.clock import from_iso
from tests.runtimes import trial
from tests.support import engines, images
from tools import ROOT
from tools.daemons import Daemon, finding, staged

pytestmark = pytest.mark.programs(*engines.DOCKER, "docker", "runsc", "busybox")
MIB = 1 << 20
LIMIT = 64 * MIB
WITH_EXPORTER, PROBED_ROLLOUT, _ = re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / "docs/harness.md").read_text())

WITNESS = """\
    with open(f"/sys/fs/cgroup/docker/{started[0].strip()}/cpu.stat") as stat, open(name, "w") as copy:
        copy.write(stat.read())
"""


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    with engines.docker(tmp_path_factory.mktemp("docker")) as engine:
        engine.request("POST", f"/images/{images.BUSYBOX}/tag?repo=busybox&tag=latest")
        yield engine


def records_of(harness, engine, folder):
    environment = finding("docker") | {"DOCKER_HOST": f"unix://{engine.socket}"}
    with open(Path(os.environ["GUEST_OUT"], f"{folder.name}.txt"), "w") as printed:
        subprocess.run([sys.executable, "-uc", harness], cwd=folder, env=environment, stdout=printed, check=True)
    records = list(sandbox_exporter.read_records(folder / "rollouts.jsonl"))
    assert len(records) == 20
    for number, record in enumerate(records):
        is_killed = number % 4 == 0
        assert (record.size.cpu, record.size.memory_bytes) == (1, LIMIT)
        assert (record.reason, record.outcome) == ("Terminated", "failed" if is_killed else "passed")
        assert [step.usage.oom_kills for step in record.steps] == [0, is_killed, 0], record
        kills = [(kill.step, kill.cause, kill.outlived) for kill in record.kills]
        assert kills == [(record.steps[1].index, "memory_limit", True)] * is_killed
        assert ("killed" in record.steps[1].summary) == is_killed
    return records


def cpu_in_steps(record):
    return sum(step.usage.cpu_seconds for step in record.steps)


def test_the_harness_with_an_exporter(engine, tmp_path):
    with trial.exporter("--discover=docker", "--docker.socket", engine.socket) as serving:
        # Emulation is slow, so it needs longer timeouts. The kernel's count before the first step is the witness.
        harness = WITH_EXPORTER.replace('"http://127.0.0.1:44772"', f'"{serving.url}", step_timeout=60, timeout=120')
        harness = harness.replace("    for title, command", f"{WITNESS}    for title, command")
        harness = harness.replace('await docker("run"', 'started = await docker("run"')
        records = records_of(harness, engine, tmp_path)
    for record in records[::4]:
        assert "tail" in record.steps[1].summary and record.kills[0].process.name == "tail"
    rest = [
        record.usage.cpu_seconds - cpu_in_steps(record) - int((tmp_path / record.id).read_text().split()[1]) / 1e6
        for record in records
    ]
    print(f"CPU in no step, after the start: {min(rest):.3f} to {max(rest):.3f} s")
    print(f"CPU in steps: {min(map(cpu_in_steps, records)):.1f} to {max(map(cpu_in_steps, records)):.1f} s")
    for record, seconds in zip(records, rest, strict=True):
        assert -1e-4 < seconds < 0.1 * cpu_in_steps(record)  # only its first process's end is left


def test_the_same_rollouts_through_the_probe_alone(engine, tmp_path):
    before, _, after = re.split(r"(?s)(async def rollout.*?\n\n\n)", WITH_EXPORTER)
    harness = before + PROBED_ROLLOUT.replace("id=name", "id=name, timeout=300") + after
    records = records_of(harness, engine, tmp_path)
    for record in records:
        assert 0 < cpu_in_steps(record) < record.usage.cpu_seconds
        assert (record.usage.source, record.usage.exact, record.usage.memory_peak_sampled) == ("cgroup2", True, False)


def test_gvisor_as_far_as_it_tells(tmp_path):
    with tarfile.open(fileobj=BytesIO(images.busybox_layer())) as layer:
        layer.extractall(tmp_path / "rootfs", filter="fully_trusted")
    runsc = [staged("runsc"), f"--root={tmp_path}/state", "--network=none", "--platform=ptrace"]
    process = {"args": ["sleep", "1h"], "cwd": "/", "env": ["PATH=/bin"], "user": {"uid": 0, "gid": 0}}
    mounts = [{"destination": f"/{name}", "type": kind} for name, kind in (("proc", "proc"), ("sys", "sysfs"))]
    linux = {"cgroupsPath": "/gvisor", "resources": {"memory": {"limit": 2 * LIMIT}}}
    bundle = {"ociVersion": "1.0.0", "root": {"path": "rootfs"}, "process": process, "mounts": mounts, "linux": linux}
    (tmp_path / "config.json").write_text(json.dumps(bundle))

    def execute(text):
        return subprocess.run([*runsc, "exec", "box", "sh", "-c", text], capture_output=True, timeout=200).stdout

    with Daemon([*runsc, "run", f"--bundle={tmp_path}", "box"], tmp_path / "log") as sandbox:
        sandbox.wait_until(lambda: execute("echo up"), 120)
        probe = sandbox_exporter.Probe(execute, id="box")
        with probe.step("build") as build:
            execute("seq 9999 | gzip | wc")
        with probe.step("run the tests") as tests:
            Path("/sys/fs/cgroup/gvisor/memory.max").write_text(str(MIB))  # filling it would take minutes
            execute("tail /dev/zero")
        record = probe.record()
    print(build, tests, record, sep="\n")
    assert build.measured and 0 < build.usage.memory_peak_bytes < 2 * LIMIT and build.usage.oom_kills is None
    assert build.usage.cpu_seconds is None  # `runsc exec` leaves a command's time with no process inside
    assert (tests.measured, record.reason, record.usage.exact, record.usage.oom_kills) == (False, "Lost", False, None)
    assert from_iso(record.ended_at) >= from_iso(build.result.ended_at)
