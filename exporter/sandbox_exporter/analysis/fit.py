"""How many sandboxes of one workload fit on a node, at a given risk that they fill its memory.

At any moment a node holds sandboxes that are like past runs, each picked in proportion to how long it lived, and each
is taken to hold its whole need. The share of runs above each size is raised to its upper confidence bound, and the
runs that nobody has seen yet are put at the limit. Chernoff's bound on their sum then assumes no shape of distribution.
"""

import math
import operator
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from sandbox_exporter.analysis.runs import DISRUPTED, KILLED_ELSEWHERE, MEASURED, OOM, SAMPLED, RunTable
from sandbox_exporter.analysis.sizing import FEWEST_RUNS, MemorySizing, round_up
from sandbox_exporter.units import MIB

_Z = 1.645  # one-sided, at 95% confidence
_CLEAR_Z = 3
_SIZE_STEP = math.log(1.005)  # needs are rounded up to such steps
_OTHER_RISKS = (0, 0.001, 0.01, 0.05)
_KINDS = (MEASURED, OOM, SAMPLED, KILLED_ELSEWHERE, DISRUPTED)


class Node(NamedTuple):
    cores: float
    memory_bytes: int
    risk: float = 0.01


class Packing(Struct, frozen=True, kw_only=True):
    risk_pct: float  # of the time, at most, that they need more than the node's memory
    sandboxes: int
    limited_by: Literal["memory", "cpu"]
    memory_each_bytes: int | None  # the node's memory over their number
    unused_each_bytes: int | None  # that, less their mean need


class Fit(Struct, frozen=True, kw_only=True):
    cores: float
    memory_bytes: int
    risk_pct: float
    sandboxes: int | None = None  # null where the runs cannot tell
    by_memory: int | None = None
    by_cpu: int | None = None  # whose mean use adds up to the cores
    limit_bytes: int | None = None  # that each is taken to have
    mean_need_bytes: int | None = None
    packings: tuple[Packing, ...] = ()  # at this risk and others
    why_not: str | None = None


def fit_on(node: Node, runs: RunTable, memory: MemorySizing, helpers: Sequence[RunTable] = ()) -> Fit:
    """`helpers` are the other containers of its pods. Each is taken to hold the most that it ever needed."""
    asked = Fit(cores=node.cores, memory_bytes=node.memory_bytes, risk_pct=round(100 * node.risk, 6))
    if (measured := runs.count(MEASURED)) < FEWEST_RUNS:
        return replace(asked, why_not=f"It takes {FEWEST_RUNS} runs whose peak was measured, and there are {measured}.")
    if not (limit := memory.current_limit_bytes or memory.limit_bytes):
        return replace(asked, why_not="One sandbox with no memory limit can fill a node. Set one, and measure again.")
    limit = max(limit, memory.limit_bytes or 0)
    if (largest := max(runs.column("top", MEASURED))) > limit:
        limit = round_up(largest)
    beside = sum(max(each.needs(), default=0) for each in helpers)

    # A run that did not finish may have gone on to the limit.
    kinds = (kind for kind in runs.kinds() if kind in _KINDS)
    needs = [top if kind == MEASURED else limit for kind, top in zip(kinds, runs.column("top", *_KINDS), strict=True)]
    weights = _weights(runs.column("seconds", *_KINDS))
    mean_need = beside + sum(map(operator.mul, needs, weights))
    chances = [(size + beside, chance) for size, chance in _cautious_chances(needs, weights, limit)]
    cores = sum(map(_mean_cores, (runs, *helpers)))
    by_cpu = math.floor(node.cores / cores + 1e-6) if cores > 1e-6 else None

    def packing(risk: float) -> Packing:
        by_memory = _most_that_fit(chances, node.memory_bytes, risk)
        count = by_memory if by_cpu is None else min(by_memory, by_cpu)
        return Packing(
            risk_pct=round(100 * risk, 6),
            sandboxes=count,
            limited_by="memory" if count == by_memory else "cpu",
            memory_each_bytes=node.memory_bytes // count if count else None,
            unused_each_bytes=max(round(node.memory_bytes / count - mean_need), 0) if count else None,
        )

    return replace(
        asked,
        sandboxes=packing(node.risk).sandboxes,
        by_memory=_most_that_fit(chances, node.memory_bytes, node.risk),
        by_cpu=by_cpu,
        limit_bytes=limit,
        mean_need_bytes=round(mean_need),
        packings=tuple(map(packing, sorted({node.risk, *_OTHER_RISKS}))),
    )


def _weights(seconds: Sequence[float]) -> list[float]:
    """They add up to 1. A run of unknown length gets the mean of the others."""
    known = [each for each in seconds if each > 0]
    usual = sum(known) / len(known) if known else 1
    total = usual * len(seconds)
    return [(each if each > 0 else usual) / total for each in seconds]


def _mean_cores(runs: RunTable) -> float:
    pairs = zip(runs.column("cpu_seconds"), runs.column("seconds"), strict=True)
    known = [(used, seconds) for used, seconds in pairs if used >= 0 and seconds > 0]
    return sum(used for used, _ in known) / sum(seconds for _, seconds in known) if known else 0


def _cautious_chances(needs: Sequence[float], weights: Sequence[float], limit: float) -> list[tuple[float, float]]:
    """Sizes and their chances, the largest first."""
    shares: defaultdict[int, float] = defaultdict(float)
    for need, weight in zip(needs, weights, strict=True):
        shares[math.ceil(math.log(max(need, MIB)) / _SIZE_STEP)] += weight
    runs = 1 / sum(weight * weight for weight in weights)  # a few long runs tell no more than a few runs
    unseen = _wilson_bound(0, runs / _longer_at(limit, needs, weights))
    chances, seen, given = [(limit, unseen)], 0.0, unseen
    for step in sorted(shares, reverse=True):
        seen = min(seen + shares[step], 1)
        bound = max(_wilson_bound(seen, runs), unseen + (1 - unseen) * seen)
        chances.append((min(math.exp(step * _SIZE_STEP), limit), max(bound - given, 0)))
        given = bound
    return chances


def _longer_at(limit: float, needs: Sequence[float], weights: Sequence[float]) -> float:
    """Where larger runs clearly last longer: how many times as long as usual one at the limit would."""
    sizes, lengths = [math.log(max(need, MIB)) for need in needs], list(map(math.log, weights))
    if min(sizes) == max(sizes) or min(lengths) == max(lengths):
        return 1
    if statistics.correlation(sizes, lengths) * math.sqrt(len(sizes)) < _CLEAR_Z:
        return 1
    slope = min(statistics.linear_regression(sizes, lengths).slope, 1)
    return max(math.pow(limit / max(statistics.fmean(needs), MIB), slope), 1)


def _wilson_bound(share: float, trials: float) -> float:
    spread = _Z * _Z / trials
    return (share + spread / 2 + math.sqrt(spread * share * (1 - share) + spread * spread / 4)) / (1 + spread)


def _most_that_fit(chances: Sequence[tuple[float, float]], capacity: float, risk: float) -> int:
    """For any t, the chance that n of them pass the capacity is at most E[exp(t * size)] ** n / exp(t * capacity)."""
    largest = chances[0][0]
    most = capacity / largest
    for t in (1.2**power / largest for power in range(-45, 32) if risk):
        growth = math.log1p(sum(chance * math.expm1(t * size) for size, chance in chances))
        most = max(most, (t * capacity + math.log(risk)) / growth)
    return math.floor(most)
