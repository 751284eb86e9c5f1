"""The memory request and limit for one workload, from its past runs.

A run that was OOM-killed needed more than it got, by an unknown amount. Wherever a share is promised, such a run
counts as killed under every limit, so the promise holds whatever it really needed.
"""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from sandbox_exporter.analysis.runs import Run
from sandbox_exporter.analysis.statistics import CONFIDENCE, percentile, share_at_most, trials_to_show
from sandbox_exporter.model import UNLIMITED
from sandbox_exporter.units import MIB, format_size

FEWEST_RUNS = 20
HEADROOM = 1.1  # a program needs some page cache to run at all
_PERCENTILES = {"p50": 50, "p90": 90, "p95": 95, "p99": 99, "max": 100}
_CURVE_POINTS = 120
_MOST_LIMITS_TRIED = 8


class Percentile(Struct, frozen=True):
    value: float
    lower_bound: bool  # a limit cut some runs short, and the true value may be over 5% higher


class Candidate(Struct, frozen=True):
    """The share of past runs that a limit would have killed. The two differ by OOMs under a lower limit."""

    limit_bytes: int
    killed_pct_at_least: float
    killed_pct_at_most: float


class MemorySizing(Struct, frozen=True, kw_only=True):
    runs: int = 0
    need_bytes: dict[str, Percentile] = {}
    current_limit_bytes: int | None = None  # the commonest
    request_bytes: int | None = None
    limit_bytes: int | None = None
    kill_pct_at_most: float | None = None  # of future runs under `limit_bytes`
    trial_limit_bytes: int | None = None  # to measure under, where OOMs hide the need
    advice: tuple[str, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    curve: tuple[Candidate, ...] = ()  # the same at fine steps, for plotting


def percentiles(at_least: Sequence[float], at_most: Sequence[float]) -> dict[str, Percentile]:
    """From each run's lower and upper bound, both sorted. "At least 0" says nothing, and is left out."""
    bounds = {name: (percentile(at_least, pct), percentile(at_most, pct)) for name, pct in _PERCENTILES.items()}
    return {name: Percentile(low, high > 1.05 * low) for name, (low, high) in bounds.items() if low or not high}


def round_up(size: float) -> int:
    """To 1, 1.25, 1.5 or 1.75 times a power of two, and to no less than a runtime can start a process in."""
    mib = max(math.ceil(size / MIB), 16)
    step = 1 << (mib.bit_length() - 3)
    return math.ceil(mib / step) * step * MIB


class MemoryUse:
    """The runs of one workload, at 16 bytes each."""

    def __init__(self) -> None:
        self._needs, self._limits = array("d"), array("d")  # of the runs with no OOM
        self._floors, self._fatal_limits = array("d"), array("d")
        self._unmeasured = self._with_cache = 0

    def add(self, run: Run) -> None:
        need, limit = run.memory_need, run.size.memory_bytes or UNLIMITED
        if run.oom != "no":
            self._floors.append(need or 0)
            self._fatal_limits.append(limit)
        elif need is None:
            self._unmeasured += 1
        else:
            self._needs.append(need)
            self._limits.append(limit)
            self._with_cache += run.counts_cache

    def sizing(self, kill_share: float) -> MemorySizing:
        needs, floors = sorted(self._needs), sorted(self._floors)
        limits = Counter(self._limits) + Counter(self._fatal_limits)
        commonest = min(limits, key=lambda limit: (-limits[limit], limit), default=UNLIMITED)
        current = None if commonest == UNLIMITED else int(commonest)
        if not needs and (self._unmeasured or not any(floors)):
            advice = (
                "No peak was measured, so there is no memory limit to suggest. Add these runs' records as an input."
            )
            return MemorySizing(current_limit_bytes=current, advice=(advice,))
        runs = len(needs) + len(floors)
        need = percentiles(sorted(needs + floors), needs + [math.inf] * len(floors))
        limit, stated, trial, reasons = self._choose(needs, floors, kill_share)
        median = need.get("p50")
        request = round_up(median.value) if runs >= FEWEST_RUNS and median else None
        top = max(needs[-1:] + floors[-1:])
        doublings = (1 << power for power in range(24, 64))
        steps = [step for step in doublings if (median.value if median else top) / 2 < step < 2 * max(top, 16 * MIB)]
        listed = sorted({*steps[-7:], *filter(None, (current, limit, trial))})
        low, high = max(min(percentile(needs or floors, 5), listed[0]), MIB), max(listed[-1], top) * 1.1
        fine = {round(low * (high / low) ** (point / _CURVE_POINTS)) for point in range(_CURVE_POINTS + 1)}
        return MemorySizing(
            runs=runs,
            need_bytes={name: Percentile(round(each.value), each.lower_bound) for name, each in need.items()},
            current_limit_bytes=current,
            request_bytes=min(request, limit) if request and limit else request,
            limit_bytes=limit,
            kill_pct_at_most=stated and round(100 * stated, 6),
            trial_limit_bytes=trial,
            advice=(*reasons, *self._caveats()),
            candidates=tuple(_candidate(step, needs, floors) for step in listed),
            curve=tuple(_candidate(step, needs, floors) for step in sorted(fine.union(listed))),
        )

    def _choose(
        self, needs: list[float], floors: list[float], kill_share: float
    ) -> tuple[int | None, float | None, int | None, list[str]]:
        """The limit, the share that it may kill, a limit to measure under if there is none, and the reasons."""
        runs = len(needs) + len(floors)
        if runs < FEWEST_RUNS:
            return None, None, None, [f"A memory limit needs {FEWEST_RUNS} measured runs, and has {runs}."]
        if fit := _fit(needs, len(floors), kill_share):
            return *fit, None, _promise(*fit, runs, len(floors), kill_share)
        # Where the limit has been raised since, the runs under the higher limit show the need.
        for outgrown in sorted(set(self._fatal_limits) - {UNLIMITED})[-_MOST_LIMITS_TRIED:]:
            later = sorted(need for need, limit in zip(self._needs, self._limits, strict=True) if limit > outgrown)
            killed = sum(limit > outgrown for limit in self._fatal_limits)
            if (fit := _fit(later, killed, kill_share)) and fit[0] > outgrown:
                basis = f"That rests on the {len(later) + killed:,} runs with a limit above {format_size(outgrown)}."
                return *fit, None, [*_promise(*fit, len(later) + killed, killed, kill_share), basis]
        trial = round_up(2 * max(percentile(floors, 50), percentile(needs or floors, 99)))
        return None, None, trial, [
            f"{100 * len(floors) / runs:.3g}% of these runs had an OOM, which hides what they needed, so no limit can "
            f"be shown to kill only {100 * kill_share:g}%.",
            f"Mend the tasks if the OOMs are clustered. Otherwise measure again under {format_size(trial)}.",
        ]  # fmt: skip

    def _caveats(self) -> list[str]:
        caveats = (
            (self._with_cache, "Runs whose peak includes page cache, and may overstate the need"),
            (self._unmeasured, "Runs with no OOM that are left out for want of a peak, so OOMs weigh more here"),
        )
        return [f"{text}: {count:,}." for count, text in caveats if count]


def _fit(needs: list[float], killed: int, kill_share: float) -> tuple[int, float] | None:
    """The lowest limit whose share of kills is bounded by `kill_share`; failing that, the best bound on offer."""
    runs = len(needs) + killed
    if runs < FEWEST_RUNS or killed > kill_share * runs:
        return None
    allowed = bisect_right(range(math.ceil(kill_share * runs)), kill_share, key=lambda hits: share_at_most(hits, runs))
    spare = allowed - 1 - killed
    stated = kill_share if spare >= 0 else math.ceil(share_at_most(killed, runs) * 1000) / 1000
    return round_up(needs[-1 - max(spare, 0)] * HEADROOM), stated


def _promise(limit: int, stated: float, runs: int, killed: int, kill_share: float) -> list[str]:
    lines = [
        f"A limit of {format_size(limit)} should kill at most {100 * stated:g}% of runs like these "
        f"({CONFIDENCE:.0%} confidence)."
    ]
    if stated > kill_share and killed:
        lines.append(f"With OOMs in {killed:,} of {runs:,} runs, no limit can be shown to meet {100 * kill_share:g}%.")
    elif stated > kill_share:
        lines.append(
            f"To show {100 * kill_share:g}% takes {trials_to_show(kill_share):,} runs, and there are {runs:,}."
        )
    return lines


def _candidate(limit: int, needs: list[float], floors: list[float]) -> Candidate:
    over, runs = len(needs) - bisect_right(needs, limit), len(needs) + len(floors)
    surely = over + len(floors) - bisect_left(floors, limit)
    return Candidate(limit, round(100 * surely / runs, 4), round(100 * (over + len(floors)) / runs, 4))
