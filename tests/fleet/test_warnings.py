"""Findings that come from watching a sandbox over time."""

import random

import pytest

from sandbox_exporter.config import Config, Thresholds
from sandbox_exporter.model.evidence import Statement, Stop
from sandbox_exporter.units import MIB
from tests.fleet.driver import Driver

DEADLINE = Statement(exit_code=137, stops=(Stop(cause="deadline", message="", forced=True),))


@pytest.mark.parametrize("seed", range(20))
def test_a_leak_that_kills_in_25_s_is_announced_8_s_ahead_and_once(seed):
    driver, dice = Driver(), random.Random(seed)
    for second in range(1, 18):
        driver.run(1, cores=0.2, held=40 * second + dice.uniform(-12, 12))
    assert driver.announced() == [["oom_imminent"]]
    assert "will last about" in driver.findings()["oom_imminent"].evidence
    driver.run(4, cores=0.2)
    assert (driver.findings(), driver.sandbox.warnings) == ({}, set())
    assert driver.end().findings == ()


@pytest.mark.parametrize(
    "curve",
    [
        lambda second: {"held": min(60 * second, 490)},
        lambda second: {"held": 100, "memory_usage": min(100 + 60 * second, 1000) * MIB},
        lambda second: {"held": 400 if second < 10 else 800},
        lambda second: {"held": 600 + second / 10},
        lambda second: {"held": 600 + 100 * (second % 2)},
    ],
    ids=["levels off under half", "fills the cache", "one jump", "creeps", "goes up and down"],
)
def test_other_growth_is_never_announced(curve):
    driver = Driver()
    for second in range(1, 40):
        driver.run(1, cores=1, **curve(second))
        assert driver.findings() == {}
    assert driver.announced() == []


@pytest.mark.parametrize(("frozen", "expected"), [(0, [["idle"]]), (1, [])])
def test_an_idle_sandbox_is_announced_unless_it_is_paused(frozen, expected):
    driver = Driver()
    driver.run(3, cores=1, held=200, frozen=frozen)
    driver.run(890)
    assert driver.announced() == []
    driver.run(400)
    assert driver.announced() == expected
    if expected:
        assert driver.findings()["idle"].evidence.endswith("for 21.5 min, and holds 200 MiB of memory.")
    driver.run(2, cores=1, frozen=0)
    assert (driver.findings(), driver.sandbox.warnings) == ({}, set())


def test_a_kill_stays_among_the_findings_for_life():
    driver = Driver()
    driver.run(2, cores=1, oom_kills=1)
    driver.run(600, cores=1)
    assert (list(driver.findings()), driver.announced()) == (["oom_child_killed"], [["oom_child_killed"]])
    assert [finding.id for finding in driver.end().findings] == ["oom_child_killed"]


@pytest.mark.parametrize(
    ("story", "expected"),
    [
        ([(30, {"cores": 1})], "It was busy until"),
        ([(5, {"cores": 1}), (25, {})], "It was asleep for its last 25 s"),
        ([(29, {"cores": 1}), (1, {"cores": 1, "cpu_throttled": 30})], "It was throttled"),
        ([(5, {"cores": 1}), (1, {"cores": 1, "oom_kills": 1}), (24, {"held": 1})], "It hung for 24 s after a process"),
    ],
)
def test_a_timeout_says_what_it_was_doing(story, expected):
    driver = Driver()
    driver.run(1, cpu_throttled=0)
    for ticks, values in story:
        driver.run(ticks, **values)
    assert {each.id: each.evidence for each in driver.end(DEADLINE).findings}["timed_out"].startswith(expected)


def test_memory_in_shared_files_is_named_as_such():
    driver = Driver()
    driver.run(1, cores=1, held=990, memory_shared=950 * MIB, memory_peak=1000 * MIB, oom_kills=1, populated=0)
    killed = driver.end().findings[0]
    assert "950 MiB of the 1000 MiB is files in shared memory." in killed.evidence
    assert "/dev/shm" in killed.action


def test_autoscale_settings_move_no_finding():
    driver = Driver(Config(thresholds=Thresholds(scale_up_memory_pct=60)))
    driver.run(15, cores=0.1, held=700, memory_peak=1000 * MIB, memory_max_events=500)
    assert (driver.sandbox.signal, driver.findings()) == ("up", {})


def test_a_group_kill_inside_is_outlived_although_its_victim_counts_twice():
    driver = Driver()
    driver.run(2, cores=1, oom_kills=3, oom_group_kills=1, own_group_kills=0, pids_peak=3)
    assert (driver.end().reason, list(driver.findings())) == ("Exited", ["oom_child_killed"])
