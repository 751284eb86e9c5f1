"""The chart's pod and the sidecar example under a real kubelet and API server, with their own secrets and RBAC.

Two things differ from a cluster: the pods are on the node's network, and no controller makes the DaemonSet's pod.
"""

import base64
import json
import os
import shutil
from datetime import datetime
from pathlib import Path

import pytest

from tests.deploy import shipped, stand_ins
from tests.support import apiserver, images, kubelet
from tools.servers import fetch
from tools.waiting import eventually

pytestmark = pytest.mark.programs(*kubelet.PROGRAMS, *apiserver.PROGRAMS)
URL = f"http://{kubelet.NODE_ADDRESS}:44772"


def before_boot(folder):
    stand_ins.exporter(folder / "exporter.tar")
    (folder / "chart.json").write_text(json.dumps(shipped.chart("--set=dashboards.enabled=false,hub.enabled=false")))


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with apiserver.ApiServer(tmp_path_factory.mktemp("api"), port=443) as server:
        yield server


@pytest.fixture(scope="module")
def node(api, tmp_path_factory):
    with kubelet.Kubelet(tmp_path_factory.mktemp("node"), api=api) as started:
        started.load(shutil.copy(Path(os.environ["GUEST_IN"], "exporter.tar"), started.folder))
        yield started


def get(path, token):
    return fetch(URL + path, headers={"Authorization": f"Bearer {token}"}).decode()


def oom_record(token):
    def reported():
        records = json.loads(get("/v1/sandboxes", token))
        assert any(record["reason_source"] == "runtime" for record in records), json.dumps(records)
        return records

    records = eventually(reported, 240, interval=1)
    print(json.dumps(records))
    # Neither the exporter nor a pause container is a sandbox.
    (record,) = records
    assert record["reason"] == "OOMKilled"
    assert record["usage"]["oom_kills"] >= 1
    return record


def remove(node, name):
    node.remove(name)
    eventually(lambda: node.find(name) is None, 240, interval=1)


def test_the_charts_pod_reports_a_neighbours_oom_and_its_successor_remembers(api, node):
    objects = json.loads(Path(os.environ["GUEST_IN"], "chart.json").read_text())
    api.add_namespace("monitoring")
    for each in objects:
        api.create(each)
    token = base64.b64decode(shipped.only("Secret", objects)["data"]["token"]).decode()
    template = shipped.only("DaemonSet", objects)["spec"]["template"]

    def start(name):
        metadata = {**template["metadata"], "name": name, "namespace": "monitoring"}
        node.run({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})
        node.wait_for(name, kubelet.ready)

    start("first")
    try:
        with pytest.raises(AssertionError, match="401"):
            get("/metrics", "wrong")
        node.run(kubelet.pod("hog", "sleep 2; tail /dev/zero", labels={"app": "swe"}, memory="48Mi"))
        record = oom_record(token)
        assert (record["id"], record["owner"], record["workload"]) == ("hog.main", "default", "swe")
        metrics = get("/metrics", token)
        assert (
            'sandbox_fleet_ended_total{owner="default",workload="swe",namespace="default",reason="OOMKilled"} 1'
            in metrics
        )
        assert "\nsandbox_exporter_records_writable 1" in metrics
        assert "\nsandbox_exporter_polled_paths 0" in metrics
    finally:
        print(node.logs("first"))
        remove(node, "first")
    start("second")
    try:
        assert oom_record(token) == record
    finally:
        remove(node, "second")


def test_the_sidecar_outlives_its_sandbox_and_reports_the_oom(api, node):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "sandbox-exporter-sidecar"}}
    api.create({**secret, "stringData": {"token": "for-the-sidecar"}})
    objects = shipped.sidecar()
    for kind in ("ServiceAccount", "Role", "RoleBinding"):
        api.create(shipped.only(kind, objects))
    pod = shipped.only("Pod", objects)
    pod["spec"]["containers"][0]["image"] = images.BUSYBOX
    node.run(kubelet.pod("stranger", "sleep 3600"))
    node.run(pod)
    node.wait_for("example-sandbox", kubelet.ready)
    try:
        assert json.loads(get("/metrics?format=json", "for-the-sidecar"))["mem_total_mib"] == 64
        print("series of a running sandbox:", get("/metrics", "for-the-sidecar").count("{sandbox="))
        eventually(lambda: 'reason="OOMKilled"} 1' in get("/metrics", "for-the-sidecar"), 120, interval=1)
        (record,) = json.loads(get("/v1/sandboxes", "for-the-sidecar"))
        print(json.dumps(record))
        assert (record["id"], record["workload"], record["reason"]) == (
            "example-sandbox.sandbox",
            "example",
            "OOMKilled",
        )
        status = node.wait_for("example-sandbox", kubelet.ended)["status"]
    finally:
        print(node.logs("example-sandbox"))
    sandbox, exporter = (
        status[key][0]["state"]["terminated"] for key in ("containerStatuses", "initContainerStatuses")
    )
    outlived = datetime.fromisoformat(exporter["finishedAt"]) - datetime.fromisoformat(sandbox["finishedAt"])
    assert (exporter["exitCode"], outlived.total_seconds() >= 20) == (0, True)
