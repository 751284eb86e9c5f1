"""The CPU request and limit for one workload, from its past runs."""

import math
from array import array
from collections import Counter

from msgspec import Struct

from sandbox_exporter.analysis.runs import Run
from sandbox_exporter.analysis.sizing import FEWEST_RUNS, Percentile, percentiles
from sandbox_exporter.analysis.statistics import percentile
from sandbox_exporter.analysis.threads import cores_wanted, fans_out
from sandbox_exporter.units import format_cores

_SERVED_PCT = 95  # of runs, whose busiest second fits under the limit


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


class _Bounded:
    """Values of which some were held down by a quota."""

    def __init__(self) -> None:
        self.all, self._free = array("d"), array("d")

    def add(self, value: float | None, throttled: bool) -> None:
        if value is not None:
            self.all.append(value)
            if not throttled:
                self._free.append(value)

    def percentiles(self) -> dict[str, Percentile]:
        held = [math.inf] * (len(self.all) - len(self._free))
        return percentiles(sorted(self.all), sorted(self._free) + held) if self.all else {}


class CpuUse:
    def __init__(self, binding_share: float) -> None:
        """A run is throttled where it lost more than `binding_share` of its time."""
        self._binding_share = binding_share
        self._means, self._peaks = _Bounded(), _Bounded()
        self._wanted = array("d")
        self._limits: Counter[float | None] = Counter()
        self._throttled = self._fanout = 0

    def add(self, run: Run) -> None:
        usage, limit, visible = run.usage, run.size.cpu, run.size.visible_cpus
        mean, peak = run.mean_cores, usage.cpu_peak_cores
        if not run.is_measured or (mean is None and peak is None and usage.cpu_seconds is None):
            return
        used, lost = usage.cpu_seconds or 0, usage.cpu_throttled_seconds or 0
        throttled = used >= 1e-6 and lost > self._binding_share * (used + lost)
        self._limits[limit] += 1
        self._throttled += throttled
        self._means.add(mean, throttled)
        self._peaks.add(peak, throttled)
        if not throttled:
            wanted = limit if peak is None else peak  # a limit that did not bind was enough
        elif limit and fans_out(limit, visible, cores_wanted(limit, used, lost)):
            self._fanout += 1
            wanted = max(limit, 1)  # threads are capped at one or more
        else:
            wanted = limit and min(cores_wanted(limit, used, lost), visible or math.inf)
        if wanted is not None:
            self._wanted.append(wanted)

    def sizing(self) -> CpuSizing:
        runs, means = self._limits.total(), self._means.percentiles()
        current = min(self._limits, key=lambda limit: (-self._limits[limit], limit or math.inf), default=None)
        request = _round_up(means["p50"].value) if len(self._means.all) >= FEWEST_RUNS and "p50" in means else None
        limit = None
        if len(self._wanted) >= FEWEST_RUNS:
            wanted = percentile(sorted(self._wanted), _SERVED_PCT)
            limit = wanted if wanted == current else _round_up(wanted)
        return CpuSizing(
            runs=runs,
            mean_cores=means,
            peak_cores=self._peaks.percentiles(),
            throttled_runs=self._throttled,
            fanout_runs=self._fanout,
            current_limit_cores=current,
            request_cores=min(request, limit) if request and limit else request,
            limit_cores=limit,
            advice=tuple(self._advice(runs, limit)),
        )

    def _advice(self, runs: int, limit: float | None) -> list[str]:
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
            advice.append(f"A CPU limit needs the busiest second of {FEWEST_RUNS} runs, and has {len(self._wanted)}.")
        return advice or ["No CPU use was measured, so there is no CPU limit to suggest."]
