"""A sandbox's last seconds: its history, and the autoscale signal that comes from them."""

import math
from array import array

from msgspec.structs import replace

from sandbox_exporter.analysis import autoscale
from sandbox_exporter.analysis.findings import is_strained
from sandbox_exporter.analysis.snapshot import percent
from sandbox_exporter.analysis.span import between
from sandbox_exporter.config import Config
from sandbox_exporter.fleet.growth import Growth
from sandbox_exporter.fleet.history import History
from sandbox_exporter.model import UNLIMITED, Sample, Signal
from sandbox_exporter.model.sample import is_near_limit

ABOUT_A_SECOND = 0.9
_LONGEST_HISTORY = 3600


class Recent:
    __slots__ = (
        "_cpu_pct", "_held_back_ticks", "_idle_ticks", "_memory_pct", "_thresholds", "_ticked", "growth", "history",
        "is_strained", "signal", "since",
    )  # fmt: skip

    def __init__(self, first: Sample, config: Config) -> None:
        window = min(math.ceil(config.thresholds.findings_window), _LONGEST_HISTORY)
        self.history = History(first, max(config.caps.history_samples, window))
        self.since = first.at
        self.signal: Signal | None = None
        self._thresholds = config.thresholds
        self.growth: Growth | None = None  # only near its limit
        self.is_strained = is_near_limit(first)  # in its last second, in some way that may make a finding
        self._ticked = first
        self._idle_ticks = self._held_back_ticks = 0
        self._cpu_pct, self._memory_pct = array("d"), array("d")

    @property
    def has_rates(self) -> bool:
        return self._ticked.cpu_usage is not None

    def is_new(self, sample: Sample) -> bool:
        return sample is not self._ticked

    def as_of_now(self, sample: Sample) -> Sample:
        """The newest reading, which still held at the last tick."""
        return sample if sample.at >= self.history.idle_until else replace(sample, at=self.history.idle_until)

    def on_tick(self, sample: Sample, now: float) -> float | None:
        """Closes one second, and gives its CPU use. The reading is from now, or nothing has run since it was taken."""
        window = self._thresholds.autoscale_samples
        cores: float | None = 0.0
        self._held_back_ticks -= self._held_back_ticks > 0
        if sample is self._ticked or replace(sample, at=self._ticked.at) == self._ticked:
            self._ticked, self.history.idle_until = sample, now
            self._idle_ticks += 1
            if self._idle_ticks > window + 1:
                self.growth, self.is_strained = None, False
                return None
        else:
            self._ticked, self._idle_ticks = sample, 0
            sample = sample if sample.at == now else replace(sample, at=now)
            span = between(self.history.add(sample), sample)
            if span.seconds < ABOUT_A_SECOND / 2:
                return None
            cores = span.cores
            if autoscale.is_held_back(span, self._thresholds):
                self._held_back_ticks = window
            self.is_strained = is_strained(sample, span, self._thresholds)
        if self._idle_ticks == 0 or self.growth:
            self.growth = (self.growth or Growth()) if is_near_limit(sample) else None
        if self.growth:
            self.growth.add(now, sample.memory_unreclaimable or 0)
        room = sample.memory_capacity and min(sample.memory_capacity, sample.memory_high or UNLIMITED)
        cpu, memory = percent(cores, sample.cpu_capacity), percent(sample.memory_unreclaimable, room)
        if cpu is None or memory is None or sample.cpu_usage is None:
            del self._cpu_pct[:], self._memory_pct[:]
        else:
            for values, value in ((self._cpu_pct, cpu), (self._memory_pct, memory)):
                values.append(value)
                del values[:-window]
        self.signal = autoscale.signal(
            self._cpu_pct, self._memory_pct, self._thresholds, held_back=self._held_back_ticks > 0
        )
        return None if sample.cpu_usage is None else cores
