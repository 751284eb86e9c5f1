"""One run of one sandbox, as the fleet holds it."""

import math
from collections.abc import Callable
from itertools import pairwise

from msgspec.structs import replace

from sandbox_exporter.analysis import autoscale
from sandbox_exporter.analysis.findings import Evidence, findings
from sandbox_exporter.analysis.life import Life, new_uid
from sandbox_exporter.analysis.snapshot import IncompleteReading, percent, snapshot
from sandbox_exporter.analysis.span import between, growth
from sandbox_exporter.clock import Clock
from sandbox_exporter.config import Config
from sandbox_exporter.fleet.history import History
from sandbox_exporter.model import Ending, Finding, Identity, Record, Sample, Signal, Snapshot
from sandbox_exporter.watch.layouts import Candidate

_SIGNAL_VALUES = {"up": 1, "hold": 0, "down": -1, None: None}
_ABOUT_A_SECOND = 0.9
ATTENTION_SECONDS = 10.0
_LONGEST_HISTORY = 3600

Tally = tuple[float, float, int, int]  # CPU time, throttled time, kills, and the kills that it outlived


class Sandbox:
    def __init__(self, first: Sample, life: Life, *, adopted: bool, config: Config, clock: Clock) -> None:
        """An `adopted` sandbox is older than the exporter, so what it has done so far is no news."""
        self.uid = new_uid()
        self.life = life
        self.latest = first
        self.first_seen = self.measured_since = first.at
        self.started_at = round(clock.wall_at(life.started), 3)
        self.adopted = adopted
        self.watchers = 0
        self.attended_until = 0 if adopted else first.at + ATTENTION_SECONDS  # sampled on every tick until then
        self.turn = int(self.uid[-2:], 16)  # spreads a large fleet over the ticks
        if adopted:
            life.outlive_kills()
        self.own_part: Callable[[Tally], Tally] | None = None  # takes off what the runs inside it have used
        self.old_news = self.counts() if adopted else (0.0, 0.0, 0, 0)

        # Set by whoever follows its cgroup.
        self.refresh: Callable[[float], None] = lambda now: None  # takes a reading
        self.cpu_changed: Callable[[], bool] = lambda: False
        self.candidate: Candidate | None = None
        self.created_at = self.started_at  # its cgroup's, in Unix time
        self.cgroup_key: str | None = None  # None where a supervisor writes the record
        self.emptied_at: float | None = None  # on the samples' clock
        self.verdict: Ending | None = None  # the cgroup's
        self.exact = True

        # Set by the fleet.
        self.given_identity: Identity | None = None  # as its namer last said
        self.identity: Identity | None = None  # that, with a unique id; None while it is not known to be a sandbox
        self.series: Identity | None = None  # its first identity: a later one would split its series
        self.labels: bytes | None = None  # those of its series, as the renderer prepared them
        self.info_labels = b""
        self.final: Record | None = None

        self.signal: Signal | None = None
        self._config = config
        self._clock = clock
        self._history: History | None = self._new_history(first)
        self._ticked = first
        self._idle_ticks = 0
        self._cpu_window: list[float] = []
        self._memory_window: list[float] = []

    def observe(self, sample: Sample) -> None:
        self.latest = sample
        self.life.observe(sample)
        if self._ticked.cpu_usage is None and sample.cpu_usage is not None and self._history:
            # No rate can be taken from the readings before this one.
            self._history = self._new_history(sample)
            self._ticked, self.measured_since = sample, sample.at

    def counts(self) -> Tally:
        """What it adds to its workload's totals."""
        return self.own_part(self.life_counts()) if self.own_part else self.life_counts()

    def life_counts(self) -> Tally:
        life = self.life
        return life.cpu_seconds or 0, life.throttled_seconds or 0, life.oom_kills or 0, life.outlived_kills

    def tick(self, now: float) -> None:
        """Closes one second. The last reading is from now, or nothing has run since it was taken."""
        sample, history = self.life.known, self._history
        if history is None:
            return
        cores: float | None = 0.0
        if sample is self._ticked or replace(sample, at=self._ticked.at) == self._ticked:
            self._ticked = sample
            history.idle_until = now
            self._idle_ticks += 1
            if self._idle_ticks > self._config.thresholds.autoscale_samples:
                return
        else:
            self._ticked, self._idle_ticks = sample, 0
            previous = history.add(sample if sample.at == now else replace(sample, at=now))
            used, seconds = growth(previous.cpu_usage, sample.cpu_usage), now - previous.at
            if seconds < _ABOUT_A_SECOND / 2:
                return
            cores = None if used is None else used / seconds
        cpu, memory = percent(cores, sample.cpu_capacity), percent(sample.memory_unreclaimable, sample.memory_capacity)
        if cores is not None and sample.cpu_usage is not None:
            self.life.observe_cores(cores)
        if cpu is None or memory is None or sample.cpu_usage is None:
            self._cpu_window.clear()
            self._memory_window.clear()
        else:
            for window, value in ((self._cpu_window, cpu), (self._memory_window, memory)):
                window.append(value)
                del window[: -self._config.thresholds.autoscale_samples]
        self.signal = autoscale.signal(self._cpu_window, self._memory_window, self._config.thresholds)

    def snapshot(self) -> Snapshot:
        """As of the last reading or tick. Raises IncompleteReading."""
        if self._history is None:
            raise IncompleteReading("the sandbox has ended")
        later = self._now(self._history)
        return self._snapshot(self._history.at(later.at - _ABOUT_A_SECOND), later, self.signal, self.life.most_needed)

    def history(self) -> list[Snapshot]:
        snapshots = []
        for earlier, later in pairwise(self._history.every_second() if self._history else ()):
            try:
                snapshots.append(self._snapshot(earlier, later))
            except IncompleteReading:
                continue
        return snapshots

    def forget_history(self) -> None:
        self._history = None

    def findings(self) -> tuple[Finding, ...]:
        """From its recent past while it lives, and from its whole life once it has ended."""
        if self.final or self._history is None:
            return self.final.findings if self.final else ()
        thresholds, life, sample = self._config.thresholds, self.life, self._now(self._history)
        since = sample.at - thresholds.findings_window
        young = since < self.first_seen and not self.adopted
        span = life.span() if young else between(self._history.at(since), sample)
        # A kill is a child's only once the sandbox has outlived it.
        span = replace(span, oom_kills=max((span.oom_kills or 0) - life.undecided_kills, 0))
        evidence = Evidence(sample, span, life.memory_peak, sample.memory_unreclaimable, life.group_killed)
        return findings(evidence, thresholds)

    def record(self, ending: Ending | None = None) -> Record:
        if self.final:
            return self.final
        thresholds = self._config.thresholds
        return self.life.record(
            self.identity or Identity(id=""),
            uid=self.uid,
            started_at=self.started_at,
            now=self.emptied_at or self._clock.monotonic(),
            found=self.life.findings(thresholds, oom_killed=ending.reason == "OOMKilled")
            if ending
            else self.findings(),
            ending=ending,
            exact=self.exact,
        )

    # The next four are rows of the table of metrics.

    @property
    def memory_peak(self) -> int | None:
        return self.life.memory_peak

    @property
    def memory_peak_sampled(self) -> int | None:
        return 1 if self.life.peak_is_sampled and self.life.sampled_peak is not None else None

    @property
    def autoscale_signal(self) -> int | None:
        return _SIGNAL_VALUES[self.signal]

    @property
    def ended_at(self) -> float | None:
        return None if self.emptied_at is None else round(self.started_at + self.emptied_at - self.life.started, 3)

    def _new_history(self, first: Sample) -> History:
        window = math.ceil(self._config.thresholds.findings_window)
        return History(first, max(self._config.caps.history_samples, min(window, _LONGEST_HISTORY)))

    def _now(self, history: History) -> Sample:
        sample = self.life.known
        return sample if sample.at >= history.idle_until else replace(sample, at=history.idle_until)

    def _snapshot(
        self, earlier: Sample, later: Sample, signal: Signal | None = None, need: int | None = None
    ) -> Snapshot:
        unix_time = self._clock.wall_at(later.at)
        return snapshot(earlier, later, unix_time, sampled_peak=self.life.sampled_peak, most_needed=need, signal=signal)
