"""The unit under a real systemd."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.deploy import shipped, stand_ins, victims
from tests.support import systemd
from tools.daemons import staged
from tools.programs import program
from tools.servers import fetch
from tools.waiting import eventually

URL = "http://127.0.0.1:44772"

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


@pytest.fixture(scope="module")
def units(tmp_path_factory):
    return tmp_path_factory.mktemp("units")


@pytest.fixture(scope="module")
def there(units, tmp_path_factory):
    install(tmp_path_factory.mktemp("image"))
    # There is no journal here, and nothing to start first.
    # The system's own libpython would look for packages elsewhere.
    extra = f"[Service]\nStandardOutput=append:{units}/exporter.log\nEnvironment=LD_LIBRARY_PATH=/usr/local/lib\n"
    (units / shipped.UNIT.name).write_text(shipped.UNIT.read_text() + extra)
    (units / "sysinit.target").write_text("[Unit]\nDefaultDependencies=no\n")
    (units / "exporter.log").touch()
    for applet in ("dd", "tail"):
        (units / applet).symlink_to(staged("busybox"))
    with systemd.running(units) as prefix:
        yield prefix


@pytest.mark.parametrize("kernel_log", [False, True])
def test_the_unit_names_the_victim_of_a_containers_oom(units, there, kernel_log):
    if kernel_log:
        (units / f"{shipped.UNIT.name}.d").mkdir()
        shutil.copy(shipped.UNIT.with_name("kernel-log.conf"), units / f"{shipped.UNIT.name}.d")
    shipped.output(*there, program("systemctl"), "daemon-reload")
    shipped.output(*there, program("systemctl"), "restart", shipped.UNIT.name)
    try:
        eventually(lambda: fetch(f"{URL}/-/ready"), 150, interval=1)
    finally:
        print((units / "exporter.log").read_text())
    victims.check_rights(kernel_log)

    container_id = ("c" if kernel_log else "d") * 64
    container = f"system.slice/docker-{container_id}.scope"
    (systemd.CGROUP_ROOT / container).mkdir()
    for name, value in (("memory.max", victims.LIMIT), ("memory.oom.group", 1)):
        (systemd.CGROUP_ROOT / container / name).write_text(str(value))
    script = f"echo $$ >/sys/fs/cgroup/{container}/cgroup.procs; {victims.SCRIPT.format(bin=units)}"
    assert subprocess.run([*there, staged("busybox"), "sh", "-c", script]).returncode == -9

    def record():
        return json.loads(fetch(f"{URL}/v1/sandboxes/{container_id[:12]}"))

    def metrics():
        return fetch(f"{URL}/metrics").decode()

    eventually(lambda: record()["reason"] == "OOMKilled", 90)
    assert "\nsandbox_exporter_records_writable 1" in metrics()
    victims.check_victim(record, metrics, kernel_log, nested=True)
