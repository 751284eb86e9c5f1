import math
import random
import statistics

import pytest

from sandbox_exporter.analysis.statistics import (
    chance_of_at_least,
    percentile,
    share_at_most,
    summarise,
    trials_to_show,
)


def test_the_summary_agrees_with_the_standard_library():
    chance = random.Random(1)
    values = [chance.uniform(0, 100) for _ in range(200)]
    summary = summarise(values)
    assert summary.mean == pytest.approx(statistics.mean(values), abs=1e-4)
    assert summary.stdev == pytest.approx(statistics.stdev(values), abs=1e-4)
    assert (summary.min, summary.p50, summary.p99, summary.max) == tuple(sorted(values)[i] for i in (0, 99, 197, 199))


def test_what_is_unknown_is_not_zero():
    assert summarise([]) is None
    assert summarise([3.0]).stdev is None


def test_a_percentile_is_a_value_that_was_seen():
    assert [percentile([1, 2, 10], pct) for pct in (0, 33, 34, 67, 100)] == [1, 1, 2, 10, 10]


@pytest.mark.parametrize(("hits", "trials"), [(0, 1), (0, 20), (1, 100), (7, 50), (30, 1000)])
def test_the_bound_leaves_a_five_percent_chance_of_so_few_hits(hits, trials):
    share = share_at_most(hits, trials)
    chance = sum(math.comb(trials, k) * share**k * (1 - share) ** (trials - k) for k in range(hits + 1))
    assert chance == pytest.approx(0.05, abs=1e-5)


@pytest.mark.parametrize(("hits", "trials", "share"), [(2, 8, 0.01), (8, 8, 0.5), (30, 100, 0.2)])
def test_the_upper_tail_is_the_binomial_one(hits, trials, share):
    chance = sum(math.comb(trials, k) * share**k * (1 - share) ** (trials - k) for k in range(hits, trials + 1))
    assert chance_of_at_least(hits, trials, share) == pytest.approx(chance)


def test_one_percent_takes_299_clean_trials():
    assert trials_to_show(0.01) == 299
    assert share_at_most(0, 299) <= 0.01 < share_at_most(0, 298)
    assert share_at_most(5, 5) == 1
