"""Real Docker and Podman, with the cgroupfs driver."""

from pathlib import Path

import pytest

from tests.runtimes import trial
from tests.support import engines
from tools.waiting import eventually

pytestmark = pytest.mark.programs(*engines.DOCKER, *engines.PODMAN)
ROOT = "/sys/fs/cgroup"


@pytest.fixture
def docker(tmp_path_factory):
    with engines.docker(tmp_path_factory.mktemp("docker")) as engine:
        yield engine


def test_docker_short_sandboxes_all_have_the_right_record(docker):
    with trial.exporter("--discover=docker", "--docker.socket", docker.socket) as serving:
        trial.under_engine("docker", docker, serving, ROOT, seconds=75)


def test_docker_stop_restart_and_failure_to_start(docker):
    with trial.exporter("--discover=auto", "--docker.socket", docker.socket) as serving:
        docker.start("sandbox-7f", "sleep 600", labels={"opensandbox.io/id": "7f"})
        docker.start("sandbox-egress-7f", "sleep 600")
        serving.running("7f", 60)
        docker.request("POST", "/containers/sandbox-7f/restart?t=0")
        docker.request("POST", "/containers/sandbox-7f/kill")
        docker.start("again", "exit 4", RestartPolicy={"Name": "on-failure", "MaximumRetryCount": 2})
        with pytest.raises(AssertionError):
            docker.start("no-shell", "true", Binds=["/dev/null:/bin/sh"])
        records = trial.final_records(serving, 6)
        docker.request("DELETE", "/containers/sandbox-egress-7f?force=1")
    outcomes = sorted((each["id"], each["reason"], each["exit_code"]) for each in records)
    assert outcomes == [
        *[("7f", "Terminated", None)] * 2,
        *[("again", "Exited", 4)] * 3,
        ("no-shell", "Failed", None),
    ]


def test_docker_goes_away_and_comes_back(tmp_path):
    with trial.exporter("--discover=docker", "--docker.socket", tmp_path / "api.sock") as serving:

        def is_connected():
            return serving.scrape().value("sandbox_exporter_name_source_up", source="engine")

        with engines.docker(tmp_path, "--live-restore") as docker:
            eventually(is_connected, 60)
            docker.start("lasting", "sleep 600")
            doomed = docker.start("doomed", "sleep 600")
            serving.running("doomed", 60)
        eventually(lambda: not is_connected())
        Path(ROOT, "docker", doomed, "cgroup.kill").write_text("1")
        assert serving.ended("doomed")["reason_source"] == "cgroup"

        with engines.docker(tmp_path, "--live-restore") as docker:
            docker.start("later", "exit 3")
            expected = {"lasting": None, "doomed": 137, "later": 3}
            eventually(lambda: {each["id"]: each["exit_code"] for each in serving.records()} == expected, 90)
            docker.request("POST", "/containers/lasting/kill")
            assert serving.ended("lasting")["reason"] == "Terminated"
        assert (len(serving.records()), serving.scrape().total("sandbox_fleet_ended_total")) == (3, 3)


def test_podman_short_sandboxes_all_have_the_right_record(tmp_path):
    with (
        engines.podman(tmp_path) as podman,
        trial.exporter("--discover=podman", "--docker.socket", podman.socket) as serving,
    ):
        trial.under_engine("podman", podman, serving, ROOT, seconds=40)
