"""Our route and inhibitions, pasted as the docs say into a config shaped like kube-prometheus-stack's default."""

import subprocess

import pytest
import yaml

from tests.alerting.promql import ALERTS as RULES
from tests.support import docs
from tools.daemons import finding
from tools.programs import program
from tools.servers import ALERTS, Alertmanager, Webhook

SITE = """
route:
  receiver: team
  group_by: [namespace]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    - {matchers: [alertname = Watchdog], receiver: heartbeat, group_wait: 0s}
    - {matchers: [alertname = InfoInhibitor], receiver: "null"}
    - {matchers: [severity = critical], receiver: on-call}
inhibit_rules:
  - {source_matchers: [severity = critical], target_matchers: [severity =~ warning|info], equal: [namespace, alertname]}
  - {source_matchers: [severity = warning], target_matchers: [severity = info], equal: [namespace, alertname]}
  - {source_matchers: [alertname = InfoInhibitor], target_matchers: [severity = info], equal: [namespace]}
  - {target_matchers: [alertname = InfoInhibitor]}
receivers: [{name: "null"}, {name: team}, {name: heartbeat}, {name: on-call}]
"""
THEIRS = [
    ({"alertname": "Watchdog", "severity": "none"}, "heartbeat"),
    ({"alertname": "KubeAPIDown", "severity": "critical"}, "on-call"),
    ({"alertname": "CPUThrottlingHigh", "severity": "info"}, "team"),
    ({"alertname": "RolloutStuck", "severity": "warning", "scope": "workload"}, "team"),
    ({"alertname": "SandboxPoolEmpty", "severity": "critical", "scope": "workload"}, "on-call"),
    ({"alertname": "SandboxMemoryLeak", "severity": "info", "scope": "sandbox"}, "team"),
    ({"alertname": "SandboxMemoryHigh", "severity": "info"}, "team"),
]
OURS = [
    (
        {"alertname": rule.name, "severity": rule.severity, "scope": rule.scope},
        {"critical": "pager", "none": "nobody"}.get(rule.severity, "webhook"),
    )
    for rule in RULES
]


def paste(ours):
    site = yaml.safe_load(SITE)
    site["route"]["routes"][:0] = ours["route"]["routes"]
    site["inhibit_rules"] += ours["inhibit_rules"]
    site["receivers"] += [each for each in ours["receivers"] if each["name"] in ("webhook", "pager", "nobody")]
    return site


def shipped():
    return yaml.safe_load((ALERTS / "alertmanager/alertmanager.yml").read_text())


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    path = tmp_path_factory.mktemp("site") / "alertmanager.yml"
    path.write_text(yaml.safe_dump(paste(shipped())))
    return path


@pytest.mark.parametrize(("labels", "receiver"), THEIRS + OURS, ids=[each["alertname"] for each, _ in THEIRS + OURS])
def test_each_alert_goes_where_its_owner_sends_it(config, labels, receiver):
    command = [program("amtool"), "config", "routes", "test", f"--config.file={config}"]
    assert subprocess.check_output([*command, *map("=".join, labels.items())], text=True).strip() == receiver


def test_the_check_in_the_docs_works(config):
    command = docs.block("alerts.md", "amtool")
    assert subprocess.check_output(command, shell=True, cwd=config.parent, env=finding("amtool")) == b"webhook\n"


def test_the_route_sets_all_that_it_could_inherit():
    (route,) = shipped()["route"]["routes"]
    assert {"receiver", "group_by", "group_wait", "group_interval", "repeat_interval"} <= route.keys()


@pytest.fixture
def site(tmp_path):
    with Webhook() as webhook:

        def edit(config):
            config |= paste(config)
            (heartbeat,) = (each for each in config["receivers"] if each["name"] == "heartbeat")
            heartbeat["webhook_configs"] = [{"url": webhook.url}]

        with Alertmanager(tmp_path, webhook, edit=edit) as alertmanager:
            yield alertmanager, webhook


def send(alertmanager, label_sets):
    alertmanager.send([{"labels": labels | {"owner": "ml", "workload": "swe"}} for labels in label_sets])


def inhibited(alertmanager):
    labels = [each["labels"] for each in alertmanager.alerts() if each["status"]["inhibitedBy"]]
    return {(each["alertname"], each.get("scope")) for each in labels}


def test_the_watchdog_is_delivered_and_a_kill_is_grouped_our_way(site):
    alertmanager, webhook = site
    send(alertmanager, [THEIRS[0][0], {"alertname": "SandboxOOMKilled", "severity": "warning", "scope": "workload"}])
    alertmanager.wait_until(lambda: len(webhook.messages) == 2)
    assert {each["receiver"]: each["groupLabels"] for each in webhook.messages} == {
        "heartbeat": {},
        "webhook": {"alertname": "SandboxOOMKilled", "owner": "ml", "workload": "swe"},
    }


def test_our_alerts_inhibit_none_of_the_sites(site):
    alertmanager, _ = site
    namesakes = [{"alertname": rule.name, "namespace": "theirs"} for rule in RULES]
    send(alertmanager, [*namesakes, *(labels for labels, _ in THEIRS + OURS)])
    alertmanager.wait_until(lambda: ("SandboxPidsHigh", "sandbox") in inhibited(alertmanager))
    assert inhibited(alertmanager) <= {(rule.name, rule.scope) for rule in RULES}


def test_the_sites_alerts_inhibit_none_of_ours(site):
    alertmanager, _ = site
    send(alertmanager, [{"alertname": rule.name, "namespace": "theirs"} for rule in RULES])
    milder = ("SandboxChildOOMKilled", "SandboxMemoryHigh", "SandboxCPUHigh", "SandboxCPUFanOut", "SandboxPidsHigh")
    send(alertmanager, [labels for labels, _ in OURS if labels["alertname"] in milder])
    # The site's own inhibition of this last alert shows that those before it have been taken in.
    send(alertmanager, [{"alertname": "Last", "severity": severity} for severity in ("critical", "warning")])
    assert alertmanager.wait_until(lambda: inhibited(alertmanager)) == {("Last", None)}
