"""One run of the whole stack on its shipped settings, which takes two minutes; then what each part made of it."""

import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from pytest import approx

from tests.deploy.shipped import output
from tests.grafana.tables import drawn
from tests.grafana.viewer import DASHBOARDS, Viewer
from tests.stack.mixed_fleet import HOSTILE, ODD, STORM, TOKEN, MixedFleet
from tests.support import docs
from tests.support.exporter import environment
from tests.support.tree import MIB
from tools import ROOT
from tools.daemons import finding
from tools.programs import program
from tools.servers import Prometheus
from tools.waiting import eventually

pytestmark = pytest.mark.timeout(600)

KILLED = 'sum(sum_over_time(instance_workload:sandbox_fleet_ended:new{workload="storm", reason="OOMKilled"}[1h]))'
# Fixture cgroups have no network or requests. Whether a node is in trouble depends on how full this machine's disk is.
NO_DATA = ("sandbox_network_", 'scope="exporter"', "_request")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with MixedFleet(tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.start()
        fleet.play()
        fleet.until(f"{KILLED} >= {STORM}")
        for name in ("SandboxCPUThrottledSeverely", "SandboxCPUHigh", "SandboxMemoryHigh", "SandboxQuotaNear"):
            fleet.until(f'ALERTS{{alertname="{name}", alertstate="firing"}}')
        fleet.until("instance_workload:sandbox_scale:factor < 1")
        fleet.until('absent(ALERTS{workload="burst"})')
        fleet.until('absent(sandbox_fleet_findings{workload="burst"})')
        yield fleet


def by(key, rows):
    return {row[key]: row for row in rows}


def test_promtool_accepts_the_metrics_with_no_exemption(fleet):
    for exporter in fleet.exporters.values():
        page = exporter.request("/metrics").body
        assert b"sandbox_ended{" in page
        result = subprocess.run([program("promtool"), "check", "metrics"], input=page, capture_output=True)
        assert (result.returncode, result.stdout + result.stderr) == (0, b"")


def test_prometheus_needs_the_token(fleet, tmp_path):
    assert fleet.prometheus.value("sum(up)") == 2
    with Prometheus(tmp_path, fleet.addresses, token="a-wrong-token") as stranger:
        errors = eventually(
            lambda: [each["lastError"] for each in stranger.get("targets")["activeTargets"] if each["lastError"]], 120
        )
    assert "401" in errors[0]


def test_every_rule_evaluates_and_every_annotation_expands(fleet):
    rules = [rule for group in fleet.prometheus.rule_groups() for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    assert "error expanding template" not in json.dumps([rule.get("alerts") for rule in rules])


@pytest.mark.parametrize("workload", ["storm", HOSTILE])
def test_the_notifications_command_finds_the_sandbox(fleet, tmp_path, workload):
    (alert,) = eventually(lambda: fleet.webhook.about(workload))[0]["alerts"]
    assert workload in alert["annotations"]["summary"]
    variables = {"SANDBOX_EXPORTER_TOKEN": TOKEN, "PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
    command = f"{alert['annotations']['command']} --json"
    found = subprocess.run(["sh", "-c", command], env=environment(variables), cwd=tmp_path, capture_output=True)
    assert {(each["workload"], each["reason"]) for each in json.loads(found.stdout)} == {(workload, "OOMKilled")}
    assert not list(tmp_path.iterdir())


def test_the_runbooks_commands_work(fleet, tmp_path):
    """All but those that need a cluster, a journal or a container engine."""
    lines = {line for block in docs.blocks("runbooks.md") for line in block.splitlines()}
    variables = {"URL": fleet.exporters[0].url, "PROMETHEUS": fleet.prometheus.url, "SANDBOX_EXPORTER_TOKEN": TOKEN}
    variables |= {"WORKLOAD": HOSTILE, "SANDBOX": HOSTILE, "XDG_STATE_HOME": str(tmp_path)}
    variables["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), finding("promtool", "curl")["PATH"]])
    for line in sorted(lines):
        if not line.startswith(("kubectl", "journalctl")) and "name_source_up" not in line:
            output("bash", "-c", line, env=environment(variables), cwd=tmp_path)


def test_a_killed_child_and_a_quota_over_two_nodes_are_notified(fleet):
    def summaries():
        return {alert["annotations"]["summary"] for message in fleet.webhook.messages for alert in message["alerts"]}

    eventually(lambda: "1 process in default/swe OOM-killed in 5m" in summaries())
    eventually(lambda: "default uses 6 of its sandboxes quota of 6 (90% or more)" in summaries())


@pytest.mark.parametrize("uid", DASHBOARDS)
def test_every_panel_variable_and_mark_has_data(fleet, uid):
    viewer = Viewer(fleet.prometheus, uid, sandbox="hot")
    for panel in viewer.dashboard["panels"]:
        for target in panel["targets"]:
            values = [
                value for _, points in viewer.run(target["expr"], instant=target["instant"]) for _, value in points
            ]
            assert values or any(word in target["expr"] for word in NO_DATA), (panel["title"], target["refId"])
            assert all(map(math.isfinite, values)), (panel["title"], target["refId"])
    assert viewer.options("job") == ["sandbox-exporter"]
    assert viewer.options("instance") == sorted(fleet.addresses)
    assert viewer.options("owner") == ["default"]
    assert viewer.options("workload") == ["burst", "cache", "ci", "idle", "storm", "swe"]
    assert viewer.marks()


def test_the_fleet_dashboard(fleet):
    viewer = Viewer(fleet.prometheus, "sandbox-fleet")
    titles = ("OOM-killed sandboxes", "OOM-killed children", "Sandboxes in trouble", "Running")
    assert [viewer.stat(title) for title in titles] == [STORM + 1, 1, 3, 6]  # an old kill is a warning too
    workloads = by("workload", viewer.table("Workloads"))
    assert (workloads["storm"]["Sandboxes killed"], workloads["idle"]["Processes killed"]) == (STORM, 0)
    assert (workloads["swe"]["CPU"], workloads["swe"]["Throttled"]) == approx((0.9, 1 / 2.8), rel=0.1)
    assert workloads["cache"]["Memory"] == 0.1
    assert (workloads["swe"]["link"], workloads[HOSTILE].get("link")) == ("swe", None)
    assert by("sandbox", viewer.table("Nearest to an OOM kill"))["full"]["Memory"] == 0.95
    assert {reason: sum(counts) for reason, counts in viewer.lines("Ends by reason").items()} == {
        "OOMKilled": STORM + 1,
        "Exited": 10,
    }


def test_the_dashboard_of_one_sandbox(fleet):
    hot, killed, odd = (Viewer(fleet.prometheus, "sandbox-one", sandbox=name) for name in ("hot", "150", ODD))
    assert (hot.latest("State"), hot.stat("OOM kills")) == ({"Running": 0}, 1)
    assert hot.latest("Throttling") == {"Throttled: hot": approx(0.5, rel=0.05)}
    assert (killed.latest("State"), killed.stat("Peak memory"), killed.marks()) == ({"OOMKilled": 1}, 1000 * MIB, [1])
    assert odd.options("id") == [ODD]
    assert [row["sandbox"] for row in odd.table("Where it runs")] == [ODD]
    parts = Viewer(fleet.prometheus, "sandbox-one", sandbox="reader").latest("What the memory is")
    assert [size / MIB for size in parts.values()] == [100, 0, 900, 1000]


def test_the_sizing_dashboard(fleet):
    viewer = Viewer(fleet.prometheus, "sandbox-sizing")
    bars = {legend: count for legend, count in viewer.latest("Ended sandboxes by peak memory").items() if count}
    assert bars == {"≤ 256 MiB": 10, "≤ 1 GiB": STORM + 1}
    assert viewer.latest("Ended sandboxes by peak over limit")["> 99%"] == STORM + 1
    suggested = {row["workload"]: row["Suggested limit"] / MIB for row in viewer.table("Suggested memory limits")}
    assert suggested == {"ci": 1000, "storm": 2000, HOSTILE: 2000}
    assert viewer.stat("Workloads short of memory") == 2
    assert len(viewer.table("The last 50")) == 50


def test_the_scaling_dashboard(fleet):
    viewer = Viewer(fleet.prometheus, "sandbox-scaling")
    factors = {row["workload"]: row["Scale factor"] for row in viewer.table("Workloads, neediest")}
    assert factors == approx({"swe": 1.8, "cache": 1, "burst": 1, "idle": 0.1 / 0.6}, rel=0.1)
    quotas = {row["resource"]: (row["Used"], row["Quota"]) for row in viewer.table("Quotas")}
    assert quotas == {"sandboxes": (6, 6), "cpu": (6, 12), "memory": (6000 / 1024, 100)}
    assert viewer.stat("Owners near a quota") == 1


@pytest.mark.slow
def test_grafanas_own_code_makes_one_table_of_each_with_its_titles_units_and_links(fleet, tmp_path):
    tables = {}
    for uid in DASHBOARDS:
        for title, frames in drawn(Viewer(fleet.prometheus, uid, sandbox="hot"), tmp_path).items():
            filled = [frame for frame in frames if frame]
            assert len(filled) == 1 or title in ("Reserved and never used", "Nodes in trouble now"), title
            tables[title] = {column["title"]: column for frame in filled for column in frame}
            assert not [name for name in tables[title] if name.startswith(("Value", "Time", "link"))], title

    def row(title, key, name):
        index = tables[title][key]["cells"].index(name)
        shown = {column: content["cells"][index] for column, content in tables[title].items()}
        return shown, [link.rpartition("&")[2] for link in tables[title][key]["links"][index : index + 1]]

    sizing = {
        "owner": "default",
        "workload": "storm",
        "OOM share": "100%",
        "Ended": "200",
        "Killed at its limit": "200",
    }
    shown, links = row("Suggested memory limits", "workload", "storm")
    assert (dict(list(shown.items())[:5]), links) == (sizing, ["var-workload=storm"])
    assert (shown["Limit"], shown["Suggested limit"]) == ("1000 MiB", "1.95 GiB")
    assert row("Suggested memory limits", "workload", HOSTILE)[1] == ["var-workload="]
    assert row("Nearest to an OOM kill", "sandbox", "full") == (
        {"sandbox": "full", "workload": "swe", "node": fleet.addresses[1], "Memory": "95%"},
        ["var-sandbox=full"],
    )
    assert row("Workloads, most kills first", "workload", "cache")[0]["Memory"] == "10%"
    assert row("Quotas, fullest first", "resource", "cpu")[0]["Share"] == "50%"
    assert list(tables["Kills and evictions by node and cause"]) == ["node", "cause", "Ended"]


def test_both_autoscalers_get_one_value_or_none(fleet):
    scaled, hpa, adapter = (
        yaml.safe_load((ROOT / f"deploy/autoscaling/{name}.yaml").read_text())
        for name in ("keda-scaledobject", "hpa", "prometheus-adapter.values")
    )
    keda, (rule,) = scaled["spec"]["triggers"][0]["metadata"], adapter["rules"]["external"]
    metric = hpa["spec"]["metrics"][0]["external"]["metric"]
    assert (keda["ignoreNullValues"], metric["name"]) == ("false", rule["name"]["as"])
    (series,) = {each["__name__"] for each in fleet.prometheus.get("series", **{"match[]": rule["seriesQuery"]})}
    matchers = ",".join(f'{name}="{value}"' for name, value in metric["selector"]["matchLabels"].items())
    adapted = rule["metricsQuery"].replace("<<.Series>>", series).replace("<<.LabelMatchers>>", matchers)
    for query in (keda["query"], adapted):
        assert fleet.prometheus.value(query) == approx(1.8, rel=0.1)
        assert fleet.prometheus.value(query.replace('"swe"', '"storm"')) is None


def test_after_restarts_the_storm_is_still_one_notification_and_the_quiet_have_none(fleet):
    """Last, because it disturbs the run."""
    fleet.exporters[1].stop()
    fleet.prometheus.stop()
    restarted = time.time()
    fleet.start_exporter(1)
    fleet.start_prometheus()
    fleet.until(f"min(timestamp(up == 1)) > {restarted} and count(up == 1) == 2")
    scraped = time.time()
    fleet.until(f'timestamp(ALERTS{{workload="storm"}}) > {scraped + 10}')
    assert fleet.prometheus.value(KILLED) == STORM
    assert len(fleet.webhook.about("storm")) == 1
    notified = {
        alert["labels"].get("workload", "") for message in fleet.webhook.messages for alert in message["alerts"]
    }
    assert notified == {"storm", HOSTILE, "swe", ""}
    assert not fleet.prometheus.query('max_over_time(ALERTS{scope="exporter", alertstate="firing"}[1h])')
