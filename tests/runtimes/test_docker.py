"""Real Docker and Podman, with the cgroupfs driver."""

import pytest

from tests.runtimes import trial
from tests.support import engines

pytestmark = pytest.mark.programs(*engines.DOCKER, *engines.PODMAN)
ROOT = "/sys/fs/cgroup"


@pytest.fixture(scope="module")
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


def test_podman_short_sandboxes_all_have_the_right_record(tmp_path):
    with (
        engines.podman(tmp_path) as podman,
        trial.exporter("--discover=podman", "--docker.socket", podman.socket) as serving,
    ):
        trial.under_engine("podman", podman, serving, ROOT, seconds=40)
