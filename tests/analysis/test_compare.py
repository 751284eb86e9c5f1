"""Made-up runs with a known truth. `-s` prints the counts."""

import math
import random

import pytest

from sandbox_exporter.analysis.compare import Runs, compare
from sandbox_exporter.analysis.excerpt import Excerpt, UsageExcerpt
from sandbox_exporter.analysis.runs import RunTable
from sandbox_exporter.units import MIB

NAMES = [None, *map(str, range(1, 1000))]
NOISES = {
    "lognormal": lambda chance: chance.lognormvariate(0, 0.3),
    "heavy tail": lambda chance: chance.paretovariate(2),
    "two humps": lambda chance: chance.gauss(4 if chance.random() < 0.2 else 1, 0.1),
}
# The tasks of each side's runs. 0 is no task.
DESIGNS = {
    "no tasks": ([0] * 150, [0] * 150),
    "25 tasks of 4": ([*range(1, 26)] * 4, [*range(1, 26)] * 4),
    "120 tasks, once each": (range(1, 121), range(1, 121)),
    "another mix of tasks": ([*range(1, 21)] * 4 + [1, 2] * 20, [*range(1, 21)] * 4 + [3, 4] * 20),
}
CASES = [
    ("no tasks", "lognormal"),
    ("no tasks", "heavy tail"),
    ("25 tasks of 4", "lognormal"),
    ("25 tasks of 4", "two humps"),
    ("120 tasks, once each", "lognormal"),
    ("another mix of tasks", "lognormal"),
]


def runs(chance, tasks, sizes, noise, rise=lambda task: 1, oom_share=0.02):
    table = RunTable()
    for task in tasks:
        size = sizes[task]
        peak = round(500 * MIB * size * rise(task) * noise(chance))
        usage = UsageExcerpt(cpu_seconds=30 * size * noise(chance), memory_peak_bytes=peak, oom_kills=0)
        record = Excerpt(id="", phase="terminated", usage=usage, seconds=60 * size * noise(chance))
        table.add(record, "confirmed" if chance.random() < oom_share else "no", task)
    return Runs(table, NAMES)


def changes(chance, design, noise=NOISES["lognormal"], **later):
    """Tasks differ from each other far more than their runs do."""
    sizes = {task: math.exp(chance.gauss(0, 1)) for task in sorted({*design[0], *design[1]})}
    (found,) = compare([(runs(chance, design[0], sizes, noise), runs(chance, design[1], sizes, noise, **later))])
    return [(each.measure, each.task, each.verdict) for each in found if each.verdict != "same"]


@pytest.mark.parametrize(("design", "noise"), CASES)
def test_a_rise_of_30_percent_is_found_in_95_of_100_trials(design, noise):
    chance = random.Random(1)
    trials = (changes(chance, DESIGNS[design], NOISES[noise], rise=lambda task: 1.3) for _ in range(100))
    found = sum(("memory_bytes", None, "worse") in each for each in trials)
    print(f"{design}, {noise}: found in {found} of 100")
    assert found >= 95


@pytest.mark.parametrize(("design", "noise"), CASES)
def test_no_change_raises_under_5_alarms_in_100_trials(design, noise):
    chance = random.Random(2)
    alarms = sum(bool(changes(chance, DESIGNS[design], NOISES[noise])) for _ in range(100))
    print(f"{design}, {noise}: {alarms} false alarms in 100")
    assert alarms < 5


def test_other_tasks_of_the_same_kind_are_no_change():
    chance, design = random.Random(3), ([*range(1, 16)] * 8, [*range(21, 36)] * 8)
    assert sum(bool(changes(chance, design)) for _ in range(100)) < 5


def test_one_task_that_tripled_is_named():
    design = ([*range(1, 51)] * 8,) * 2
    found = changes(random.Random(4), design, rise=lambda task: 3 if task == 7 else 1)
    assert found == [("memory_bytes", "7", "worse")]


def test_more_ooms_are_worse_and_less_memory_is_better():
    found = changes(random.Random(5), DESIGNS["no tasks"], rise=lambda task: 0.5, oom_share=0.2)
    assert found == [("memory_bytes", None, "better"), ("oom_pct", None, "worse")]


def test_a_slight_change_is_none_however_sure():
    assert changes(random.Random(6), ([0] * 5000,) * 2, rise=lambda task: 1.05) == []


def test_a_handful_of_runs_is_not_called_the_same():
    assert {verdict for *_, verdict in changes(random.Random(7), ([0] * 3,) * 2)} == {"too_few"}
