"""Percentiles, summaries and the binomial distribution."""

import math
from array import array
from collections.abc import Iterable, Sequence
from itertools import chain

from msgspec import Struct

CONFIDENCE = 0.95
_PERCENTILES = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}


class Percentile(Struct, frozen=True):
    value: float
    lower_bound: bool  # some runs were cut short or only sampled, and the true value may be over 5% higher


class Summary(Struct, frozen=True, kw_only=True):
    count: int
    mean: float
    min: float
    max: float
    stdev: float | None  # of the sample, so unknown for one value
    p50: float
    p90: float
    p95: float
    p99: float


def in_order(*parts: Iterable[float]) -> "array[float]":
    """All their values, sorted, in an eighth of the memory of a list."""
    return array("f", sorted(chain(*parts)))


def percentile(ordered: Sequence[float], pct: int) -> float:
    """By nearest rank, so it is always a value that was seen."""
    return ordered[_rank(len(ordered), pct)]


def percentiles(at_least: Sequence[float], exact: Sequence[float]) -> dict[str, Percentile]:
    """From every run's lower bound, and the values that are exact, both sorted. "At least 0" is left out."""
    found = {}
    for name, pct in _PERCENTILES.items():
        index = _rank(len(at_least), pct)
        low, high = at_least[index], exact[index] if index < len(exact) else math.inf
        if low or not high:
            found[name] = Percentile(low, high > 1.05 * low)
    return found


def summarise(values: Iterable[float]) -> Summary | None:
    ordered = sorted(values)
    if not (count := len(ordered)):
        return None
    mean = math.fsum(ordered) / count
    deviation = math.hypot(*(value - mean for value in ordered))
    return Summary(
        count=count,
        mean=round(mean, 4),
        min=ordered[0],
        max=ordered[-1],
        stdev=round(deviation / math.sqrt(count - 1), 4) if count > 1 else None,
        p50=percentile(ordered, 50),
        p90=percentile(ordered, 90),
        p95=percentile(ordered, 95),
        p99=percentile(ordered, 99),
    )


def share_at_most(hits: int, trials: int) -> float:
    """The one-sided Clopper-Pearson bound: the true share is no higher than this, at `CONFIDENCE`."""
    low, high = hits / trials, 1.0
    while high - low > 1e-9:
        middle = (low + high) / 2
        if _chance_of_at_most(hits, trials, middle) > 1 - CONFIDENCE:
            low = middle
        else:
            high = middle
    return high


def trials_to_show(share: float) -> int:
    """How many trials with no hit bring `share_at_most` down to `share`."""
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-share))


def chance_of_at_least(hits: int, trials: int, share: float) -> float:
    """The binomial distribution's upper tail; or 1, where that many hits are no more than expected."""
    if hits <= trials * share:
        return 1
    return _chance_of_at_most(trials - hits, trials, 1 - share) if share > 1e-12 else 0


def _chance_of_at_most(hits: int, trials: int, share: float) -> float:
    """The binomial distribution function, for `hits` below the mean, where the terms shrink from `hits` down."""
    ways = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
    total = term = math.exp(ways + hits * math.log(share) + (trials - hits) * math.log1p(-share))
    while hits and term > total * 1e-12:
        term *= hits * (1 - share) / ((trials - hits + 1) * share)
        total += term
        hits -= 1
    return total


def _rank(count: int, pct: int) -> int:
    return max(math.ceil(count * pct / 100) - 1, 0)
