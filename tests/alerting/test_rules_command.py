import subprocess

import msgspec
import pytest
import yaml

from sandbox_exporter.cli.main import main
from sandbox_exporter.config import Thresholds
from tools import ROOT
from tools.programs import program


@pytest.fixture
def rules(capsys, tmp_path):
    def run(*arguments, **thresholds):
        config = tmp_path / "config.yml"
        config.write_text(yaml.safe_dump({"thresholds": thresholds}))
        assert main(["rules", "--config.file", str(config), *arguments]) == 0
        return capsys.readouterr().out

    return run


def queries(text):
    return [rule["expr"] for group in yaml.safe_load(text)["groups"] for rule in group["rules"]]


@pytest.mark.parametrize("kind", ["recording", "alerting"])
def test_with_no_settings_it_prints_the_committed_file(rules, kind):
    assert rules("--only", kind) == (ROOT / f"alerts/{kind}.rules.yml").read_text()


# The rules average over time, not over the exporter's own samples, and the exporter applies the rest itself.
NOT_IN_RULES = ("autoscale_samples", "idle_after", "oom_imminent_within", "zombies")


@pytest.mark.parametrize("name", [name for name in Thresholds.__struct_fields__ if not name.startswith(NOT_IN_RULES)])
def test_every_threshold_changes_a_query(rules, name):
    assert queries(rules(**{name: int(getattr(Thresholds(), name)) + 1})) != queries(rules())


@pytest.mark.parametrize("percent", [0, 0.001, 100])
@pytest.mark.parametrize("window", ["500ms", "90.5s", "2h"])
def test_extreme_thresholds_still_give_valid_rules(rules, percent, window):
    settings = {name: percent for name in msgspec.structs.asdict(Thresholds()) if name.endswith("_pct")}
    text = rules(findings_window=window, **settings)
    result = subprocess.run(
        [program("promtool"), "check", "rules", "/dev/stdin"], input=text, text=True, capture_output=True
    )
    assert result.returncode == 0, result.stderr


def test_a_prometheus_rule_holds_the_same_groups_but_no_advice_for_autoscalers(rules):
    resource = yaml.safe_load(rules("--format", "PrometheusRule", "--label", "release=1.0"))
    assert (resource["apiVersion"], resource["kind"]) == ("monitoring.coreos.com/v1", "PrometheusRule")
    assert resource["metadata"]["labels"]["release"] == "1.0"
    plain = yaml.safe_load(rules())
    for group in plain["groups"]:
        group["rules"] = [rule for rule in group["rules"] if rule.get("labels", {}).get("severity") != "none"]
    assert resource["spec"] == plain != yaml.safe_load(rules())


def test_a_runbook_url_links_each_alert_to_its_section(rules):
    first = yaml.safe_load(rules("--only", "alerting", "--runbook-url", "https://wiki.example/runbooks"))["groups"][0]
    assert first["rules"][0]["annotations"]["runbook_url"] == "https://wiki.example/runbooks#sandboxoomkilled"


def test_replacing_the_bases_as_text_gives_what_the_flags_give(rules):
    flags = (
        "--grafana-url",
        "https://g.example/",
        "--hub-url",
        "https://h.example",
        "--runbook-url",
        "https://r.example",
    )
    replaced = (
        rules()
        .replace("http://localhost:3000", "https://g.example")
        .replace("http://localhost:44774", "https://h.example")
        .replace("runbook: docs/runbooks.md", "runbook_url: https://r.example")
    )
    assert yaml.safe_load(replaced) == yaml.safe_load(rules(*flags)) != yaml.safe_load(rules())


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["--label", "release=prometheus"], "--format prometheusrule"),
        (["--format", "prometheusrule", "--label", "release"], "release=prometheus"),
        (["--format", "prometheusrule", "--namespace", '"}}'], "like monitoring"),
        (["--runbook-url", "wiki/{{ .Value }}"], "https://HOST"),
        (["--config.file", "/no/such/file"], "check the path"),
    ],
)
def test_bad_input_gets_one_line_and_no_rules(capsys, arguments, remedy):
    assert main(["rules", *arguments]) == 2
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert remedy in error
