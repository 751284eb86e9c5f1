import random

import pytest

from sandbox_exporter.analysis.census import Struck, take_census
from sandbox_exporter.analysis.clustering import bad_tasks
from sandbox_exporter.analysis.endings import oom_in
from tests.report import made_up


def census_of(tasks):
    """`tasks` holds each task's rollouts and OOMs."""
    struck = [Struck(n, f"t{task}", "confirmed") for task, (_, ooms) in enumerate(tasks) for n in range(ooms)]
    rollouts = {f"t{task}": count for task, (count, _) in enumerate(tasks)}
    return take_census(struck, rollouts, runs=sum(rollouts.values()))


def simulated(chance, truth):
    """Even, mixed or very uneven numbers of rollouts; then a few bad tasks, or one rate for all."""
    count = chance.choice([30, 100, 400])
    sizes = chance.choice(
        [
            [chance.choice([4, 8, 16])] * count,
            [chance.randint(1, 16) for _ in range(count)],
            [min(round(2 * chance.paretovariate(1)), 200) for _ in range(count)],
        ]
    )
    if truth == "spread":
        rates = [max(chance.uniform(0.02, 0.3), 20 / sum(sizes))] * count
    else:
        rates = [chance.choice([0, 0.003])] * count
        repeated = [task for task, size in enumerate(sizes) if 4 <= size <= sum(sizes) / 15]
        for task in chance.sample(repeated, max(3, count // 30)):
            rates[task] = chance.uniform(0.7, 1)
    return [(size, sum(chance.random() < rate for _ in range(size))) for size, rate in zip(sizes, rates, strict=True)]


@pytest.mark.parametrize("truth", ["clustered", "spread"])
def test_the_verdict_is_right_in_95_percent_of_clear_cases(truth):
    chance = random.Random(5)
    verdicts = [census_of(simulated(chance, truth)).verdict for _ in range(100)]
    assert verdicts.count(truth) >= 95


@pytest.mark.parametrize(
    ("tasks", "verdict"),
    [
        pytest.param([(8, 0)] * 50, "too_few", id="no OOM"),
        pytest.param([(8, 4)] + [(8, 0)] * 50, "too_few", id="four OOMs"),
        pytest.param([(8, 5)] + [(8, 0)] * 50, "clustered", id="five on one task"),
        pytest.param([(8, 1)] * 5 + [(8, 0)] * 50, "spread", id="five on five tasks"),
        pytest.param([(400, 40)] * 2 + [(10, 1)] * 20, "spread", id="large tasks are not to blame for their size"),
        pytest.param([(400, 4)] * 2 + [(6, 6)] * 2 + [(6, 0)] * 20, "clustered", id="nor do they hide small ones"),
        pytest.param([(1000, 130)] * 10 + [(1000, 70)] * 10, "spread", id="a significant but slight lean"),
        pytest.param([(20, 20), (20, 0)], "clustered", id="one of two tasks"),
        pytest.param([(100, 50)], "too_few", id="a single task"),
        pytest.param([(1, 1)] * 10 + [(1, 0)] * 90, "too_few", id="one rollout each cannot tell"),
        pytest.param([(1, 1)] * 70 + [(1, 0)] * 30, "spread", id="unless most tasks die"),
        pytest.param([(8, 8)] * 10, "spread", id="everything dies"),
        pytest.param([(8, 8)] * 300 + [(8, 0)] * 3000, "clustered", id="more OOMs than are dealt"),
    ],
)
def test_verdicts(tasks, verdict):
    assert census_of(tasks).verdict == verdict


def test_the_p_value_is_the_chance_of_such_a_deal():
    # Of the 252 ways to put five OOMs on two tasks of five, 52 are as lopsided as four and one.
    assert census_of([(5, 4), (5, 1)]).test.p_value == pytest.approx(52 / 252, abs=0.08)


def test_two_sandboxes_of_one_rollout_are_two_ooms_but_no_repeat():
    struck = [Struck(task, str(task), oom) for task in range(20) for oom in ("confirmed", "suspected")]
    census = take_census(struck, {str(task): 4 for task in range(100)}, runs=800)
    assert (census.count, census.confirmed, census.suspected, census.verdict) == (40, 20, 20, "spread")


def test_the_worst_task_is_first_and_runs_with_no_task_are_only_counted():
    assert [(task.task, task.count) for task in census_of([(8, 1), (8, 0), (8, 3)]).tasks] == [("t2", 3), ("t0", 1)]
    census = take_census([Struck(n, None, "confirmed") for n in range(9)], {}, runs=9)
    assert (census.count, census.without_task, census.tasks, census.verdict) == (9, 9, (), "too_few")


def test_bad_tasks_are_those_whose_ooms_chance_does_not_explain():
    census = census_of([(8, 8), (8, 5), (8, 2), (400, 6)] + [(8, 1)] * 8 + [(8, 0)] * 90)
    assert [task.task for task in bad_tasks(census.tasks, 1208)] == ["t0", "t1"]


@pytest.mark.parametrize(
    ("fields", "alone", "with_suspicion"),
    [
        ({"reason": "OOMKilled"}, "confirmed", "confirmed"),
        ({"usage": {"oom_kills": 1}}, "confirmed", "confirmed"),
        ({"exit_code": 137}, "no", "no"),
        ({"exit_code": 137, "usage": {"exact": False}}, "suspected", "suspected"),
        ({"reason": "Timeout", "exit_code": 137, "usage": {"oom_kills": None}}, "no", "no"),
        ({"reason": "Failed", "cause": "memory_limit"}, "confirmed", "confirmed"),
        ({"reason": "Failed"}, "no", "no"),
        ({"outcome": "oom"}, "no", "no"),
        ({"outcome": "oom", "usage": {"oom_kills": None}}, "suspected", "suspected"),
        ({"reason": "Lost"}, "no", "suspected"),
        ({"phase": "running", "reason": None}, "no", "suspected"),
    ],
)
def test_what_a_record_shows(fields, alone, with_suspicion):
    record = made_up.excerpt(made_up.record("a", **fields))
    assert (oom_in(record), oom_in(record, suspected=True)) == (alone, with_suspicion)
