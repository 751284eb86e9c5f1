"""Tests of whether later runs differ from earlier ones by more than chance.

Each takes groups of runs, such as those of one task, and compares only within a group. Each gives two p-values: for a
rise, and for a fall.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sandbox_exporter.analysis.statistics import chance_of_at_least

_MOST_BORROWED_DEGREES = 10


class Pair(NamedTuple):
    before: Sequence[float]
    after: Sequence[float]


class Noise(NamedTuple):
    variance: float
    degrees: int  # of freedom


def rank_test(groups: Iterable[Pair]) -> tuple[float, float]:
    """Van Elteren's, which for one group is Wilcoxon's. It assumes no shape of distribution."""
    excess = variance = 0.0
    for before, after in groups:
        values = sorted([*before, *after])
        count = len(values)
        # Each value's rank as a share, less its mean. Equal values get the middle of their ranks.
        scores = {
            value: (bisect_left(values, value) + bisect_right(values, value) - count) / (2 * (count + 1))
            for value in set(values)
        }
        excess += sum(scores[value] for value in after)
        variance += len(before) * len(after) / (count * (count - 1)) * sum(scores[value] ** 2 for value in values)
    return _tails(excess / math.sqrt(variance) if variance else 0)


def share_test(groups: Iterable[Pair]) -> tuple[float, float]:
    """For values of 0 and 1. With no change, each 1 falls among the later runs as often as any run does."""
    hits = later = expected = 0.0
    for before, after in groups:
        found = sum(before) + sum(after)
        if found < len(before) + len(after):  # a group in which every run is hit shows nothing
            hits, later = hits + found, later + sum(after)
            expected += found * len(after) / (len(before) + len(after))
    if not hits:
        return 1, 1
    share, trials = expected / hits, round(hits)
    return chance_of_at_least(round(later), trials, share), chance_of_at_least(round(hits - later), trials, 1 - share)


def noise_in(groups: Iterable[Pair]) -> Noise:
    squares, degrees = 0.0, 0
    for group in groups:
        for values in group:
            centre = mean(values)
            squares += sum((value - centre) ** 2 for value in values)
            degrees += len(values) - 1
    return Noise(squares / degrees if degrees else 0, degrees)


def mean_test(group: Pair, usual: Noise) -> tuple[float, float]:
    """Student's, for a few runs, whose ranks could never show a change. They may agree by luck, so their noise is
    taken as no less than is `usual` in all groups.
    """
    own, rise = noise_in([group]), mean(group.after) - mean(group.before)
    variance = max(own.variance, usual.variance, 1e-12) * (1 / len(group.before) + 1 / len(group.after))
    degrees = min(usual.degrees, own.degrees + _MOST_BORROWED_DEGREES)
    z = math.sqrt((degrees - 0.5) * math.log1p(rise * rise / variance / degrees))  # Wallace's approximation
    return _tails(math.copysign(z, rise))


def mean(values: Sequence[float]) -> float:
    return sum(values) / len(values)


def _tails(z: float) -> tuple[float, float]:
    return math.erfc(z / math.sqrt(2)) / 2, math.erfc(-z / math.sqrt(2)) / 2
