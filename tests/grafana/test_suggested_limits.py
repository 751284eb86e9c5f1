"""The sizing dashboard's advice for a workload with a limit of 1,000 MiB, from the fleet's events to the query."""

import pytest

from sandbox_exporter.config import Config, Series
from tests.alerting.replay import equals, replay, scraped
from tests.exposition.node import Node, holding
from tests.grafana.viewer import Viewer, interpolate
from tests.support.tree import MIB

SWAPPED = {"memory_swap": 240 * MIB, "memory_swap_peak": 240 * MIB}


@pytest.mark.parametrize(
    ("runs", "levels", "killed_by", "suggested"),
    [
        (300, {}, None, 250),
        (10, {}, None, 1000),
        (300, SWAPPED, None, 550),
        (300, {"memory_peak": None}, None, 1000),
        (300, {}, "memory_limit", 2000),
        (300, {}, "host_memory", 1000),
        (300, {}, "shared_memory_limit", 1000),
        (300, {}, "memory_daemon", 1000),
    ],
)
def test_the_suggestion_claims_no_more_than_the_runs_show(runs, levels, killed_by, suggested):
    node = Node(Config(series=Series(per_sandbox="none")))

    def play(at):
        for number in range(runs if at == 30 else 0):
            node.start(str(number), levels=holding(200) | levels)
            node.end(str(number), killed_by=killed_by if number < 30 else None)

    expr = interpolate(Viewer(None, "sandbox-sizing").panel("Suggested memory limits")["targets"][-1]["expr"])
    checks = equals(60, f"({expr}) / {MIB}", suggested and 100 * suggested)
    replay(scraped(node, play, 60, step=30), checks, scrape=30, end=60, groups=None)


def test_what_is_reserved_and_never_used():
    """Ten pods at a time each ask for 2 cores and 800 MiB, and use 0.5 and 200."""
    node = Node(Config(series=Series(per_sandbox="none")))

    def play(at):
        for number in range(10):
            if at:
                node.end(f"{at - 20}-{number}")
            node.start(f"{at}-{number}", levels=holding(200), cpu_request=2, memory_request_bytes=800 * MIB)

    targets = Viewer(None, "sandbox-sizing").panel("Reserved and never used")["targets"]
    expected = (8000 * MIB, 6000 * MIB, 6000 * MIB, 20, 15, 13.75)
    checks = [
        check
        for target, value in zip(targets, expected, strict=True)
        for check in equals(660, interpolate(target["expr"]).replace("[600s]", "[630s]"), 100 * value)
    ]
    replay(scraped(node, play, 660, step=20), checks, scrape=20, evaluation=20, end=660, groups=None)
