"""The memory request and limit for one workload, from its past runs.

Each run's need is known within a range, and a limit is sized from the top of it. A run that was OOM-killed, or whose
peak was only sampled, has no top. Wherever a share is promised, such a run counts as killed under every limit, so the
promise holds whatever it really needed. A run that the host or the cluster cut short says nothing against its limit.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from sandbox_exporter.analysis.runs import (
    DISRUPTED,
    END_MISSED,
    KILLED_ELSEWHERE,
    MEASURED,
    OOM,
    SAMPLED,
    UNMEASURED,
    RunTable,
)
from sandbox_exporter.analysis.statistics import (
    CONFIDENCE,
    Percentile,
    in_order,
    percentile,
    percentiles,
    share_at_most,
    trials_to_show,
)
from sandbox_exporter.model import UNLIMITED
from sandbox_exporter.units import MIB, format_size

FEWEST_RUNS = 20
HEADROOM = 1.1  # a program needs some page cache to run at all
_CURVE_POINTS = 120
_MOST_LIMITS_TRIED = 8
_WIDE_RANGE = 2  # times, and this many bytes, between the ends of a range
_WIDE_RANGE_BYTES = 64 * MIB
_HOW_TO_MEASURE = (
    "To measure the need, give each run a cgroup v2 of its own on Linux 5.19 or later, and follow it from start to end "
    "with `sandbox-exporter run` or `serve`."
)
_NONE_MEASURED = (
    "No run's peak was measured to its end, so there is no memory limit to suggest. "
    "If these runs have records, add them as an input.",
    _HOW_TO_MEASURE,
)
_NONE_FINISHED = ("Every run was cut short by something other than its own limit, so there is no limit to suggest.",)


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


def need_percentiles(tops: Sequence[float], topless: Sequence[float]) -> dict[str, Percentile]:
    """`tops` is sorted. `topless` holds the bottoms of the other runs."""
    found = percentiles(in_order(tops, topless), tops) if tops or topless else {}
    return {name: Percentile(round(each.value), each.lower_bound) for name, each in found.items()}


def round_up(size: float) -> int:
    """To 1, 1.25, 1.5 or 1.75 times a power of two, and to no less than a runtime can start a process in."""
    mib = max(math.ceil(size / MIB), 16)
    step = 1 << (mib.bit_length() - 3)
    return math.ceil(mib / step) * step * MIB


def format_limit(size: int) -> str:
    """People copy it, so 1280 MiB must not read as 1.2 GiB."""
    return format_size(size) if size % MIB or size % (512 * MIB) == 0 else f"{size // MIB} MiB"


def size_memory(runs: RunTable, kill_share: float, vanished: int = 0) -> MemorySizing:
    """`vanished` counts the rollouts that left no result, as one that was killed would."""
    return _Sizer(runs, vanished).sizing(kill_share)


class _Sizer:
    def __init__(self, runs: RunTable, vanished: int) -> None:
        self._runs, self._vanished = runs, vanished
        self._bottoms, self._tops, self._limits = (runs.column(name, MEASURED) for name in ("bottom", "top", "limit"))
        self._sorted_tops = in_order(self._tops)
        self._oom_bottoms, self._fatal_limits = in_order(runs.column("bottom", OOM)), runs.column("limit", OOM)
        self._unbounded_bottoms = in_order(runs.column("bottom", SAMPLED), [0] * vanished)
        self._unmeasured = runs.count(UNMEASURED, END_MISSED)
        self._stopped = runs.count(KILLED_ELSEWHERE, DISRUPTED)

    def sizing(self, kill_share: float) -> MemorySizing:
        tops, topless = self._sorted_tops, in_order(self._oom_bottoms, self._unbounded_bottoms)
        limits = Counter(self._runs.column("limit", MEASURED, OOM, KILLED_ELSEWHERE, DISRUPTED))
        commonest = min(limits, key=lambda limit: (-limits[limit], limit), default=UNLIMITED)
        current = None if commonest == UNLIMITED else int(commonest)
        if not tops and (self._unmeasured or not any(topless)):
            advice = _NONE_FINISHED if self._stopped == len(self._runs) else _NONE_MEASURED
            return MemorySizing(current_limit_bytes=current, advice=advice)
        runs, need = len(tops) + len(topless), need_percentiles(tops, topless)
        choice, median = self._choose(kill_share), need.get("p50")
        request = None
        if median and runs >= FEWEST_RUNS and 2 * len(self._unbounded_bottoms) < runs:
            request = min(round_up(median.value), choice.limit or round_up(median.value))

        top = max(tops[-1:] + topless[-1:])
        doublings = (1 << power for power in range(24, 64))
        steps = [step for step in doublings if (median.value if median else top) / 2 < step < 2 * max(top, 16 * MIB)]
        listed = sorted({*steps[-7:], *filter(None, (current, choice.limit, choice.trial_limit))})
        low, high = (
            max(min(percentile(tops or topless, 5), listed[0] / (1 if tops else 2)), MIB),
            max(listed[-1], top) * 1.1,
        )
        fine = {round(low * (high / low) ** (point / _CURVE_POINTS)) for point in range(_CURVE_POINTS + 1)}
        survived = in_order(self._bottoms, self._unbounded_bottoms)

        def candidate(limit: int) -> Candidate:
            surely = runs - bisect_right(survived, limit) - bisect_left(self._oom_bottoms, limit)
            return Candidate(
                limit, round(100 * surely / runs, 4), round(100 - 100 * bisect_right(tops, limit) / runs, 4)
            )

        return MemorySizing(
            runs=runs,
            need_bytes=need,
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
        killed = self._oom_bottoms
        trial = round_up(2 * max(percentile(killed, 50), percentile(self._sorted_tops or killed, 99)))
        reasons = [
            f"{100 * ooms / runs:.3g}% of these runs had an OOM, which hides what they needed, {unproven}",
            f"Mend the tasks if the OOMs are clustered. Otherwise measure again under {format_limit(trial)}.",
        ]
        return _Choice(reasons, trial_limit=trial)

    def _fit(self, kill_share: float, *, above: float) -> _Choice | None:
        """The lowest limit whose share of kills is bounded by `kill_share`; failing that, the best bound on offer.

        Only the runs whose own limit was `above` that many bytes take part.
        """
        measured = sum(limit > above for limit in self._limits) if above else len(self._limits)
        topless = sum(limit > above for limit in self._fatal_limits) + len(self._unbounded_bottoms)
        runs = measured + topless
        if runs < FEWEST_RUNS or topless > kill_share * runs:
            return None
        hits = range(math.ceil(kill_share * runs))
        spare = bisect_right(hits, kill_share, key=lambda each: share_at_most(each, runs)) - 1 - topless
        stated = kill_share if spare >= 0 else math.ceil(share_at_most(topless, runs) * 1000) / 1000
        limit = self._lowest_limit(max(spare, 0), above)

        reasons = [
            f"A limit of {format_limit(limit)} should kill at most {100 * stated:g}% of runs like these "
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

    def _lowest_limit(self, spare: int, above: float) -> int:
        """The lowest that is enough for all but `spare` of the runs."""
        lowest = 0 if above else self._sorted_tops[-1 - spare] / HEADROOM  # a smaller run cannot decide it
        ranges = zip(self._bottoms, self._tops, self._limits, strict=True)
        enough = [_enough(bottom, top, limit) for bottom, top, limit in ranges if top >= lowest and limit > above]
        # A run that was not seen to finish cannot show that a limit is enough, but it can show that one is too low.
        enough += [HEADROOM * need for need in self._runs.needs(END_MISSED)]
        limits = list(map(round_up, sorted(enough)[-1 - spare :]))
        # One that something else stopped asks for no more than it had. With no limit, it may have filled the host.
        for kind in (KILLED_ELSEWHERE, DISRUPTED):
            for need, own in zip(self._runs.needs(kind), self._runs.column("limit", kind), strict=True):
                if kind == DISRUPTED or own < UNLIMITED:
                    limits.append(int(min(round_up(HEADROOM * need), own)))
        return sorted(limits)[-1 - spare]

    def _caveats(self) -> list[str]:
        caveats = []
        ranges = zip(self._bottoms, self._tops, strict=True)
        if wide := sum(1 for bottom, top in ranges if top > _WIDE_RANGE * bottom + _WIDE_RANGE_BYTES):
            caveats.append(
                f"The readings of {wide:,} runs cannot tell their need from page cache, so these are sized by "
                f"the most that they can have needed, which may be far too much. {_HOW_TO_MEASURE}"
            )
        if self._unmeasured:
            caveats.append(
                f"{self._unmeasured:,} runs with no OOM were not measured to their end. They cannot vouch for a "
                "limit, so OOMs weigh more here."
            )
        if self._stopped:
            caveats.append(
                f"{self._stopped:,} runs were cut short by something other than their own limit, such as the host or "
                "an eviction. They neither vouch for a limit nor raise the one that they had."
            )
        if unlimited := self._runs.column("limit", KILLED_ELSEWHERE).count(UNLIMITED):
            caveats.append(
                f"{unlimited:,} of them had no limit, and may themselves have used up the memory. "
                "The suggestion leaves those out, so it may kill runs like them."
            )
        return caveats


def _enough(bottom: float, top: float, own_limit: float) -> float:
    """A run that lived within its limit shows that limit to be enough, however much of it was page cache."""
    return max(HEADROOM * bottom, min(HEADROOM * top, max(top, own_limit)))
