"""The chart's exporter and hub under a real kubelet, as static pods, which start far sooner than with an API server.

A static pod can use no secret, config map or service, so those become host folders and an address on loopback.
"""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.deploy import pods, shipped, stand_ins, victims
from tests.support import kubelet
from tools.servers import fetch
from tools.waiting import eventually

pytestmark = pytest.mark.programs(*kubelet.PROGRAMS)
EXPORTER, HUB = "http://127.0.0.1:44772", "http://127.0.0.1:44774"


def before_boot(folder):
    stand_ins.exporter(folder / "exporter.tar")
    for kernel_log in (False, True):
        values = f"--set=dashboards.enabled=false,hub.persistence.enabled=false,kernelLog.enabled={kernel_log}"
        # With no API server, the kubelet has no address to give a pod on the node's network.
        text = json.dumps(shipped.chart(values)).replace("$(POD_IP)", "127.0.0.1")
        (folder / f"{kernel_log}.json").write_text(text.replace("sandbox-exporter-hub.monitoring.svc", "127.0.0.1"))


def rendered(kernel_log):
    return json.loads(Path(os.environ["GUEST_IN"], f"{kernel_log}.json").read_text())


def start(node, name, workload):
    spec = workload["spec"]["template"]["spec"]
    spec.pop("serviceAccountName", None)
    for volume in spec["volumes"]:
        if volume.keys() & {"secret", "configMap"}:
            folder = node.folder / name / volume["name"]
            pods.lay_out(volume, rendered(False), folder)
            spec["volumes"][spec["volumes"].index(volume)] = {"name": volume["name"], "hostPath": {"path": str(folder)}}
    metadata = {"name": name, "namespace": "monitoring"}
    node.run({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with kubelet.Kubelet(tmp_path_factory.mktemp("node")) as started:
        started.load(shutil.copy(Path(os.environ["GUEST_IN"], "exporter.tar"), started.folder))
        start(started, "hub", shipped.only("Deployment", rendered(False)))
        yield started


@pytest.mark.parametrize("kernel_log", [False, True])
def test_the_hub_has_the_victim_that_the_charts_exporter_named(node, kernel_log):
    token = pods.content(rendered(False), "Secret", "sandbox-exporter")["token"]
    exporter, hog = f"exporter-{kernel_log:d}", f"hog-{kernel_log:d}"

    def get(url):
        return fetch(url, headers={"Authorization": f"Bearer {token}"}).decode()

    start(node, exporter, shipped.only("DaemonSet", rendered(kernel_log)))
    try:
        for name in ("hub", exporter):
            node.wait_for(name, kubelet.ready, 150)
        victims.check_rights(kernel_log)
        node.run(kubelet.pod(hog, victims.SCRIPT.format(bin="/bin"), memory=str(victims.LIMIT)))
        node.wait_for(hog, kubelet.ended, 120)
        victims.check_victim(
            lambda: json.loads(get(f"{HUB}/v1/sandboxes/{hog}-{kubelet.NODE}.main")),
            lambda: get(f"{EXPORTER}/metrics"),
            kernel_log,
        )
    finally:
        print(node.logs(exporter), node.logs("hub"))
        node.remove(exporter)
        eventually(lambda: not victims.exporters(), 120, interval=1)
