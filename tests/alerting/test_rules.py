import re

import pytest
import yaml

from sandbox_exporter.alerting import render
from tests.alerting import promql
from tests.alerting.promql import promtool
from tools import ROOT

ALERTS = ROOT / "alerts"
UNIT_TESTS = sorted((ALERTS / "tests").glob("*.test.yml"))
each_alert = pytest.mark.parametrize("alert", promql.ALERTS, ids=lambda alert: alert.name)


@pytest.mark.parametrize("path", render.files())
def test_the_committed_files_are_in_step(path):
    assert (ROOT / path).read_text() == render.files()[path], "run `make generate`"


def test_promtool_accepts_the_config_and_the_rules():
    promtool("check", "config", "--lint-fatal", ALERTS / "prometheus/prometheus.yml")


@pytest.mark.parametrize("path", UNIT_TESTS, ids=lambda path: path.name)
def test_promtool_unit_tests(path):
    promtool("test", "rules", path)


def test_every_alert_has_a_unit_test_that_fires_it():
    cases = [case for path in UNIT_TESTS for case in yaml.safe_load(path.read_text())["tests"]]
    fired = {check["alertname"] for case in cases for check in case.get("alert_rule_test", ()) if check["exp_alerts"]}
    assert fired == {alert.name for alert in promql.ALERTS}


@pytest.mark.parametrize("rule", promql.ALERTS + promql.RECORDINGS, ids=lambda rule: rule.name)
def test_rules_name_only_metrics_that_exist_and_guard_their_divisions(rule):
    assert promql.names(rule.expr) <= promql.KNOWN
    assert not promql.unguarded_divisions(rule.expr)


@each_alert
def test_queries_in_annotations_name_only_metrics_that_exist(alert):
    for query in re.findall(r"printf `([^`]*)`", alert.summary + alert.description + alert.command):
        assert promql.names(query.replace("%q", '"x"')) <= promql.KNOWN


def test_the_guard_against_bare_division_can_fail():
    assert promql.unguarded_divisions("sandbox_pids / sandbox_pids_limit")


@each_alert
def test_names_reach_annotations_only_through_the_filter(alert):
    actions = re.findall(r"\{\{(.*?)\}\}", alert.summary + alert.description + alert.command)
    printed = [action for action in actions if not re.match(r" (if|else if|range|with) ", action)]
    for action in printed:
        assert r"\x00-\x1f" in action or not re.search(r"abels\.(sandbox|owner|workload|process|node)", action)


@each_alert
def test_only_workloads_page_and_sandboxes_only_inform(alert):
    assert (alert.scope == "sandbox") == (alert.severity == "info")
    assert alert.severity != "critical" or alert.scope == "workload"


@each_alert
def test_every_alert_is_listed_and_has_a_runbook_with_a_command(alert):
    sections = re.split(r"^## ", (ROOT / "docs/runbooks.md").read_text(), flags=re.MULTILINE)
    (section,) = (text for text in sections if text.startswith(f"{alert.name}\n"))
    assert "```sh" in section
    assert (
        f"[{alert.name}](runbooks.md#{alert.name.lower()}) | {alert.severity} |"
        in (ROOT / "docs/alerts.md").read_text()
    )


def test_the_shipped_waits_between_a_kill_and_its_notification_leave_five_of_thirty_seconds():
    def load(name):
        return yaml.safe_load((ALERTS / name).read_text())

    counts, kills = load("recording.rules.yml")["groups"][0], load("alerting.rules.yml")["groups"][0]
    assert "SandboxOOMKilled" in [rule["alert"] for rule in kills["rules"] if "for" not in rule]
    waits = (
        load("prometheus/prometheus.yml")["scrape_configs"][0]["scrape_interval"],
        counts["interval"],
        kills["interval"],
        load("alertmanager/alertmanager.yml")["route"]["routes"][0]["group_wait"],
    )
    assert sum(int(wait.removesuffix("s")) for wait in waits) <= 25


@pytest.mark.parametrize("rule", promql.ALERTS + promql.RECORDINGS, ids=lambda rule: rule.name)
def test_no_rule_mixes_clusters(rule):
    assert all("cluster" in labels for labels in re.findall(r"\b(?:by|on) \(([^)]*)\)", rule.expr))


def test_only_the_rules_about_one_sandbox_read_its_series():
    readers = [rule for rule in promql.ALERTS + promql.RECORDINGS if promql.names(rule.expr) & promql.PER_SANDBOX]
    assert readers
    assert all(rule.name.startswith("sandbox:") or rule.scope == "sandbox" for rule in readers)


@pytest.mark.parametrize("page", ["alerts", "autoscaling", "dashboards", "from-cadvisor", "runbooks"])
def test_the_docs_name_only_metrics_that_exist(page):
    named = re.findall(r"[`( ']((?:\w+:)?sandbox_[\w:]*[a-z])[`\[{ ']", (ROOT / f"docs/{page}.md").read_text())
    assert named
    assert set(named) <= promql.KNOWN
