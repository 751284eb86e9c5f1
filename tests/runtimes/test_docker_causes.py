"""Ends that are easy to misjudge, under real Docker with runc and gVisor, and under real Podman."""

import json
import time
from pathlib import Path

import pytest

from sandbox_exporter.analysis.kills import LATE_EXIT_SECONDS
from tests.discovery.agreement import agreed, finding_ids, verdict
from tests.runtimes import trial
from tests.support import engines
from tools.daemons import staged
from tools.waiting import eventually

pytestmark = pytest.mark.programs(*engines.DOCKER, *engines.PODMAN, "runsc")
MIB = 1 << 20


@pytest.fixture(scope="module")
def docker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docker")
    runsc = {"path": staged("runsc"), "runtimeArgs": ["--network=none", "--platform=ptrace"]}
    (folder / "daemon.json").write_text(json.dumps({"runtimes": {"runsc": runsc}}))
    with engines.docker(folder, f"--config-file={folder}/daemon.json") as engine:
        yield engine


def serve(docker, *flags, **options):
    return trial.exporter("--discover=docker", "--docker.socket", docker.socket, *flags, **options)


@pytest.fixture(scope="module")
def serving(docker, tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "config.yaml"
    config.write_text("thresholds: {idle_after: 3s}")
    with serve(docker, "--config.file", config) as started:
        yield started


def start(docker, name, script, **host_config):
    """In a workload of its own."""
    return docker.start(name, script, labels={"com.docker.compose.service": name}, **host_config)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("killed", ("Terminated", "stopped", None)),
        ("removed", ("Terminated", "stopped", None)),
        ("killed-from-outside", ("Exited", None, 137)),
    ],
)
def test_a_kill_that_was_outlived_is_not_the_reason_for_a_later_end(docker, serving, name, expected):
    container_id = start(docker, name, "tail /dev/zero; sleep 600", Memory=trial.LIMIT)
    eventually(lambda: "oom_child_killed" in finding_ids(serving.running(name, 60)), 90)
    time.sleep(2 * LATE_EXIT_SECONDS)
    end = {
        "killed": lambda: docker.request("POST", f"/containers/{name}/kill"),
        "removed": lambda: docker.request("DELETE", f"/containers/{name}?force=1"),
        "killed-from-outside": lambda: Path("/sys/fs/cgroup/docker", container_id, "cgroup.kill").write_text("1"),
    }
    record = agreed(serving, name, end[name], timeout=90)
    assert (verdict(record), [kill["outlived"] for kill in record["kills"]]) == (expected, [True])
    assert "oom_sandbox_killed" not in finding_ids(record)


def test_a_signal_that_was_survived_is_not_the_reason_for_a_later_end(docker, serving):
    start(docker, "patient", "trap 'sleep 3; exit 0' INT; while :; do sleep 1; done")
    serving.running("patient", 60)
    time.sleep(2)  # for the shell to set its trap
    record = agreed(serving, "patient", lambda: docker.request("POST", "/containers/patient/kill?signal=INT"))
    assert verdict(record) == ("Exited", None, 0)


def test_a_paused_container_is_frozen_and_not_idle(docker, serving):
    def frozen():
        return serving.scrape().value("sandbox_frozen", sandbox="paused")

    start(docker, "paused", "sleep 600", MemoryReservation=24 * MIB)
    eventually(lambda: finding_ids(serving.running("paused", 60)) == ["idle"], 60)
    assert not frozen()
    docker.request("POST", "/containers/paused/pause")
    eventually(lambda: frozen() == 1)
    assert finding_ids(serving.running("paused")) == []
    docker.request("POST", "/containers/paused/unpause")
    eventually(lambda: not frozen())
    record = agreed(serving, "paused", lambda: docker.request("POST", "/containers/paused/stop?t=1"))
    assert (verdict(record), record["size"]["memory_request_bytes"]) == (("Terminated", "stopped", None), 24 * MIB)


def test_an_oom_under_gvisor(docker, serving):
    start(
        docker,
        "gvisor",
        "dmesg | grep -q gVisor && dd if=/dev/zero of=/dev/null bs=300M; exit 1",
        Memory=128 * MIB,
        Runtime="runsc",
    )
    record = agreed(serving, "gvisor", timeout=240)
    assert verdict(record) == ("OOMKilled", "memory_limit", None)
    assert "oom_child_killed" not in finding_ids(record)


def test_a_container_that_began_and_ended_while_the_exporter_was_down(docker, tmp_path):
    with serve(docker, state_dir=tmp_path):
        pass
    start(docker, "unwatched", "exec tail /dev/zero", Memory=trial.LIMIT)
    assert docker.wait("unwatched") == 137
    with serve(docker, state_dir=tmp_path) as second:
        record = agreed(second, "unwatched")
        assert (record["reason"], second.scrape().total("sandbox_fleet_oom_kills_total")) == ("OOMKilled", 1)
    with serve(docker, state_dir=tmp_path) as third:
        start(docker, "afterwards", "sleep 3")
        agreed(third, "afterwards")
        assert [each["id"] for each in third.records()] == ["afterwards", "unwatched"]
        assert third.scrape().total("sandbox_fleet_ended_total") == 1


def test_podman_signals_and_a_run_that_no_exporter_saw(tmp_path):
    def serve_podman():
        return trial.exporter("--discover=podman", "--docker.socket", podman.socket, state_dir=tmp_path / "state")

    with engines.podman(tmp_path) as podman:
        with serve_podman() as first:
            script = "trap 'exec tail /dev/zero' HUP; while :; do sleep 1; done"
            start(podman, "reloaded", script, Memory=trial.LIMIT, MemoryReservation=24 * MIB)
            start(podman, "killed", "sleep 600")
            first.running("killed", 60)
            record = agreed(first, "reloaded", lambda: podman.request("POST", "/containers/reloaded/kill?signal=HUP"))
            assert verdict(record) == ("OOMKilled", "memory_limit", None)
            assert record["size"]["memory_request_bytes"] == 24 * MIB
            record = agreed(first, "killed", lambda: podman.request("POST", "/containers/killed/kill"))
            assert verdict(record) == ("Terminated", "stopped", None)
        start(podman, "unwatched", "exit 3")
        assert podman.wait("unwatched") == 3
        with serve_podman() as second:
            assert verdict(agreed(second, "unwatched")) == ("Exited", None, 3)
            assert len(second.records()) == 3
