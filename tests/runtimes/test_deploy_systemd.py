"""The unit under a real systemd."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.deploy import shipped, stand_ins
from tests.support import systemd
from tools.programs import program
from tools.servers import fetch
from tools.waiting import eventually

URL = "http://127.0.0.1:44772"
CONTAINER_ID = "c" * 64

pytestmark = pytest.mark.programs("systemd", "systemctl", "busybox")


def before_boot(folder):
    stand_ins.exporter(folder / "exporter.tar")


def install(folder):
    """Puts Python and the exporter in the guest's /usr/local, where a dynamic user can read them."""
    shipped.output("tar", "-C", folder, "-xf", Path(os.environ["GUEST_IN"], "exporter.tar"))
    for layer in json.loads((folder / "manifest.json").read_text())[0]["Layers"]:
        shipped.output("tar", "-C", folder, "-xf", folder / layer)
    shipped.output("mount", "--bind", folder / "usr/local", "/usr/local")
    for library in folder.glob("usr/lib/libpython*"):
        shutil.copy(library, "/usr/local/lib")


def test_the_unit_reports_a_containers_oom_without_privileges(tmp_path, tmp_path_factory):
    install(tmp_path_factory.mktemp("image"))
    # There is no journal here, and nothing to start first.
    log = tmp_path / "exporter.log"
    # The system's own libpython would look for packages elsewhere.
    extra = f"[Service]\nStandardOutput=append:{log}\nEnvironment=LD_LIBRARY_PATH=/usr/local/lib\n"
    (tmp_path / shipped.UNIT.name).write_text(shipped.UNIT.read_text() + extra)
    (tmp_path / "sysinit.target").write_text("[Unit]\nDefaultDependencies=no\n")
    log.touch()
    with systemd.running(tmp_path) as there:
        shipped.output(*there, program("systemctl"), "start", shipped.UNIT.name)
        try:
            eventually(lambda: fetch(f"{URL}/-/ready"), 150, interval=1)
        finally:
            print(log.read_text())
        services = systemd.CGROUP_ROOT / "system.slice"
        (pid,) = (services / shipped.UNIT.name / "cgroup.procs").read_text().split()
        status = dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        assert (int(status["Uid"].split()[0]) > 60000, int(status["CapBnd"], 16), status["Seccomp"]) == (True, 0, "2")

        container = services / f"docker-{CONTAINER_ID}.scope"
        container.mkdir()
        (container / "memory.max").write_text("48M")
        hog = f"echo $$ >{container}/cgroup.procs; sleep 2; exec {program('busybox')} tail /dev/zero"
        assert subprocess.run(["sh", "-c", hog]).returncode == -9
        eventually(lambda: json.loads(fetch(f"{URL}/v1/sandboxes/{CONTAINER_ID[:12]}"))["reason"] == "OOMKilled", 90)
        assert "\nsandbox_exporter_records_writable 1" in fetch(f"{URL}/metrics").decode()
