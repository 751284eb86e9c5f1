import pytest
from msgspec.structs import replace

from sandbox_exporter.analysis import autoscale
from sandbox_exporter.config import Thresholds
from sandbox_exporter.fleet.life import Life
from sandbox_exporter.model import Sample
from sandbox_exporter.units import MIB
from tests.support.following import followed

CALM = Sample(100, "cgroup2", cpu_usage=19.0, cpu_limit=2, cpu_visible=2, cpu_capacity=2, memory_limit=100 * MIB)
FULL = {"memory_usage": 100 * MIB, "memory_peak": 100 * MIB, "memory_max_events": 9000}


def judged(thresholds=Thresholds(), **values):  # noqa: B008
    return followed(replace(CALM, **values), thresholds=thresholds).record().findings


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"cpu_throttled": 1}, {}),  # 5% exactly
        ({"cpu_throttled": 1.1}, {"cpu_throttled": "warning"}),
        ({"cpu_usage": 7, "cpu_throttled": 3}, {"cpu_throttled": "warning"}),  # 30% exactly
        ({"cpu_usage": 7, "cpu_throttled": 3.1}, {"cpu_throttled": "critical"}),
        ({"cpu_usage": 0.01, "cpu_throttled": 0.05}, {}),
        # An idle sandbox is not throttled by the quota that its busy siblings use up.
        ({"cpu_usage": 0.001, "cpu_quota_usage": 50, "cpu_throttled": 50}, {}),
        ({"cpu_visible": 64}, {}),
        ({"cpu_visible": 64, "cpu_throttled": 57}, {"cpu_throttled": "critical", "cpu_fanout": "warning"}),
        ({"cpu_visible": 64, "cpu_limit": 0.5, "cpu_throttled": 19}, {"cpu_throttled": "critical"}),  # one thread
        ({"cpu_visible": 64, "cpu_quota_usage": 76, "cpu_throttled": 76}, {"cpu_throttled": "critical"}),  # one of four
        ({"cpu_limit": 1.5}, {}),
        ({"cpu_waiting": 40, "cpu_stalled": 40}, {"cpu_starved": "warning"}),
        ({"cpu_usage": 0.5, "cpu_waiting": 2, "cpu_stalled": 2}, {}),
        ({"cpu_waiting": 40}, {"cpu_starved": "warning"}),
        ({"cpu_waiting": 40, "cpu_stalled": 0.01}, {}),  # its own threads queue
        ({"cpu_usage": 190, "cpu_waiting": 99}, {}),  # likewise, on a kernel with no `full`
        ({"cpu_stalled": 40, "cpu_throttled": 40}, {"cpu_throttled": "critical"}),
        (FULL | {"memory_unreclaimable": 10 * MIB}, {}),
        (FULL | {"memory_unreclaimable": 10 * MIB, "memory_stalled": 9, "memory_refaults": 0}, {}),
        (FULL | {"memory_unreclaimable": 85 * MIB}, {"memory_ceiling": "warning"}),
        (FULL | {"memory_stalled": 9, "memory_refaults": 90000}, {"memory_ceiling": "warning"}),
        ({"memory_usage": 91 * MIB, "memory_unreclaimable": 91 * MIB}, {"memory_ceiling": "warning"}),
        ({"oom_kills": 2}, {"oom_child_killed": "warning"}),
        ({"pids": 95, "pids_limit": 100}, {"pids_exhausted": "warning"}),
        ({"pids": 1, "pids_limit": 100, "pids_refused": 1}, {"pids_exhausted": "critical"}),
    ],
)
def test_findings(values, expected):
    found = judged(**values)
    assert {finding.id: finding.severity for finding in found} == expected
    assert all(any(map(str.isdigit, finding.evidence)) and finding.action for finding in found)


def test_a_cgroup_is_at_least_as_old_as_its_counters():
    assert followed(CALM, started=CALM.at).sandbox.life.started == 100 - 19 / 2
    assert followed(replace(CALM, cpu_waiting=40), started=CALM.at).sandbox.life.started == 60


def test_thresholds_can_be_set():
    assert judged(Thresholds(throttled_binding_pct=10), cpu_throttled=2) == ()


def test_a_quota_that_moves_to_the_parent_adds_none_of_the_parents_past():
    life = Life(replace(CALM, cpu_throttled=1), 0)
    life.on_sample(replace(CALM, cpu_throttled=500, cpu_quota_usage=900))
    life.on_sample(replace(CALM, cpu_usage=20, cpu_throttled=508, cpu_quota_usage=904))
    assert life.throttled_seconds == 1 + 8 / 4


@pytest.mark.parametrize(
    ("cpu", "memory", "expected"),
    [(70.1, 0, "up"), (0, 80.1, "up"), (70, 80, "hold"), (30, 0, "hold"), (0, 40, "hold"), (29.9, 39.9, "down")],
)
def test_the_autoscale_signal_needs_a_full_window(cpu, memory, expected):
    assert autoscale.signal([cpu] * 10, [memory] * 10, Thresholds()) == expected
    assert autoscale.signal([cpu] * 9, [memory] * 9, Thresholds()) is None
