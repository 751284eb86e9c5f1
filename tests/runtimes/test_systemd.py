"""The systemd driver, which removes a cgroup as soon as it is empty, so that the last reading is a race."""

import pytest

from tests.runtimes import trial
from tests.support import engines, systemd
from tools.waiting import eventually

pytestmark = pytest.mark.programs(*engines.DOCKER, *engines.PODMAN, *systemd.PROGRAMS)


@pytest.fixture(scope="module")
def on_machine(tmp_path_factory):
    with systemd.running(tmp_path_factory.mktemp("systemd")) as prefix:
        yield prefix


def test_docker_short_sandboxes_all_have_the_right_record(on_machine, tmp_path):
    flags = ["--discover=docker", "--path.cgroupfs", systemd.CGROUP_ROOT, "--docker.socket"]
    with (
        engines.docker(tmp_path, driver="systemd", prefix=on_machine) as docker,
        trial.exporter(*flags, docker.socket) as serving,
    ):
        trial.under_engine("docker-systemd", docker, serving, systemd.CGROUP_ROOT, seconds=50)


def test_podman_with_crun_shows_the_limits_and_throttling_of_its_child_cgroup(on_machine, tmp_path):
    flags = ["--discover=podman", "--path.cgroupfs", systemd.CGROUP_ROOT, "--docker.socket"]
    with (
        engines.podman(tmp_path, driver="systemd", prefix=on_machine) as podman,
        trial.exporter(*flags, podman.socket) as serving,
    ):
        limits = {"CpuPeriod": 100_000, "CpuQuota": 10_000, "Memory": trial.LIMIT, "PidsLimit": 50}
        container_id = podman.start("spin", "while :; do :; done", **limits)
        scope = systemd.CGROUP_ROOT / "machine.slice" / f"libpod-{container_id}.scope"
        serving.running("spin", 60)
        try:
            eventually(lambda: serving.scrape().total("sandbox_cpu_throttled_seconds_total", sandbox="spin") > 2, 15)
        finally:
            for name in ("cpu.max", "memory.max", "pids.max", "cpu.stat"):
                print(name, [(folder / name).read_text() for folder in (scope, scope / "container")])
        podman.request("POST", "/containers/spin/stop?t=0")
        record = serving.ended("spin", 60)
        assert len(serving.records()) == 1
    assert [record["size"][key] for key in ("cpu", "memory_bytes", "pids")] == [0.1, trial.LIMIT, 50]
    assert record["usage"]["cpu_throttled_seconds"] > record["usage"]["cpu_seconds"]
