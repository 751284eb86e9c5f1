"""The CPU request and limit for one workload, from its past runs."""

import math
from array import array
from collections import defaultdict

from msgspec import Struct

from sandbox_exporter.analysis.excerpt import LARGEST, Excerpt
from sandbox_exporter.analysis.sizing import FEWEST_RUNS
from sandbox_exporter.analysis.statistics import Percentile, in_order, percentile, percentiles
from sandbox_exporter.analysis.threads import cores_wanted, fans_out
from sandbox_exporter.units import format_cores

_SERVED_PCT = 95  # of runs, whose busiest second fits under the limit
# Readings are about a second apart, so they say little about a life shorter than this.
_WELL_SAMPLED_SECONDS = 10


class CpuSizing(Struct, frozen=True, kw_only=True):
    runs: int
    mean_cores: dict[str, Percentile]
    peak_cores: dict[str, Percentile]  # the busiest second
    throttled_runs: int
    fanout_runs: int  # the throttled runs that ran more tasks than their quota explains
    current_limit_cores: float | None  # the commonest
    request_cores: float | None
    limit_cores: float | None
    advice: tuple[str, ...]


def _round_up(cores: float) -> float:
    step = 0.05 if cores <= 0.5 else 0.25 if cores <= 2 else 1
    return round(max(math.ceil(cores / step - 0.02), 1) * step, 2)  # a reading can pass its quota by a hair


def _short(cores: float) -> float:
    """Without the digits that a float of 4 bytes makes up."""
    return float(f"{cores:.7g}")


class _Bounded:
    """Values of which some were held down by a quota."""

    def __init__(self) -> None:
        self.free, self.held = array("f"), array("f")

    def __len__(self) -> int:
        return len(self.free) + len(self.held)

    def percentiles(self) -> dict[str, Percentile]:
        self.free = in_order(self.free)
        found = percentiles(in_order(self.free, self.held) if self.held else self.free, self.free) if self else {}
        return {name: Percentile(_short(each.value), each.lower_bound) for name, each in found.items()}


class CpuUse:
    def __init__(self, binding_share: float) -> None:
        """A run is throttled where it lost more than `binding_share` of its time."""
        self._binding_share = binding_share
        self._means, self._peaks = _Bounded(), _Bounded()
        self._wanted = array("f")  # by the runs whose busiest second does not tell
        self._limits: defaultdict[float | None, int] = defaultdict(int)
        self._throttled = self._fanout = 0

    def add(self, record: Excerpt) -> None:
        usage, limit, seconds = record.usage, record.size.cpu, record.seconds
        mean, peak, used = usage.cpu_mean_cores, usage.cpu_peak_cores, usage.cpu_seconds
        if not usage.exact and seconds is not None and seconds < _WELL_SAMPLED_SECONDS:
            return  # it may have done all its work unseen
        if mean is None:
            if used is None and peak is None:
                return
            if used is not None and seconds and seconds >= 0.001:
                mean = used / seconds
        self._limits[limit] += 1
        lost = usage.cpu_throttled_seconds
        if lost and used and used >= 1e-6 and lost > self._binding_share * (used + lost):
            self._add_throttled(limit, record.size.visible_cpus, used, lost)
            means, peaks = self._means.held, self._peaks.held
        else:
            if peak is None and limit is not None:
                self._wanted.append(limit)  # a limit that did not bind was enough
            means, peaks = self._means.free, self._peaks.free
        if mean is not None:
            means.append(mean)
        if peak is not None:
            peaks.append(peak)

    def _add_throttled(self, limit: float | None, visible: float | None, used: float, lost: float) -> None:
        self._throttled += 1
        if limit and fans_out(limit, visible, cores_wanted(limit, used, lost)):
            self._fanout += 1
            self._wanted.append(max(limit, 1))  # threads are capped at one or more
        elif limit:
            self._wanted.append(min(cores_wanted(limit, used, lost), visible or LARGEST))

    def sizing(self) -> CpuSizing:
        runs, means, peaks = sum(self._limits.values()), self._means.percentiles(), self._peaks.percentiles()
        current = min(self._limits, key=lambda limit: (-self._limits[limit], limit or math.inf), default=None)
        request = _round_up(means["p50"].value) if len(self._means) >= FEWEST_RUNS and "p50" in means else None
        limit, wanted = None, in_order(self._peaks.free, self._wanted) if self._wanted else self._peaks.free
        if len(wanted) >= FEWEST_RUNS:
            enough = _short(percentile(wanted, _SERVED_PCT))
            limit = current if current and enough == _short(current) else _round_up(enough)
        return CpuSizing(
            runs=runs,
            mean_cores=means,
            peak_cores=peaks,
            throttled_runs=self._throttled,
            fanout_runs=self._fanout,
            current_limit_cores=current,
            request_cores=min(request, limit) if request and limit else request,
            limit_cores=limit,
            advice=tuple(self._advice(runs, len(wanted), limit)),
        )

    def _advice(self, runs: int, known: int, limit: float | None) -> list[str]:
        advice = []
        if self._fanout:
            advice.append(
                f"{self._fanout:,} of {runs:,} runs were throttled by running more tasks than their quota suits. "
                "Cap their threads before you raise the CPU limit: use `sandbox-exporter env`, and give a worker count "
                "to tools that ignore it."
            )
        if others := self._throttled - self._fanout:
            advice.append(
                f"{others:,} of {runs:,} runs were throttled with no sign of fan-out, and could use more CPU."
            )
        if limit:
            capped = ", once threads are capped" if self._fanout else ""
            advice.append(f"A limit of {format_cores(limit)} should be enough for {_SERVED_PCT}% of runs{capped}.")
        elif runs:
            advice.append(f"A CPU limit needs the busiest second of {FEWEST_RUNS} runs, and has {known}.")
        return advice or ["No CPU use was measured, so there is no CPU limit to suggest."]
