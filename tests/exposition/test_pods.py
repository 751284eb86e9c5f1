"""Pods in the totals: each is one sandbox, and its requests count for as long as it ran."""

import random

from pytest import approx

from sandbox_exporter.config import Config, Series
from sandbox_exporter.model import Identity, Origin, events
from tests.exposition.node import Node, holding
from tests.support.tree import MIB

MAIN, HELPER = Origin(namespace="ml"), Origin(namespace="ml", helper=True)


def start_pod(node, name, **identity):
    node.start(name, origin=MAIN, levels=holding(1500, 2000), **identity)
    for helper in ("proxy", "logs"):
        node.start(f"{name}-{helper}", origin=HELPER, levels=holding(20, 50), **identity)


def test_a_pod_with_two_helpers_is_one_sandbox():
    node = Node()
    for number in range(248):
        start_pod(node, str(number))
    node.run(2, step=2)
    for number in range(240):
        node.end(str(number), killed_by="memory_limit" if number < 30 else None)
        node.end(f"{number}-proxy")
        node.end(f"{number}-logs", killed_by="memory_limit" if number == 99 else None)
    expected = {
        "running": 8,
        "started_total": 248,
        "ended_total": 240,
        "oom_kills_total": 31,
        "oom_child_kills_total": 1,
        "cpu_usage_seconds_total": 3 * 248,
        "allocated_bytes": 8 * 2100 * MIB,
        "memory_capacity_bytes": 8 * 2000 * MIB,
        "ended_by_peak_total": 240,
    }
    assert {name: node.total(f"sandbox_fleet_{name}", 'namespace="ml"') for name in expected} == expected
    assert node.total("sandbox_fleet_ended_total", "OOMKilled") / 240 == 0.125


def test_requests_of_pods_that_no_scrape_saw_are_exact():
    node, dice = Node(Config(series=Series(per_sandbox="none"))), random.Random(1)
    cores = memory = 0
    for batch in range(20):
        names = [f"{batch}-{number}" for number in range(50)]
        for name in names:
            cpu, size = dice.choice((0.1, 0.5, 2)), dice.choice((256, 512)) * MIB
            node.start(name, cpu_request=cpu, memory_request_bytes=size)
            cores, memory = cores + 3 * cpu, memory + 3 * size
        node.run(3, step=1.5)
        for name in names:
            node.end(name, memory_working_set=0, populated=0)
    assert node.total("sandbox_fleet_requested_core_seconds_total") == approx(cores)
    assert node.total("sandbox_fleet_requested_byte_seconds_total") == approx(memory)
    assert node.total("sandbox_fleet_used_byte_seconds_total") == approx(1000 * 3 * 100 * MIB)


def test_an_unknown_request_has_no_series_and_a_late_one_counts_from_the_start():
    node = Node()
    node.start("pod")
    node.run(10)
    assert node.total("sandbox_fleet_requested_core_seconds_total") is None
    node.fleet.apply(events.Named("pod", node.now, Identity(id="pod", cpu_request=0.5)))
    node.run(10)
    assert node.total("sandbox_fleet_requested_core_seconds_total") == 10
    assert node.total("sandbox_fleet_requested_byte_seconds_total") is None
