"""Percentiles, summaries and the binomial confidence bound."""

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct

CONFIDENCE = 0.95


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


def percentile(ordered: Sequence[float], pct: int) -> float:
    """By nearest rank, so it is always a value that was seen."""
    return ordered[max(math.ceil(len(ordered) * pct / 100) - 1, 0)]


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


def _chance_of_at_most(hits: int, trials: int, share: float) -> float:
    """The binomial distribution function, for `hits` below the mean, where the terms shrink from `hits` down."""
    ways = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
    total = term = math.exp(ways + hits * math.log(share) + (trials - hits) * math.log1p(-share))
    while hits and term > total * 1e-12:
        term *= hits * (1 - share) / ((trials - hits + 1) * share)
        total += term
        hits -= 1
    return total
