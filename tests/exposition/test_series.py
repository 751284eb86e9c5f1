"""Which sandboxes and workloads have series."""

import re

import pytest

from sandbox_exporter.config import Caps, Config, Series
from sandbox_exporter.model import Origin, events
from sandbox_exporter.model.evidence import KillSeen
from tests.exposition.node import Node


def node_with(per_sandbox, **caps):
    return Node(Config(series=Series(per_sandbox=per_sandbox, notable_age=60), caps=Caps(**caps)))


def named(node):
    return set(re.findall(r'sandbox="([^"]+)"', "".join(node.scrape())))


@pytest.mark.parametrize(
    ("per_sandbox", "expected"),
    [
        ("all", {"old", "young", "brief", "killed", "bereaved"}),
        ("notable", {"old", "killed", "bereaved"}),
        ("none", set()),
    ],
)
def test_the_totals_hold_every_sandbox_whichever_have_series(per_sandbox, expected):
    node = node_with(per_sandbox)
    node.start("old")
    node.run(55)
    for name in ("young", "brief", "killed", "bereaved"):
        node.start(name)
    node.run(5)
    node.end("brief")
    node.end("killed", killed_by="memory_limit")
    node.kill_child("bereaved")
    assert named(node) == expected
    assert node.total("sandbox_fleet_running") == 3
    assert node.total("sandbox_fleet_oom_kills_total") == 2
    assert node.total("sandbox_fleet_cpu_usage_seconds_total") == 40


def test_notable_sandboxes_stay_within_the_cap_and_take_turns():
    node = node_with("notable", sandboxes=2, linger=1)
    for name in "abc":
        node.start(name)
    node.run(60)
    node.start("young")
    assert (named(node), node.fleet.series.sandboxes_over_cap) == ({"a", "b"}, 1)
    node.end("young")
    node.end("a")
    node.run(2)
    assert (named(node), node.fleet.series.sandboxes_over_cap) == ({"b", "c"}, 0)


def test_a_warning_makes_a_sandbox_notable_and_is_counted_by_workload():
    node = node_with("notable")
    node.start("calm")
    node.start("throttled", rates={"cpu_throttled": 0.1})
    node.run(15)
    assert named(node) == {"throttled"}
    assert node.total("sandbox_fleet_findings") == node.total("sandbox_fleet_findings", '"cpu_throttled"') == 1
    node.end("throttled")
    assert node.total("sandbox_fleet_findings") is None


def test_idle_workloads_series_go_and_those_with_a_kill_stay_for_an_hour():
    node = node_with("notable")
    for number in range(301):
        node.start(str(number), workload=f"job-{number}")
        node.end(str(number), killed_by=None if number else "memory_limit")
    node.start("helper", workload="busy", origin=Origin(helper=True))

    def workloads():
        return set(re.findall(r'workload="([^"]+)"', "".join(node.scrape())))

    assert len(workloads()) == 302
    node.run(900, step=100)
    assert workloads() == {"job-0", "busy"}
    node.run(2800, step=100)
    assert workloads() == {"busy"}


def test_a_kill_from_before_a_sandbox_was_named_is_among_the_findings():
    node = node_with("none")
    kills = (KillSeen(at=0, count=1, total=1, outlived=True),)
    node.fleet.apply(events.KillsSeen("early", kills))
    node.start("early")
    assert node.total("sandbox_fleet_findings", '"oom_child_killed"') == 1
