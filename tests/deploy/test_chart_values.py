"""The values that other Prometheus charts also take, each where it belongs."""

import json
import re
from pathlib import Path

import pytest

from tests.deploy import shipped
from tests.deploy.shipped import OPERATOR, chart, only
from tools.programs import program


@pytest.fixture(scope="module")
def objects():
    return chart(OPERATOR, "--values", Path(__file__).with_name("every_option.yml"))


def rules(objects):
    return [rule for group in only("PrometheusRule", objects)["spec"]["groups"] for rule in group["rules"]]


def test_the_pod_takes_its_values(objects):
    spec = only("DaemonSet", objects)["spec"]
    pod = spec["template"]["spec"]
    (container,) = pod["containers"]
    assert spec["updateStrategy"] == {"type": "OnDelete"}
    assert container["image"] == f"images.example/sandbox-exporter:1@sha256:{'0123456789abcdef' * 4}"
    assert {each["name"] for each in pod["imagePullSecrets"]} == {"first", "second", "third"}
    assert "--include-system-pods" in container["args"]
    assert {"name": "TZ", "value": "UTC"} in container["env"]
    assert {"name": "scratch", "mountPath": "/scratch"} in container["volumeMounts"]
    assert {"name": "scratch", "emptyDir": {}} in pod["volumes"]
    assert pod["serviceAccountName"] == only("ClusterRoleBinding", objects)["subjects"][0]["name"] == "reader"


def test_common_labels_are_on_every_object_and_pod_and_in_no_selector(objects):
    spec = only("DaemonSet", objects)["spec"]
    for each in (*objects, spec["template"], only("Deployment", objects)["spec"]["template"]):
        assert {"team": "platform", "cost": "7"}.items() <= each["metadata"]["labels"].items()
    assert set(spec["selector"]["matchLabels"]) == {"app.kubernetes.io/name", "app.kubernetes.io/instance"}


def test_the_monitor_takes_its_values_and_still_sets_the_node(objects):
    spec = only("PodMonitor", objects, "watcher")["spec"]
    (endpoint,) = spec["podMetricsEndpoints"]
    assert [step.get("targetLabel") for step in endpoint["relabelings"]] == ["node", None, "cluster"]
    assert (endpoint["metricRelabelings"][0]["regex"], endpoint["scrapeTimeout"]) == ("process_.*", "8s")
    assert spec["sampleLimit"] == 2_000_000


def test_one_alert_is_left_out_and_the_others_gain_labels(objects, tmp_path):
    plain, changed = rules(chart(OPERATOR, "--set=prometheusRule.autoscalingAlerts=true")), rules(objects)
    assert [rule["expr"] for rule in changed] == [r["expr"] for r in plain if r.get("alert") != "SandboxCPUHigh"]
    assert len(changed) < len(plain)
    # A label on a recording rule would break the rules that join it to scraped series.
    assert [rule for rule in changed if "record" in rule] == [rule for rule in plain if "record" in rule]
    for alert in (rule for rule in changed if "alert" in rule):
        assert (alert["labels"]["team"], alert["annotations"]["channel"]) == ("platform", "sandboxes")
        assert alert["labels"]["severity"] and alert["annotations"]["summary"]
    (tmp_path / "rules.yml").write_text(json.dumps(only("PrometheusRule", objects)["spec"]))
    assert "SUCCESS" in shipped.output(program("promtool"), "check", "rules", tmp_path / "rules.yml")


def test_links_are_those_that_the_rules_command_would_write():
    urls = {name: f"https://{name}.example/path" for name in ("runbook", "grafana", "hub")}
    rendered = chart(OPERATOR, *(f"--set=prometheusRule.{name}Url={url}" for name, url in urls.items()))
    written = shipped.rules_for_kubernetes(*(f"--{name}-url={url}" for name, url in urls.items()))
    assert only("PrometheusRule", rendered)["spec"] == written


def test_commands_in_alerts_find_pods_of_another_name(objects):
    commands = " ".join(rule["annotations"]["command"] for rule in rules(objects) if "alert" in rule)
    assert set(re.findall(r"app.kubernetes.io/name=(\S+)", commands)) == {"other"}


def test_the_kernel_log_adds_one_capability_and_nothing_else():
    default, switched = (
        only("DaemonSet", chart(f"--set=kernelLog.enabled={enabled}"))["spec"]["template"]["spec"]
        for enabled in ("false", "true")
    )
    assert default["hostPID"]
    container = switched["containers"][0]
    assert container["securityContext"]["capabilities"].pop("add") == ["SYSLOG"]
    assert container.pop("command") == shipped.compose("kernel-log.yaml")["services"]["exporter"]["entrypoint"]
    assert switched == default


def as_alertmanager_reads_it(route):
    matchers = [f'{each["name"]}{each["matchType"]}"{each["value"]}"' for each in route["matchers"]]
    children = [as_alertmanager_reads_it(child) for child in route.get("routes", ())]
    plain = {re.sub("(?=[A-Z])", "_", key).lower(): value for key, value in route.items()}
    return plain | {"matchers": matchers, "routes": children}


def test_a_teams_routes_take_our_alerts_and_no_others(objects, tmp_path):
    spec = only("AlertmanagerConfig", objects)["spec"]
    receivers = {each.pop("name"): list(each) for each in spec["receivers"]}
    assert receivers == {"nobody": [], "webhook": ["slackConfigs"], "pager": ["pagerdutyConfigs"]}
    config = {
        "route": {"receiver": "site", "routes": [as_alertmanager_reads_it(spec["route"])]},
        "receivers": [{"name": name} for name in ("site", *receivers)],
    }
    (tmp_path / "config.yml").write_text(json.dumps(config))
    labels = {rule["alert"]: rule["labels"] for rule in rules(objects) if "alert" in rule}
    labels["Watchdog"] = {"severity": "none"}
    for alert, receiver in (
        ("SandboxOOMKilled", "webhook"),
        ("SandboxWorkloadOOMShareHigh", "pager"),
        ("SandboxWorkloadScaleDown", "nobody"),
        ("Watchdog", "site"),
    ):
        given = [f"{key}={value}" for key, value in labels[alert].items() if key in ("severity", "scope")]
        test = [program("amtool"), "config", "routes", "test", f"--config.file={tmp_path}/config.yml"]
        assert shipped.output(*test, f"alertname={alert}", *given).split() == [receiver]
