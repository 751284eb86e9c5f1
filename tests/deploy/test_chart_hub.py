"""What the chart renders around the hub. test_chart_pods.py runs it."""

from urllib.parse import urlsplit

import pytest

from sandbox_exporter.hosts import checked_url
from tests.deploy.shipped import OPERATOR, chart, only

HUB, EXPORTER = "sandbox-exporter-hub", "sandbox-exporter"


@pytest.fixture(scope="module")
def objects():
    return chart(OPERATOR)


def allows(policy, direction, labels, port):
    """Whether a policy lets a pod of its own namespace, with these labels, connect or be connected to."""

    def selects(peer):
        selector = peer["podSelector"]
        by_expression = all(labels.get(each["key"]) in each["values"] for each in selector.get("matchExpressions", ()))
        return by_expression and selector.get("matchLabels", {}).items() <= labels.items()

    peers = {"ingress": "from", "egress": "to"}[direction]
    return any(
        port in (each["port"] for each in rule["ports"]) and (peers not in rule or any(map(selects, rule[peers])))
        for rule in policy["spec"][direction]
    )


def test_the_policies_join_the_hub_and_the_exporters_and_keep_sandboxes_out(objects):
    hub, exporter = (
        only(kind, objects)["spec"]["template"]["metadata"]["labels"] for kind in ("Deployment", "DaemonSet")
    )
    hubs, exporters = (only("NetworkPolicy", objects, name) for name in (HUB, EXPORTER))
    assert allows(exporters, "egress", hub, 44774) and allows(hubs, "ingress", exporter, 44774)
    assert allows(hubs, "egress", exporter, 44772) and allows(exporters, "ingress", hub, 44772)
    assert allows(exporters, "egress", {"k8s-app": "kube-dns"}, 53)
    assert allows(hubs, "ingress", {"app.kubernetes.io/name": "prometheus"}, 44774)
    assert not allows(hubs, "ingress", {"app": "sandbox"}, 44774)
    assert not allows(hubs, "egress", {"app": "sandbox"}, 44772)
    assert not allows(hubs, "egress", {"app": "database"}, 5432)
    with_database = only("NetworkPolicy", chart("--set=hub.database.existingSecret=database"), HUB)
    assert allows(with_database, "egress", {"app": "database"}, 5432)


def test_each_selector_picks_its_own_pods_only(objects):
    pods = {HUB: only("Deployment", objects), EXPORTER: only("DaemonSet", objects)}
    selectors = [(HUB, only("Service", objects)["spec"]["selector"])]
    for name, workload in pods.items():
        selectors.append((name, workload["spec"]["selector"]["matchLabels"]))
        selectors.append((name, only("PodMonitor", objects, name)["spec"]["selector"]["matchLabels"]))
        selectors.append((name, only("NetworkPolicy", objects, name)["spec"]["podSelector"]["matchLabels"]))
    for name, selector in selectors:
        labels = {each: pod["spec"]["template"]["metadata"]["labels"] for each, pod in pods.items()}
        assert [each for each in pods if selector.items() <= labels[each].items()] == [name]


@pytest.mark.parametrize(
    ("value", "claims", "volume"),
    [
        ("hub.persistence.storageClass=fast", 1, {"persistentVolumeClaim": {"claimName": HUB}}),
        ("hub.persistence.existingClaim=mine", 0, {"persistentVolumeClaim": {"claimName": "mine"}}),
        ("hub.persistence.enabled=false", 0, {"emptyDir": {}}),
        ("hub.database.existingSecret=database", 0, {"emptyDir": {}}),
    ],
)
def test_only_sqlite_claims_a_volume(value, claims, volume):
    objects = chart(f"--set={value},dashboards.enabled=false")
    assert sum(each["kind"] == "PersistentVolumeClaim" for each in objects) == claims
    assert {"name": "state", **volume} in only("Deployment", objects)["spec"]["template"]["spec"]["volumes"]


def test_without_the_hub_nothing_refers_to_it():
    assert HUB not in str(chart("--set=hub.enabled=false,dashboards.enabled=false,podMonitor.enabled=true"))


@pytest.mark.parametrize(("family", "address"), [("", "10.0.3.7"), ("IPv6", "fd00::7")])
def test_an_exporter_advertises_its_pods_address(family, address):
    daemon_set = only("DaemonSet", chart(f"--set=hub.podIPFamily={family},dashboards.enabled=false"))
    flags = dict(flag.partition("=")[::2] for flag in daemon_set["spec"]["template"]["spec"]["containers"][0]["args"])
    url = urlsplit(checked_url(flags["--hub.advertise-url"].replace("$(POD_IP)", address)))
    assert (url.hostname, url.port) == (address, 44772)


def test_alerts_link_to_the_hubs_ingress():
    objects = chart(OPERATOR, "--set=hub.ingress.enabled=true,hub.ingress.hosts={sandboxes.example}")
    rules = [rule for group in only("PrometheusRule", objects)["spec"]["groups"] for rule in group["rules"]]
    killed = next(rule for rule in rules if rule.get("alert") == "SandboxOOMKilled")
    assert killed["annotations"]["hub_url"].startswith("http://sandboxes.example/")
