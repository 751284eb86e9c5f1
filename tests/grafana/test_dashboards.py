"""What can be checked with no server: the SDK's model, the dashboard-linter's rules, names and links."""

import itertools
import json
import re
import subprocess
import sys

import promql_parser
import pytest
import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from grafana.generator.render import files
from grafana.generator.sdk import model
from tests.alerting import promql
from tests.grafana.viewer import DASHBOARDS, SPAN, interpolate, variable_query
from tools import ROOT

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
UNITS = {"short", "percentunit", "bytes", "Bps", "string", "dateTimeAsIso"}


@pytest.fixture(params=DASHBOARDS)
def dashboard(request):
    return DASHBOARDS[request.param]


def queries(dashboard):
    targets = [target for panel in dashboard["panels"] for target in panel["targets"]]
    return [each["expr"] for each in targets + dashboard["annotations"]["list"]]


def overrides(panel, name):
    rules = panel["fieldConfig"]["overrides"]
    return [each["value"] for rule in rules for each in rule["properties"] if each["id"] == name]


def test_the_committed_files_are_in_step():
    committed = {str(path.relative_to(ROOT)): path.read_text() for path in ROOT.glob("grafana/dashboards/*")}
    assert committed == files(), "run `make generate`"


def test_the_generator_takes_your_thresholds(tmp_path):
    (tmp_path / "config.yml").write_text("thresholds: {oom_share_pct: 12}")
    command = [sys.executable, "-m", "grafana.generator", "--config.file", tmp_path / "config.yml", tmp_path / "out"]
    subprocess.run(command, cwd=ROOT, check=True)
    assert "> 0.12" in (tmp_path / "out/sandbox-sizing.json").read_text()


@pytest.mark.filterwarnings("ignore::DeprecationWarning:grafana_foundation_sdk")
def test_the_sdk_reads_it_back_and_drops_nothing(dashboard):
    from grafana_foundation_sdk.cog.plugins import register_default_plugins

    register_default_plugins()
    read = model.Dashboard.from_json(dashboard)
    read.links[0].placement = read.annotations.list_val[0].placement = None  # which the SDK always fills in
    assert json.loads(json.dumps(read, cls=JSONEncoder)) == dashboard


def test_it_imports_with_no_questions_and_is_not_editable(dashboard):
    assert not {"id", "__inputs"} & dashboard.keys()
    assert dashboard["editable"] is False


def test_variables(dashboard):
    source, *others = dashboard["templating"]["list"]
    assert (source["name"], source["label"], source["query"]) == ("datasource", "Data source", "prometheus")
    assert [variable["name"] for variable in others[:4]] == ["job", "cluster", "node", "instance"]
    for variable in (each for each in others if each["type"] != "textbox"):
        assert (variable["datasource"], variable["refresh"], variable["multi"]) == (DATASOURCE, 2, True)
        assert variable.get("allValue") == {"cluster": ".*", "node": ".*", "id": None}.get(variable["name"], ".+")
        assert promql.names(interpolate(variable_query(variable)[0])) <= promql.KNOWN


def test_panels_have_a_title_a_description_a_unit_and_queries(dashboard):
    for panel in dashboard["panels"]:
        assert all(panel[key] for key in ("title", "description", "targets"))
        assert {panel["fieldConfig"]["defaults"]["unit"], *overrides(panel, "unit")} <= UNITS
        assert all(each["datasource"] == DATASOURCE for each in (panel, *panel["targets"]))


def test_queries_name_only_metrics_that_exist_and_guard_their_divisions(dashboard):
    for expr in map(interpolate, queries(dashboard)):
        assert promql.names(expr) <= promql.KNOWN
        assert not promql.unguarded_divisions(expr)


def test_every_selector_follows_the_chosen_nodes(dashboard):
    for expr in queries(dashboard):
        for selector in promql.selectors(interpolate(expr, job="X", instance="X", cluster="X", node="X")):
            assert all(f'{label}=~"X"' in str(selector) for label in ("job", "instance", "cluster", "node"))


def test_rates_use_the_rate_interval_or_the_whole_range(dashboard):
    for expr in queries(dashboard):
        for call in promql.nodes(interpolate(expr.replace("$__rate_interval", "77s")), promql_parser.Call):
            assert call.func.name not in ("rate", "irate", "increase") or call.args[0].range.seconds in (77, SPAN)


def test_variables_are_defined_and_stand_only_in_quoted_matchers(dashboard):
    defined = {variable["name"] for variable in dashboard["templating"]["list"]}
    for expr in queries(dashboard):
        used = re.findall(r"\$([a-z]+)", expr)
        assert set(used) <= defined
        assert used == re.findall(r'=~"\$(\w+)"', expr)


def test_links_lead_to_our_dashboards_and_encode_names(dashboard):
    (menu,) = dashboard["links"]
    assert "placement" not in menu
    assert all(other["tags"] == menu["tags"] for other in DASHBOARDS.values())
    urls = [link["url"] for panel in dashboard["panels"] for links in overrides(panel, "links") for link in links]
    assert urls
    for url in urls:
        target = DASHBOARDS[re.match(r"/d/([\w-]+)\?", url)[1]]
        assert set(re.findall(r"var-(\w+)", url)) <= {variable["name"] for variable in target["templating"]["list"]}
        assert re.findall(r"__data[^}]*", url) == ["__data.fields.link:percentencode"]


def test_it_opens_with_verdicts_and_its_panels_do_not_overlap(dashboard):
    first = dashboard["panels"][0]
    assert first["type"] == "stat"
    assert {"red", "orange"} & {step["color"] for step in first["fieldConfig"]["defaults"]["thresholds"]["steps"]}
    cells = [
        cell
        for place in (panel["gridPos"] for panel in dashboard["panels"])
        for cell in itertools.product(
            range(place["x"], place["x"] + place["w"]), range(place["y"], place["y"] + place["h"])
        )
    ]
    assert len(cells) == len(set(cells))


def test_provisioning_gives_grafana_the_scrape_interval():
    def load(path):
        return yaml.safe_load((ROOT / path).read_text())

    (source,) = load("grafana/provisioning/datasources/prometheus.yml")["datasources"]
    assert (
        source["jsonData"]["timeInterval"]
        == load("alerts/prometheus/prometheus.yml")["scrape_configs"][0]["scrape_interval"]
    )


def test_only_the_dashboard_of_one_sandbox_lists_sandboxes_and_only_those_that_were_typed(dashboard):
    variables = {each["name"]: each for each in dashboard["templating"]["list"]}
    if "sandbox" in variables:
        assert variables["sandbox"]["type"] == "textbox"
        query = interpolate(variable_query(variables["id"])[0], sandbox="typed")
        assert {'="typed"' in str(each) for each in promql.selectors(query)} == {True}
    assert ("sandbox" in variables) == (dashboard["uid"] == "sandbox-one")


def test_only_the_lists_of_sandboxes_need_their_series():
    readers = {
        panel["title"]
        for uid, dashboard in DASHBOARDS.items()
        for panel in dashboard["panels"]
        for target in panel["targets"]
        if uid != "sandbox-one" and promql.names(interpolate(target["expr"])) & promql.PER_SANDBOX
    }
    assert readers == {"Nearest to an OOM kill", "Most throttled", "The last 50 OOM-killed sandboxes"}
