"""One sandbox over time, on a fake clock."""

from itertools import pairwise

import pytest

from sandbox_exporter.clock import from_iso
from sandbox_exporter.fleet import steps
from sandbox_exporter.model.events import StepBegan, StepEnded
from tests.fleet.driver import Driver


@pytest.fixture
def driver():
    return Driver()


def test_a_burst_after_a_long_rest_is_not_averaged_over_the_rest(driver):
    driver.run(500)
    assert (driver.sandbox.snapshot(driver.wall_offset).cpu_used_pct, driver.sandbox.signal) == (0, "down")
    driver.run(1, cores=1.5)
    assert driver.sandbox.snapshot(driver.wall_offset).cpu_used_pct == 75
    assert driver.sandbox.record().usage.cpu_peak_cores == 1.5


def test_history_has_every_second_and_a_bounded_length(driver):
    driver.run(300, cores=2)
    driver.run(50)
    driver.run(3, cores=1)
    driver.run(2)
    history = driver.sandbox.history(driver.wall_offset)
    assert [each.cpu_used_pct for each in history[-57:]] == [100] * 2 + [0] * 50 + [50] * 3 + [0] * 2
    assert {later.timestamp - earlier.timestamp for earlier, later in pairwise(history)} == {1000}
    assert 120 <= len(history) <= 121


def test_the_signal_takes_ten_samples_and_their_mean(driver):
    driver.run(9, cores=2)
    assert driver.sandbox.signal is None
    signals = []
    for cores in (2, *[0] * 8):
        driver.run(1, cores=cores)
        signals.append(driver.sandbox.signal)
    assert signals == ["up"] * 3 + ["hold"] * 5 + ["down"]


@pytest.mark.parametrize("step", [-86400, 86400])
def test_a_step_of_the_wall_clock_bends_no_rate_or_lifetime(driver, step):
    driver.run(5, cores=1)
    driver.wall_offset += step
    driver.run(5, cores=1)
    snapshot = driver.sandbox.snapshot(driver.wall_offset)
    assert (snapshot.cpu_used_pct, snapshot.timestamp) == (50, (driver.now + driver.wall_offset) * 1000)
    record = driver.end()
    assert (from_iso(record.ended_at) - from_iso(record.started_at), record.usage.cpu_mean_cores) == (10, 1)


def test_a_minute_frozen_is_one_long_sample_and_no_spike(driver):
    driver.run(3, cores=1)
    driver.run(1, cores=1, seconds=60)
    assert [each.cpu_used_pct for each in driver.sandbox.history(driver.wall_offset)] == [50] * 4
    assert driver.sandbox.record().usage.cpu_peak_cores == 1


@pytest.mark.parametrize("strain", ["throttled", "stalled", "growing"])
def test_one_that_is_held_back_or_growing_never_says_down(driver, strain):
    for second in range(1, 14):
        values = {
            "throttled": {"cpu_throttled": 0.5 * second},
            "stalled": {"memory_stalled": 0.7 * second},
            "growing": {"held": 25 * second},
        }
        driver.run(1, cores=0.1, **values[strain])
    assert driver.sandbox.signal == "hold"


def test_the_steps_of_the_whole_fleet_have_a_cap(driver, monkeypatch):
    monkeypatch.setattr(steps, "MOST_IN_FLEET", 6)
    for index in range(1, 20):
        driver.fleet.apply(StepBegan("a", index, "a step"))
        driver.fleet.apply(StepEnded("a", index))
    assert [step.index for step in driver.sandbox.record().steps] == [15, 16, 17, 18, 19]
