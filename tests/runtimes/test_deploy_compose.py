"""The Dockerfile and the Compose file under a real Docker engine, on images made from this machine's programs.

Grafana is left out, because no package has its server.
"""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from tests.deploy import shipped, stand_ins
from tests.stack.servers import WEBHOOK_PORT, Webhook, fetch
from tests.support import ROOT, engines, images
from tests.support.daemons import staged
from tests.support.programs import program
from tests.support.waiting import eventually

STAND_INS = {"docker-gate": "nginx", "prometheus": "prometheus", "alertmanager": "alertmanager"}
BASE = "python:local"

pytestmark = pytest.mark.programs(*engines.DOCKER, "docker", "docker-compose")


def before_boot(folder):
    services = shipped.compose()["services"]
    stand_ins.exporter(folder / "exporter.tar")
    stand_ins.python_base(folder / "base.tar", BASE)
    for service, name in STAND_INS.items():
        stand_ins.of_program(folder / f"{name}.tar", services[service]["image"], program(name), called=name)


def docker(*arguments):
    return shipped.output(staged("docker"), *arguments, cwd=ROOT)


def compose(*arguments):
    return shipped.output(staged("docker-compose"), "--file", shipped.COMPOSE, *arguments)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    """Starts the engine, and gives a function that loads images into it."""
    folder = tmp_path_factory.mktemp("docker")

    def load(*names):
        for name in names:
            docker("load", "--input", shutil.copy(Path(os.environ["GUEST_IN"], f"{name}.tar"), folder / "image.tar"))

    with engines.docker(folder) as engine:
        Path("/run/docker.sock").symlink_to(engine.socket)
        yield load


def test_the_built_image_reads_its_own_limits_and_is_not_root(load):
    load("base")
    image = "built:local"
    docker("build", "--network=none", f"--build-arg=BASE={BASE}", "--file=deploy/Dockerfile", "--tag", image, ".")
    config = json.loads(docker("inspect", image))[0]["Config"]
    assert (config["User"], config["Cmd"]) == ("65532:65532", shipped.image_config()["Cmd"])
    limits = ["--memory=200m", "--cpus=1.5", "--network=none", "--read-only", "--cap-drop=ALL"]
    record = json.loads(docker("run", "--rm", *limits, image, "check", "--json"))
    assert (record["size"]["cpu"], record["size"]["memory_bytes"]) == (1.5, 200 << 20)


def test_compose_carries_a_containers_oom_to_the_webhook(load):
    load("exporter", *STAND_INS.values())
    with Webhook(port=WEBHOOK_PORT) as webhook:
        try:
            compose("up", "--detach", "--no-build", "--pull=never", "exporter", *STAND_INS)
            named = "http://127.0.0.1:9090/api/v1/query?query=sandbox_exporter_name_source_up==1"
            eventually(lambda: json.loads(fetch(named))["data"]["result"], 300, interval=1)
            hog = [
                "--name=hog",
                "--memory=48m",
                "--network=none",
                images.BUSYBOX,
                "sh",
                "-c",
                "sleep 1; tail /dev/zero",
            ]
            assert docker("wait", docker("run", "--detach", *hog).strip()).strip() == "137"
            killed = time.time()
            (message,) = eventually(lambda: webhook.about("busybox"), 120)
            print(f"from the container's end to the webhook: {message['received_at'] - killed:.1f} s")
            assert message["groupLabels"]["alertname"] == "SandboxOOMKilled"
            record = json.loads(fetch("http://127.0.0.1:44772/v1/sandboxes/hog"))
            assert (record["reason"], record["reason_source"]) == ("OOMKilled", "runtime")
        finally:
            print(compose("logs", "--tail=8"))
