"""The Dockerfile under a real Docker engine, on a base image made from this machine's Python."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.deploy import shipped, stand_ins
from tests.support import ROOT, engines
from tests.support.daemons import staged

BASE = "python:local"

pytestmark = pytest.mark.programs(*engines.DOCKER, "docker")


def before_boot(folder):
    stand_ins.python_base(folder / "base.tar", BASE)


def docker(*arguments):
    return shipped.output(staged("docker"), *arguments, cwd=ROOT)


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
