"""What the chart renders, without a cluster."""

import json

import pytest

from sandbox_exporter import __version__
from tests.deploy import shipped
from tests.deploy.shipped import CHART, OPERATOR, chart, helm, only, rules_for_kubernetes
from tests.support.exporter import cli
from tools import ROOT


def test_helm_lint_passes():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART)


def test_every_file_names_this_version_of_the_image():
    pod = only("DaemonSet", chart())["spec"]["template"]["spec"]
    containers = [*pod["containers"], *pod["initContainers"], *only("Pod", shipped.sidecar())["spec"]["initContainers"]]
    containers += only("Deployment", chart())["spec"]["template"]["spec"]["containers"]
    containers.append(shipped.compose()["services"]["exporter"])
    assert {each["image"] for each in containers} == {f"sandbox-exporter:{__version__}"}


def test_a_packaged_chart_carries_the_shipped_rules_and_dashboards(tmp_path):
    helm("package", CHART, "--destination", tmp_path)
    objects = shipped.documents(helm("template", next(tmp_path.glob("*.tgz")), OPERATOR, "-nmonitoring"))
    assert only("PrometheusRule", objects)["spec"] == rules_for_kubernetes()
    labelled = [each for each in objects if each["metadata"]["labels"].get("grafana_dashboard") == "1"]
    assert {name: json.loads(text) for each in labelled for name, text in each["data"].items()} == {
        path.name: json.loads(path.read_text()) for path in (ROOT / "grafana/dashboards").glob("*.json")
    }


def test_without_the_operator_none_of_its_kinds_is_made():
    assert not [each for each in chart() if each["apiVersion"].startswith("monitoring.")]
    assert only("PodMonitor", chart("--set=podMonitor.enabled=true"), "sandbox-exporter")


def test_own_thresholds_need_rules_that_follow_them(tmp_path):
    (tmp_path / "config.yml").write_bytes("\ufeffthresholds:\r\n  cpu_high_pct: 61\r\n".encode())
    own = [OPERATOR, "--set=dashboards.enabled=false", f"--set-file=config={tmp_path}/config.yml"]
    for flags in (own, [OPERATOR, "--set=config.thresholds.cpu_high_pct=61"]):
        with pytest.raises(AssertionError, match="sandbox-exporter rules"):
            chart(*flags)
    rules = cli("rules", "--config.file", tmp_path / "config.yml").stdout
    (tmp_path / "rules.yml").write_text(rules)
    objects = chart(*own, f"--set-file=prometheusRule.rules={tmp_path}/rules.yml")
    assert only("PrometheusRule", objects)["spec"] == rules_for_kubernetes("--config.file", tmp_path / "config.yml")
    assert only("ConfigMap", objects, "sandbox-exporter")["data"]["config.yml"].startswith(
        "thresholds:\n  cpu_high_pct: 61\n"
    )


@pytest.mark.parametrize(
    ("flag", "named"),
    [
        ("--set=token.existingsecret=a", "existingsecret"),
        ("--set=records.hostPath=relative", "hostPath"),
        # Kubernetes would read an empty list as "everyone".
        ("--set-json=networkPolicy.from=[]", "from"),
        ("--set=updateStrategy.rollingUpdate.maxSurge=1", "maxSurge"),
        ("--set=hub.replicas=2", "cannot share SQLite"),
        ("--set=hub.nodeToken.existingSecret=mine", "needs hub.nodeToken.sha256"),
        ("--set=hub.config.records.bogus=1", "bogus"),
        ("--set=hub.ingress.enabled=true", "hub.ingress.hosts"),
        ('--set-json=hub.tokens=[{"name": "a", "role": "read", "sha256": "the token itself"}]', "sha256"),
        ("--set=image.digest=latest", "digest"),
        ("--set=prometheusRule.disabled.SandboxOomKilled=true", "SandboxOomKilled, which is not an alert"),
        ("--set-json=alertmanagerConfig.namespaces.team={}", "receiver"),
    ],
)
def test_a_mistaken_value_is_refused_by_name(flag, named):
    with pytest.raises(AssertionError, match=named):
        chart(OPERATOR, flag)
