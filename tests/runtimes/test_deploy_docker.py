"""The docs' `docker build` and `docker compose up` under a real engine, on images made from this machine's programs.

No package has Grafana's server, so its image only sleeps.
"""

import json
import os
import re
import shutil
import time
from pathlib import Path

import pytest

from tests.deploy import shipped, stand_ins, victims
from tests.support import docs, engines, images
from tools import ROOT
from tools.daemons import finding, staged
from tools.servers import WEBHOOK_PORT, Webhook, fetch
from tools.waiting import eventually

pytestmark = pytest.mark.programs(*engines.DOCKER, "docker", "docker-compose")
URL = "http://127.0.0.1:44772"


def before_boot(folder):
    named = {name: service["image"] for name, service in shipped.compose()["services"].items()}
    stand_ins.python_base(folder / "base.tar", re.search(r"ARG BASE=(\S+)", shipped.DOCKERFILE.read_text())[1])
    stand_ins.of_program(folder / "gate.tar", named["docker-gate"], "nginx")
    stand_ins.of_program(folder / "prometheus.tar", named["prometheus"], "prometheus")
    stand_ins.alertmanager(folder / "alertmanager.tar", named["alertmanager"])
    images.write(folder / "grafana.tar", named["grafana"], [images.busybox_layer()], Cmd=["sleep", "3600"])


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    """Starts the engine with those images, and gives a function that runs a command at the top of the repository."""
    folder = tmp_path_factory.mktemp("docker")
    (folder / "cli-plugins").mkdir()
    (folder / "cli-plugins/docker-compose").symlink_to(staged("docker-compose"))
    environment = finding("docker") | {"DOCKER_CONFIG": str(folder), "DOCKER_BUILDKIT": "0"}

    def shell(command):
        return shipped.output("sh", "-ec", command, cwd=ROOT, env=environment)

    with engines.docker(folder) as engine:
        Path("/run/docker.sock").symlink_to(engine.socket)
        for archive in Path(os.environ["GUEST_IN"]).glob("*.tar"):
            shell(f"docker load --input {shutil.copy(archive, folder / 'image.tar')}")
        (folder / "image.tar").unlink()
        yield shell


def test_the_built_image_reads_its_own_limits_and_is_not_root(shell):
    shell(docs.block("deploy.md", "docker build"))
    config = json.loads(shell(f"docker inspect {stand_ins.EXPORTER}"))[0]["Config"]
    assert (config["User"], config["Cmd"]) == ("65532:65532", shipped.image_config()["Cmd"])
    limits = "--memory=200m --cpus=1.5 --network=none --read-only --cap-drop=ALL"
    record = json.loads(shell(f"docker run --rm {limits} {stand_ins.EXPORTER} check --json"))
    assert (record["size"]["cpu"], record["size"]["memory_bytes"]) == (1.5, 200 << 20)


def test_compose_carries_a_containers_oom_to_the_webhook(shell):
    named = "http://127.0.0.1:9090/api/v1/query?query=sandbox_exporter_name_source_up==1"
    hog = f"--name=hog --memory=48m --network=none {images.BUSYBOX} sh -c 'sleep 1; tail /dev/zero'"
    with Webhook(port=WEBHOOK_PORT) as webhook:
        try:
            shell(docs.block("deploy.md", "compose.yaml up"))
            eventually(lambda: json.loads(fetch(named))["data"]["result"], 240, interval=2)
            assert shell(f"docker run --detach {hog} >/dev/null; docker wait hog") == "137\n"
            killed = time.time()
            (message,) = eventually(lambda: webhook.about("busybox"), 120)
        finally:
            print(shell(f"docker compose -f {shipped.COMPOSE} logs --tail=8"))
    print(f"from the container's end to the webhook: {message['received_at'] - killed:.1f} s")
    assert message["groupLabels"]["alertname"] == "SandboxOOMKilled"
    record = json.loads(fetch(f"{URL}/v1/sandboxes/hog"))
    assert (record["reason"], record["source"]["image"]) == ("OOMKilled", images.BUSYBOX)
    assert record["reason_source"] == "runtime"


@pytest.mark.parametrize("kernel_log", [False, True])
def test_composes_exporter_names_the_victim(shell, kernel_log):
    up = docs.block("deploy.md", "kernel-log.yaml" if kernel_log else "compose.yaml up")
    shell(f"docker compose -f {shipped.COMPOSE} stop prometheus alertmanager; {up.strip()} exporter")
    try:
        eventually(lambda: fetch(f"{URL}/-/ready"), 150, interval=1)
        victims.check_rights(kernel_log)
        name, script = f"kernel-log-{kernel_log}", victims.SCRIPT.format(bin="/bin")
        hog = f"--name={name} --memory={victims.LIMIT} --network=none {images.BUSYBOX} sh -c '{script}'"
        assert shell(f"docker run --detach {hog} >/dev/null; docker wait {name}") == "137\n"
        victims.check_victim(
            lambda: json.loads(fetch(f"{URL}/v1/sandboxes/{name}")),
            lambda: fetch(f"{URL}/metrics").decode(),
            kernel_log,
        )
    finally:
        print(shell(f"docker compose -f {shipped.COMPOSE} logs --tail=8 exporter"))
