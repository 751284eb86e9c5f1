"""Three teams' pods are killed, under rules made for Kubernetes and kube-prometheus-stack's default grouping."""

import re
import subprocess

import pytest
import yaml

from sandbox_exporter.cli.main import main
from sandbox_exporter.config import Config, Series
from sandbox_exporter.model import Origin
from tests.alerting.replay import scraped
from tests.exposition.node import Node
from tools.programs import program
from tools.servers import Alertmanager, Webhook

TEAMS = ("ml", "ci", "web")
HUB = "https://hub.example"


@pytest.fixture
def firing(tmp_path, capsys):
    """The labels of the alerts that fire, and the annotations of those on kills."""
    assert main(["rules", "--format", "prometheusrule", "--namespace", "monitoring", "--hub-url", HUB]) == 0
    spec = yaml.safe_load(capsys.readouterr().out)["spec"]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(spec))
    node = Node(Config(series=Series(per_sandbox="notable")))

    def play(at):
        for team in TEAMS if at == 0 else ():
            for name in ("busy", "a", "b"):
                pod = {"owner": team, "workload": name, "origin": Origin(namespace=team)}
                node.start(f"{team}-{name}", rates={"cpu_usage": 0.75}, **pod)
        for team in TEAMS if at == 150 else ():
            node.end(f"{team}-a", killed_by="memory_limit")
            node.end(f"{team}-b", killed_by="host_memory")

    target = 'cluster="eu",job="nodes",instance="10.0.0.7:44772",node="n7"'
    case = {
        "interval": "30s",
        "input_series": [each() for each in scraped(node, play, 180, step=30, target=target)],
        "promql_expr_test": [{"eval_time": "3m", "expr": 'ALERTS{alertstate="firing"}'}],
        "alert_rule_test": [{"eval_time": "3m", "alertname": "SandboxOOMKilled"}],
    }
    order = [group["name"] for group in spec["groups"]]
    test = {"rule_files": ["rules.yml"], "evaluation_interval": "30s", "group_eval_order": order, "tests": [case]}
    (tmp_path / "test.yml").write_text(yaml.safe_dump(test))
    # Told to expect nothing, promtool prints what it got.
    result = subprocess.run(
        [program("promtool"), "test", "rules", tmp_path / "test.yml"], capture_output=True, text=True
    )

    def parsed(opening):
        found = re.findall(rf'{opening}(.*?)"\}}', result.stdout + result.stderr)
        return [dict(re.findall(r'(\w+)="([^"]*)', labels)) for labels in found]

    return parsed('__name__="ALERTS"'), parsed("Annotations:")


def test_each_team_gets_one_notification_and_advice_for_autoscalers_gets_none(firing, tmp_path):
    alerts, _ = firing
    assert {each["cluster"] for each in alerts} == {"eu"}

    def as_the_stack(config):
        config["route"] = {"receiver": "webhook", "group_by": ["namespace"], "group_wait": "1s"}

    with Webhook() as webhook, Alertmanager(tmp_path / "alertmanager", webhook, edit=as_the_stack) as alertmanager:
        alertmanager.send([{"labels": labels} for labels in alerts])
        alertmanager.wait_until(lambda: sum(len(each["alerts"]) for each in webhook.messages) == len(alerts))
    told = sorted(
        (each["groupLabels"]["namespace"], each["commonLabels"]["alertname"], each["commonLabels"].get("node"))
        for each in webhook.messages
    )
    assert told == sorted(
        [*((team, "SandboxOOMKilled", None) for team in TEAMS), ("monitoring", "SandboxHostOOMKills", "n7")]
    )


def test_a_notification_can_be_acted_on_without_a_pods_address(firing):
    (told,) = (each for each in firing[1] if " ml/b " in each["summary"])
    assert told["description"] == (
        "The whole sandbox was ended for lack of memory. 1 killed because the host ran out: run fewer sandboxes on the "
        "node, as a higher limit will not help. The latest kill was on n7, with a peak of 100MiB, under a limit of "
        "1000MiB. Look at ml-b."
    )
    assert told["command"] == f"sandbox-exporter sandboxes list --url '{HUB}' --workload='b' --reason OOMKilled"
    assert told["hub_url"] == f"{HUB}/#sandbox=ml-b"
    assert told["dashboard_url"].endswith("/d/sandbox-fleet?from=now-1h&var-cluster=eu&var-owner=ml&var-workload=b")
