"""The chart and the sidecar example against a real API server, and scraped by a real Prometheus.

To check against the Prometheus Operator's own schemas, set OPERATOR_CRDS to a folder of its definitions.
"""

import base64
import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.deploy import shipped
from tests.deploy.shipped import CHART, DEPLOY, OPERATOR, only
from tests.support.apiserver import ApiServer, Refused
from tests.support.exporter import Exporter
from tests.support.tree import Tree
from tools import ROOT
from tools.daemons import Daemon
from tools.programs import program
from tools.servers import fetch
from tools.waiting import free_port

GROUP = "monitoring.coreos.com"
SECRET = "/api/v1/namespaces/monitoring/secrets/sandbox-exporter"
EVERY_OPTION = Path(__file__).with_name("every_option.yml")
RELEASED = "c90c23f"
KINDS = {
    "PodMonitor": ("podmonitors", "v1"),
    "PrometheusRule": ("prometheusrules", "v1"),
    "Prometheus": ("prometheuses", "v1"),
    "Alertmanager": ("alertmanagers", "v1"),
    "AlertmanagerConfig": ("alertmanagerconfigs", "v1alpha1"),
}


def definition(kind, plural, served):
    """Stands in for one of the Prometheus Operator's, without its schema."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": served, "served": True, "storage": True, "schema": schema}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        },
    }


def install(api, release, *flags, chart=CHART):
    where = ["--kubeconfig", api.kubeconfig, "--namespace=monitoring"]
    return shipped.helm("upgrade", "--install", release, chart, *where, *flags)


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("api")) as server:
        server.kubeconfig.chmod(0o600)
        server.add_namespace("monitoring")
        if real := os.environ.get("OPERATOR_CRDS"):
            server.kubectl("create", "--filename", real)
        else:
            for kind, (plural, version) in KINDS.items():
                server.create(definition(kind, plural, version))
        server.kubectl("wait", "--for=condition=Established", "customresourcedefinitions", "--all")
        selectors = {key: {"matchLabels": {"release": "stack"}} for key in ("podMonitorSelector", "ruleSelector")}
        server.create({"apiVersion": f"{GROUP}/v1", "kind": "Prometheus", "metadata": {"name": "p"}, "spec": selectors})
        selector = {"alertmanagerConfigSelector": {"matchLabels": {"routes": "teams"}}}
        server.create(
            {"apiVersion": f"{GROUP}/v1", "kind": "Alertmanager", "metadata": {"name": "a"}, "spec": selector}
        )
        install(server, "sandbox-exporter")
        yield server


def test_the_clusters_prometheus_selects_the_monitor_and_the_rules(api):
    found = api.kubectl("get", "podmonitors,prometheusrules", "-n", "monitoring", "-l", "release=stack", "-o", "name")
    assert {f"podmonitor.{GROUP}/sandbox-exporter", f"prometheusrule.{GROUP}/sandbox-exporter"} <= set(found.split())


def test_the_generated_tokens_survive_an_upgrade(api):
    before, hubs = api.request("GET", SECRET)["data"]["token"], api.request("GET", f"{SECRET}-hub")["data"]
    install(api, "sandbox-exporter", "--set=resources.limits.memory=1Gi")
    assert api.request("GET", SECRET)["data"]["token"] == before
    assert api.request("GET", f"{SECRET}-hub")["data"] == hubs
    assert len(base64.b64decode(before)) == 43
    assert only("Secret", shipped.chart(), "sandbox-exporter")["data"]["token"] != before


def test_the_clusters_alertmanager_selects_each_teams_routes(api):
    receiver = {"receiver": {"webhookConfigs": [{"url": "http://127.0.0.1:44780/"}]}}
    install(api, "sandbox-exporter", f"--set-json=alertmanagerConfig.namespaces.default={json.dumps(receiver)}")
    found = api.kubectl("get", "alertmanagerconfigs", "-n", "default", "-l", "routes=teams", "-o", "name")
    assert found == f"alertmanagerconfig.{GROUP}/sandbox-exporter\n"


def test_the_released_chart_upgrades_and_keeps_its_token_values_and_records(api, tmp_path):
    archive = subprocess.run(["git", "archive", RELEASED, "deploy", "alerts", "grafana"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this copy of the repository lacks the released commit")
    subprocess.run(["tar", "-xC", tmp_path], input=archive.stdout, check=True)

    def kept():
        daemon_set = api.request("GET", "/apis/apps/v1/namespaces/monitoring/daemonsets/old-sandbox-exporter")
        pod = daemon_set["spec"]["template"]["spec"]
        assert "--namespace=research" in pod["containers"][0]["args"]
        token = api.request("GET", "/api/v1/namespaces/monitoring/secrets/old-sandbox-exporter")["data"]["token"]
        records = next(volume for volume in pod["volumes"] if volume["name"] == "state")
        return (daemon_set["metadata"]["uid"], token, records), pod.get("hostPID", False)

    install(api, "old", "--set=select.namespaces={research}", chart=tmp_path / CHART.relative_to(ROOT))
    before, _ = kept()
    assert "--reset-then-reuse-values" in install(api, "old", "--reuse-values")
    assert kept() == (before, False)
    assert "--reset-then-reuse-values" not in install(api, "old", "--reset-then-reuse-values")
    assert kept() == (before, True)
    assert api.kubectl("get", "-n", "monitoring", "deployment,pvc,service", "old-sandbox-exporter-hub")


def test_every_option_and_the_sidecar_pass_strict_validation(api):
    rendered = shipped.helm("template", "second", CHART, OPERATOR, "--values", EVERY_OPTION)
    strictly = ["apply", "--validate=strict", "--warnings-as-errors", "--filename"]
    created = api.kubectl(*strictly, "-", stdin=rendered)
    for kind in ("daemonset.apps", f"podmonitor.{GROUP}", f"prometheusrule.{GROUP}", f"alertmanagerconfig.{GROUP}"):
        assert f"{kind}/watcher created" in created
    for kind in ("deployment.apps", "service", "ingress.networking.k8s.io", f"podmonitor.{GROUP}"):
        assert f"{kind}/watcher-hub created" in created
    assert "pod/example-sandbox created" in api.kubectl(*strictly, DEPLOY / "sidecar")


def test_the_service_account_may_list_pods_and_no_more(api):
    token = api.token_of("monitoring", "sandbox-exporter")
    assert api.request("GET", "/api/v1/pods?fieldSelector=spec.nodeName=a", token=token)["kind"] == "PodList"
    for path in (SECRET, "/api/v1/nodes", "/api/v1/namespaces/default/pods/any/log"):
        with pytest.raises(Refused, match="403"):
            api.request("GET", path, token=token)


def test_only_host_mounts_and_processes_keep_the_pod_from_the_restricted_level(api):
    api.add_namespace("restricted")
    api.kubectl("label", "namespace", "restricted", "pod-security.kubernetes.io/enforce=restricted")
    spec = only("DaemonSet", shipped.chart("--set=records.hostPath="))["spec"]["template"]["spec"]
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "p"},
        "spec": spec | {"serviceAccountName": "default"},
    }
    with pytest.raises(
        Refused, match=r'latest\\": host namespaces \(hostPID=true\), restricted volume types \([^)]*\)"'
    ):
        api.create(pod, "restricted")


def test_the_hub_meets_the_restricted_level_and_can_move_between_databases(api):
    api.add_namespace("for-the-hub")
    api.kubectl("label", "namespace", "for-the-hub", "pod-security.kubernetes.io/enforce=restricted")
    spec = only("Deployment", shipped.chart())["spec"]["template"]["spec"]
    assert api.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec}, "for-the-hub")
    for flags, replicas in (
        (["--set=hub.database.existingSecret=database,hub.replicas=2"], 2),
        (["--reset-values"], 1),
    ):
        install(api, "sandbox-exporter", *flags)
        found = api.request("GET", "/apis/apps/v1/namespaces/monitoring/deployments/sandbox-exporter-hub")
        assert found["spec"]["replicas"] == replicas


def as_the_operator_would(monitor, job):
    """The plain job, but with the labels that the Prometheus Operator sets, and then the monitor's own steps."""
    (endpoint,) = monitor["spec"]["podMetricsEndpoints"]
    steps = [
        {"action": "keep", "source_labels": ["__meta_kubernetes_pod_container_port_name"], "regex": endpoint["port"]}
    ]
    for label, source in (("namespace", "namespace"), ("container", "pod_container_name"), ("pod", "pod_name")):
        steps.append({"source_labels": [f"__meta_kubernetes_{source}"], "target_label": label})
    steps.append({"target_label": "endpoint", "replacement": endpoint["port"]})
    for step in endpoint["relabelings"]:
        steps.append({re.sub("(?=[A-Z])", "_", key).lower(): value for key, value in step.items()})
    return job | {"job_name": "operator", "scrape_interval": endpoint["interval"], "relabel_configs": steps}


def test_a_sandbox_keeps_its_own_namespace_pod_and_container_in_prometheus(api, tmp_path):
    (tmp_path / "token").write_bytes(base64.b64decode(api.request("GET", SECRET)["data"]["token"]))
    tree, container = Tree(tmp_path / "cgroup"), "c" * 64
    tree.add(f"kubepods/pod0a1b2c3d-0000-4000-8000-000000000001/{container}", {"memory.max": 1 << 30})
    (tmp_path / "log/containers").mkdir(parents=True)
    (tmp_path / f"log/containers/rollout_research_agent-{container}.log").touch()
    flags = ["--discover=kubernetes", f"--path.cgroupfs={tree.root}", f"--path.logs={tmp_path}/log"]

    job, _ = yaml.safe_load((DEPLOY / "helm/scrape-config.yml").read_text())["scrape_configs"]
    job["authorization"]["credentials_file"] = str(tmp_path / "token")
    job["kubernetes_sd_configs"][0]["kubeconfig_file"] = str(api.kubeconfig)
    objects = shipped.chart(OPERATOR)
    jobs = [job, as_the_operator_would(only("PodMonitor", objects, "sandbox-exporter"), job)]
    assert [each["scrape_interval"] for each in jobs] == ["10s", "10s"]
    (tmp_path / "config.yml").write_text(json.dumps({"scrape_configs": [j | {"scrape_interval": "1s"} for j in jobs]}))

    address = f"127.0.0.1:{free_port()}"
    command = [program("prometheus-for-kubernetes"), "--config.file=config.yml", f"--web.listen-address={address}"]
    with (
        Exporter(*flags, env={"SANDBOX_EXPORTER_TOKEN_FILE": str(tmp_path / "token")}) as exporter,
        Daemon([*command, "--storage.tsdb.path=data"], tmp_path / "prometheus.log", cwd=tmp_path) as prometheus,
    ):
        pod = only("DaemonSet", objects)["spec"]["template"]
        pod["metadata"]["name"], pod["spec"]["nodeName"] = "exporter", "node-1"
        pod["spec"]["containers"][0]["ports"][0]["containerPort"] = exporter.port
        api.create({"apiVersion": "v1", "kind": "Pod", **pod}, "monitoring")
        running = {"status": {"phase": "Running", "podIP": "127.0.0.1"}}
        api.request("PATCH", "/api/v1/namespaces/monitoring/pods/exporter/status", running)

        def from_both_jobs():
            rows = json.loads(fetch(f"http://{address}/api/v1/query?query=sandbox_info"))["data"]["result"]
            return len(rows) == 2 and [row["metric"] for row in rows]

        for labels in prometheus.wait_until(from_both_jobs):
            wanted = {"namespace": "research", "pod": "rollout", "container": "agent", "node": "node-1"}
            assert wanted.items() <= labels.items()
            assert labels["instance"] == f"127.0.0.1:{exporter.port}"
