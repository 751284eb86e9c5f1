"""Inferring a victim under a limit of 100 MiB."""

import pytest

from sandbox_exporter.analysis.programs import process_list
from sandbox_exporter.analysis.victims import inferred_victim
from sandbox_exporter.model import Sample
from sandbox_exporter.model.processes import ProcessReading
from sandbox_exporter.units import MIB


def readings(sizes):
    """By name, where a digit tells processes of one program apart."""
    return [
        ProcessReading(sum(map(ord, name)), 0, 1, name.rstrip("12"), name.rstrip("12"), size * MIB, size * MIB, 0, 1)
        for name, size in sizes.items()
    ]


def sample(at, sizes):
    return Sample(at, "cgroup2", memory_unreclaimable=sum(sizes.values()) * MIB, memory_limit=100 * MIB)


@pytest.mark.parametrize(
    ("lists", "survivors", "expected"),
    [
        ([{"hog": 80, "calm": 5}], {"calm": 5}, "hog"),
        ([{"hog": 80, "calm": 5}], {}, "hog"),
        ([{"hog": 15, "calm": 40}, {"hog": 41, "calm": 40}], {}, "hog"),
        ([{"a": 20, "b": 20}, {"a": 45, "b": 44}], {}, None),  # either may have been the larger
        ([{"calm": 30}], {}, None),  # something that was never seen took the other 70
        ([{"calm": 30, "sleep": 1}], {"calm": 30}, None),
        ([{"big": 80, "done": 15}], {"big": 80}, None),  # the kernel would not have taken the smaller
        ([{"cc1": 45, "cc2": 44}], {"cc2": 44}, "cc"),
        ([], {}, None),
    ],
)
def test_no_name_is_better_than_a_wrong_one(lists, survivors, expected):
    before, previous = None, sample(0, {})
    for second, sizes in enumerate(lists):
        previous = sample(second, sizes)
        before = process_list(readings(sizes), previous, before)
    victim = inferred_victim(before, readings(survivors), (), previous, sample(len(lists), survivors))
    assert (victim and victim.name, bool(victim and victim.certain)) == (expected, False)


def test_pages_that_forked_workers_share_count_once():
    found = process_list(readings({"worker1": 60, "worker2": 60}), sample(0, {"all": 80}), None)
    assert [(each.name, each.count, each.memory_bytes) for each in found.programs] == [("worker", 2, 80 * MIB)]


def test_memory_that_no_listed_process_holds_may_have_been_the_victims():
    full = sample(0, {"all": 100})
    before = process_list(readings({"calm": 1}), full, None)
    assert inferred_victim(before, [], (), full, sample(1, {})) is None
