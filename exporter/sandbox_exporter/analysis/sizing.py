"""The memory request and limit for one workload, from its past runs.

Each run's need is known within a range, and a limit is sized from the top of it. A run that was OOM-killed, or whose
peak was only sampled, has no top. Wherever a share is promised, such a run counts as killed under every limit, so the
promise holds whatever it really needed.
"""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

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
_WIDE_RANGE = 2  # times, and this many bytes, between the ends of a range
_WIDE_RANGE_BYTES = 64 * MIB
_HOW_TO_MEASURE = (
    "To measure the need, give each run a cgroup v2 of its own on Linux 5.19 or later, and follow it from start to end "
    "with `sandbox-exporter run` or `serve`."
)


class Percentile(Struct, frozen=True):
    value: float
    lower_bound: bool  # some runs were cut short or only sampled, and the true value may be over 5% higher


class Candidate(Struct, frozen=True):
    """The share of past runs that a limit would have killed. The two differ by what was not measured."""

    limit_bytes: int
    killed_pct_at_least: float
    killed_pct_at_most: float


class MemorySizing(Struct, frozen=True, kw_only=True):
    runs: int = 0
    need_bytes: dict[str, Percentile] = {}  # the top of each run's range, or its bottom where it has no top
    current_limit_bytes: int | None = None  # the commonest
    request_bytes: int | None = None
    limit_bytes: int | None = None
    kill_pct_at_most: float | None = None  # of future runs under `limit_bytes`
    trial_limit_bytes: int | None = None  # to measure under, where OOMs hide the need
    advice: tuple[str, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    curve: tuple[Candidate, ...] = ()  # the same at fine steps, for plotting


class _Choice(NamedTuple):
    reasons: list[str]
    limit: int | None = None
    kill_share: float | None = None
    trial_limit: int | None = None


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
    """The runs of one workload, in arrays, because there may be millions."""

    def __init__(self) -> None:
        self._bottoms, self._tops, self._limits = array("d"), array("d"), array("d")  # of the runs that have a top
        self._oom_bottoms, self._fatal_limits = array("d"), array("d")
        self._unbounded_bottoms = array("d")  # of the other runs with no top
        self._cut_short_tops = array("d")  # up to the last reading, of those whose end was missed
        self._unmeasured = self._wide = self._vanished = 0

    def add(self, run: Run) -> None:
        bottom, limit = run.least_need, run.size.memory_bytes or UNLIMITED
        if run.oom != "no":
            self._oom_bottoms.append(bottom or 0)
            self._fatal_limits.append(limit)
        elif run.vanished:
            self._unbounded_bottoms.append(0)
            self._vanished += 1
        elif (top := run.most_need) == math.inf and bottom is None:
            self._unmeasured += 1
        elif not run.usage.exact:
            self._unmeasured += 1
            self._cut_short_tops.append((bottom or 0) if top == math.inf else top)
        elif top == math.inf:
            self._unbounded_bottoms.append(bottom or 0)
        else:
            self._bottoms.append(bottom := min(bottom or 0, top))
            self._tops.append(top)
            self._limits.append(limit)
            self._wide += top > _WIDE_RANGE * bottom + _WIDE_RANGE_BYTES

    def sizing(self, kill_share: float) -> MemorySizing:
        tops, topless = sorted(self._tops), sorted(self._oom_bottoms + self._unbounded_bottoms)
        limits = Counter(self._limits) + Counter(self._fatal_limits)
        commonest = min(limits, key=lambda limit: (-limits[limit], limit), default=UNLIMITED)
        current = None if commonest == UNLIMITED else int(commonest)
        if not tops and (self._unmeasured or not any(topless)):
            advice = (
                "No run's peak was measured to its end, so there is no memory limit to suggest. "
                "If these runs have records, add them as an input.",
                _HOW_TO_MEASURE,
            )
            return MemorySizing(current_limit_bytes=current, advice=advice)
        runs = len(tops) + len(topless)
        need = percentiles(sorted(tops + topless), tops + [math.inf] * len(topless))
        choice, median = self._choose(kill_share), need.get("p50")
        request = None
        if median and runs >= FEWEST_RUNS and 2 * len(self._unbounded_bottoms) < runs:
            request = min(round_up(median.value), choice.limit or round_up(median.value))

        top = max(tops[-1:] + topless[-1:])
        doublings = (1 << power for power in range(24, 64))
        steps = [step for step in doublings if (median.value if median else top) / 2 < step < 2 * max(top, 16 * MIB)]
        listed = sorted({*steps[-7:], *filter(None, (current, choice.limit, choice.trial_limit))})
        low, high = max(min(percentile(tops or topless, 5), listed[0]), MIB), max(listed[-1], top) * 1.1
        fine = {round(low * (high / low) ** (point / _CURVE_POINTS)) for point in range(_CURVE_POINTS + 1)}
        survived, killed = sorted(self._bottoms + self._unbounded_bottoms), sorted(self._oom_bottoms)

        def candidate(limit: int) -> Candidate:
            surely = runs - bisect_right(survived, limit) - bisect_left(killed, limit)
            return Candidate(
                limit, round(100 * surely / runs, 4), round(100 - 100 * bisect_right(tops, limit) / runs, 4)
            )

        return MemorySizing(
            runs=runs,
            need_bytes={name: Percentile(round(each.value), each.lower_bound) for name, each in need.items()},
            current_limit_bytes=current,
            request_bytes=request,
            limit_bytes=choice.limit,
            kill_pct_at_most=choice.kill_share and round(100 * choice.kill_share, 6),
            trial_limit_bytes=choice.trial_limit,
            advice=(*choice.reasons, *self._caveats()),
            candidates=tuple(map(candidate, listed)),
            curve=tuple(map(candidate, sorted(fine.union(listed)))),
        )

    def _choose(self, kill_share: float) -> _Choice:
        ooms, unbounded = len(self._oom_bottoms), len(self._unbounded_bottoms)
        runs = len(self._tops) + ooms + unbounded
        if runs < FEWEST_RUNS:
            return _Choice([f"A memory limit needs {FEWEST_RUNS} measured runs, and has {runs}."])
        if choice := self._fit(kill_share, above=0):
            return choice
        # Where the limit has been raised since, the runs under the higher limit show the need.
        for outgrown in sorted(set(self._fatal_limits) - {UNLIMITED})[-_MOST_LIMITS_TRIED:]:
            if (choice := self._fit(kill_share, above=outgrown)) and (choice.limit or 0) > outgrown:
                return choice
        unproven = f"so no limit can be shown to kill only {100 * kill_share:g}%."
        if unbounded > ooms:
            share = f"{100 * unbounded / runs:.3g}% of these runs"
            if 2 * self._vanished > unbounded:
                remedy = "Add the exporter's records with --url or --with-state, which show how those runs ended."
                return _Choice([f"{share} left no result, as a killed run would, {unproven}", remedy])
            return _Choice([f"The peak of {share} was only sampled, which misses spikes, {unproven}", _HOW_TO_MEASURE])
        killed = sorted(self._oom_bottoms)
        trial = round_up(2 * max(percentile(killed, 50), percentile(sorted(self._tops) or killed, 99)))
        reasons = [
            f"{100 * ooms / runs:.3g}% of these runs had an OOM, which hides what they needed, {unproven}",
            f"Mend the tasks if the OOMs are clustered. Otherwise measure again under {format_size(trial)}.",
        ]
        return _Choice(reasons, trial_limit=trial)

    def _fit(self, kill_share: float, *, above: float) -> _Choice | None:
        """The lowest limit whose share of kills is bounded by `kill_share`; failing that, the best bound on offer.

        Only the runs whose own limit was `above` that many bytes take part.
        """
        ranges = zip(self._bottoms, self._tops, self._limits, strict=True)
        enough = sorted(_enough(*each) for each in ranges if each[2] > above)
        topless = sum(limit > above for limit in self._fatal_limits) + len(self._unbounded_bottoms)
        runs = len(enough) + topless
        if runs < FEWEST_RUNS or topless > kill_share * runs:
            return None
        hits = range(math.ceil(kill_share * runs))
        spare = bisect_right(hits, kill_share, key=lambda each: share_at_most(each, runs)) - 1 - topless
        stated = kill_share if spare >= 0 else math.ceil(share_at_most(topless, runs) * 1000) / 1000
        # A run whose end was missed cannot show that a limit is enough, but it can show that one is too low.
        enough = sorted(enough + [HEADROOM * top for top in self._cut_short_tops])
        limit = round_up(enough[-1 - max(spare, 0)])

        reasons = [
            f"A limit of {format_size(limit)} should kill at most {100 * stated:g}% of runs like these "
            f"({CONFIDENCE:.0%} confidence)."
        ]
        wanted = f"{100 * kill_share:g}%"
        if stated > kill_share and topless:
            reasons.append(
                f"The need of {topless:,} of {runs:,} runs is unknown, so no limit can be shown to meet {wanted}."
            )
        elif stated > kill_share:
            reasons.append(f"To show {wanted} takes {trials_to_show(kill_share):,} runs, and there are {runs:,}.")
        if above:
            reasons.append(f"That rests on the {runs:,} runs with a limit above {format_size(above)}.")
        return _Choice(reasons, limit, stated)

    def _caveats(self) -> list[str]:
        caveats = []
        if self._wide:
            caveats.append(
                f"The readings of {self._wide:,} runs cannot tell their need from page cache, so these are sized by "
                f"the most that they can have needed, which may be far too much. {_HOW_TO_MEASURE}"
            )
        if self._unmeasured:
            caveats.append(
                f"{self._unmeasured:,} runs with no OOM were not measured to their end. They cannot vouch for a "
                "limit, so OOMs weigh more here."
            )
        return caveats


def _enough(bottom: float, top: float, own_limit: float) -> float:
    """A run that lived within its limit shows that limit to be enough, however much of it was page cache."""
    return max(HEADROOM * bottom, min(HEADROOM * top, max(top, own_limit)))
