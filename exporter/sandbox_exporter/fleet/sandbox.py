"""One run of one sandbox. Anyone may read it; only the fleet calls the methods whose names begin with `on_`."""

import enum
from itertools import pairwise

from msgspec.structs import replace

from sandbox_exporter.analysis import kills
from sandbox_exporter.analysis.snapshot import IncompleteReading, snapshot
from sandbox_exporter.analysis.verdict import judge, with_verdict
from sandbox_exporter.config import Config
from sandbox_exporter.fleet import records
from sandbox_exporter.fleet.life import Life
from sandbox_exporter.fleet.programs import Programs
from sandbox_exporter.fleet.recent import ABOUT_A_SECOND, Recent
from sandbox_exporter.fleet.steps import NO_STEPS, Steps
from sandbox_exporter.model import Finding, Identity, Record, Sample, Signal, Snapshot, Step
from sandbox_exporter.model.events import Appeared, Ended, Named, Reported, Resumed, RuntimeSaid, StepStart, Tally
from sandbox_exporter.model.evidence import Evidence, Verdict
from sandbox_exporter.model.processes import ProcessList

_SIGNAL_VALUES = {"up": 1, "hold": 0, "down": -1, None: None}
_REVIEW_SECONDS = 10
_NONE: frozenset[str] = frozenset()
_LATER = " The runtime said later: "


class Phase(enum.Enum):
    UNNAMED = "it is measured, but not yet known to be a sandbox"
    RUNNING = "it has a name, a record and a place in the totals"
    ENDING = "its last process has gone, and the verdict waits for its last reading or for the runtime"
    ENDED = "its verdict is final, and has been counted"


class Sandbox:
    __slots__ = (
        "_end", "_named", "_reported", "_review_due", "_said", "cgroup_key", "config", "emptied", "final", "identity",
        "is_baseline", "is_resumed", "kill_steps", "kills", "latest", "life", "node", "phase", "programs", "recent",
        "revision", "series", "started_at", "steps", "uid", "warnings",
    )  # fmt: skip

    def __init__(self, event: Appeared, config: Config, node: str) -> None:
        first, started = event.first, event.started
        if first.cpu_visible and not (event.before or event.resumed):
            # A cgroup's age is a guess, but it is at least old enough to have run and waited this long.
            started = min(started, first.at - max((first.cpu_usage or 0) / first.cpu_visible, first.cpu_waiting or 0))
        self.uid = event.uid
        self.node = node
        self.cgroup_key = event.cgroup_key
        self.phase = Phase.UNNAMED
        self.started_at = round(event.started_at - (event.started - started), 3)
        self.is_baseline = event.is_baseline
        self.is_resumed = event.resumed is not None
        self.life = Life(first, started, event.before)
        self.latest = first
        self.recent: Recent | None = Recent(first, config)
        self.kills = event.kills
        self.emptied: float | None = None
        self.identity: Identity | None = None  # with an id that no other live sandbox has
        self.series: Identity | None = None  # its first identity: a later one would split its series
        self.revision = event.resumed.record.revision if event.resumed else 0
        self.final: Record | None = None
        self.config = config
        self._named: Named | None = None
        self._end: Ended | None = None
        self._said: RuntimeSaid | None = None
        self._reported: Record | None = None
        self.programs: Programs | None = None
        self.steps = NO_STEPS
        self.warnings = _NONE  # the ids of its findings above `info`, as of their last review
        self._review_due = first.at + 1
        self.kill_steps: dict[int, int] | None = None  # each kill's step, by the number of kills before it
        if event.resumed:
            self._resume(event.resumed)

    def _resume(self, resumed: Resumed) -> None:
        record = resumed.record
        self.life.on_other_readings(record.usage)
        self.on_findings(record.findings)
        self.programs = Programs(record.processes) if record.processes else None
        self.steps = Steps(record.steps) if record.steps else NO_STEPS
        self.kill_steps = {
            seen.total - seen.count: kill.step
            for seen, kill in zip(self.kills, record.kills, strict=False)
            if kill.step
        }
        so_far = {step.index: step for step in record.steps}
        for start in resumed.open_steps:
            step = self.steps.on_began(start, None)
            step.life.on_sample(self.latest)
            step.life.on_other_readings(so_far[start.index].usage)
            step.programs = Programs(so_far[start.index].processes)

    def on_sample(self, sample: Sample) -> None:
        if sample.at >= self.latest.at and self._end is None:
            if (
                self.latest.cpu_usage is None
                and sample.cpu_usage is not None
                and self.recent
                and not self.recent.has_rates
            ):
                self.recent = Recent(sample, self.config)  # no rate can be taken from the readings before this one
            self.latest = sample
            self.life.on_sample(sample)
            if self.steps.open:
                self.steps.on_sample(sample)

    def on_tick(self, now: float) -> None:
        recent, sample = self.recent, self.life.known
        if recent is None or self.emptied is not None:
            return
        if not self._reported or recent.is_new(sample):
            # A supervisor's readings are not in step with our seconds.
            cores = recent.on_tick(sample, sample.at if self._reported else now)
            if cores is not None:
                self.life.on_second(cores, now)
                for step in self.steps.open.values():
                    step.life.on_second(cores, now)

    def on_named(self, event: Named) -> bool:
        """Whether the name is new."""
        earlier = self._named
        if earlier is None or event.time >= earlier.time:
            self._named = event
        return earlier is None or self.given_identity != earlier.identity

    def on_identity(self, identity: Identity) -> None:
        self.identity, self.series = identity, self.series or identity
        if self.phase is Phase.UNNAMED:
            self.phase = Phase.RUNNING if self.emptied is None else Phase.ENDING
        if self.final:
            self.final = _named(self.final, identity)

    def on_kills(self, seen: kills.Kills) -> bool:
        """Whether that is more than was known."""
        if self.final or kills.knowledge(seen) <= kills.knowledge(self.kills):
            return False
        for kill in seen if self.steps.open else ():
            if kill.total > kills.total(self.kills) and (index := self.steps.index_at(kill.total)):
                self.kill_steps = {kill.total - kill.count: index} | dict(
                    list((self.kill_steps or {}).items())[: kills.MOST_KEPT]
                )
        self.kills = seen
        return True

    def on_processes(self, found: ProcessList) -> None:
        if self._end is None:
            self.programs, self._review_due = (
                self.programs or Programs(),
                self._review_due * (not (found.zombies or found.mounts)),
            )
            for programs in (self.programs, *(step.programs for step in self.steps.open.values())):
                programs.on_list(found)

    def on_step_began(self, index: int, name: str) -> bool:
        if self.emptied is not None or index < self.steps.next_index:
            return False
        self.steps = Steps() if self.steps is NO_STEPS else self.steps
        self.steps.on_began(
            StepStart(index, name, self.life.known, kills.total(self.kills)),
            self.programs.latest if self.programs else None,
        )
        return True

    def on_step_ended(self, index: int, *, may_grow: bool) -> bool:
        """A step that is open when the sandbox empties ends with its verdict."""
        if self.emptied is None and (step := self.steps.open.get(index)):
            self.steps.on_ended(records.step_record(self, step, has_ended=True), may_grow=may_grow)
            return True
        return False

    def on_findings(self, found: tuple[Finding, ...]) -> bool:
        """Gives whether a warning or worse has begun."""
        earlier, self.warnings = self.warnings, frozenset(each.id for each in found if each.severity != "info") or _NONE
        return not self.warnings <= earlier

    def on_review(self, now: float) -> bool:
        """Whether its findings may have changed, and it is time to make them again. That is too dear for every tick."""
        recent, listed = self.recent, self.programs.latest if self.programs else None
        if recent is None or self.emptied is not None:
            return False
        if now < self._review_due and not (
            recent.growth and (recent.growth.bytes_per_second or "oom_imminent" in self.warnings)
        ):
            return False
        is_idle = now - self.life.active_at > self.config.thresholds.idle_after
        if self.warnings == {"idle"} and is_idle:
            return False
        if recent.is_strained or self.warnings or is_idle or (listed and (listed.zombies or listed.mounts)):
            self._review_due = now + _REVIEW_SECONDS
            return True
        return False

    def on_emptied(self, time: float | None) -> None:
        if self._end is None and not self.final:
            self.emptied = time
            if self.phase is not Phase.UNNAMED:
                self.phase = Phase.RUNNING if time is None else Phase.ENDING

    def on_ended(self, event: Ended) -> None:
        if self._end is None:
            if event.last:
                self.on_sample(event.last)
            for life in (self.life, *(step.life for step in self.steps.open.values())):
                life.on_recovered(event.recovered_cpu_seconds)
            self.on_emptied(max(event.time, self.life.started))
            self._end = event

    def on_said(self, event: RuntimeSaid) -> None:
        earlier = self._said or event
        newer = event if event.time >= earlier.time else earlier
        self._said = replace(newer, is_last=event.is_last or earlier.is_last)

    def on_reported(self, event: Reported) -> None:
        if (
            self._reported is None
            or (event.latest.at >= self.latest.at and not self._reported.reason)
            or event.record.reason
        ):
            self.on_sample(event.latest)
            self.life.on_reported(event.record.usage)
            self._reported = event.record
            self.programs = Programs(event.record.processes) if event.record.processes else None

    def on_changed(self) -> None:
        """Its record is about to be shown or stored in a new form."""
        self.revision += 1
        if self.final and not self._reported:
            self.final = replace(self.final, revision=self.revision)

    def on_history_dropped(self) -> None:
        self.recent = None

    def on_conclusion(self) -> bool:
        """Makes its record final if the evidence is all in, or amends it. Gives whether the record has changed."""
        if self._reported and self._reported.reason and not self.final:
            self.emptied = self.life.started + (self._reported.lifetime or 0)
            reported = self._reported
            self._end_steps(
                Verdict(
                    reason=self._reported.reason,
                    source="supervisor",
                    message=reported.message or "",
                    cause=reported.cause,
                )
            )
            self.final, self.phase = records.with_steps(self, reported), Phase.ENDED
            return True
        if self._end is None or self._said is None:
            return False
        evidence = self._evidence(self._end)
        verdict = judge(evidence)
        if self.final:
            return self._amend(self.final, verdict)
        if not (self._said.is_last or verdict.is_certain):
            return False
        self.emptied = evidence.ended
        self.kills = tuple(replace(kill, outlived=kill.total <= verdict.outlived_kills) for kill in self.kills)
        self._end_steps(verdict)
        record = records.running_record(self, self.life.span(), verdict=verdict)
        self.final, self.phase = with_verdict(record, verdict, self.ended_at or self.started_at), Phase.ENDED
        return True

    @property
    def given_identity(self) -> Identity | None:
        return self._named.identity if self._named else None

    @property
    def exact(self) -> bool:
        return self._end is None or self._end.exact

    @property
    def oom_kills(self) -> int | None:
        return kills.total(self.kills) or (None if self.life.known.oom_kills is None else 0)

    def tally(self, now: float) -> Tally:
        """A kill counts as outlived only once no late exit can claim it, because a total cannot be taken back."""
        life, seen = self.life, self.kills
        killed = outlived = 0
        if seen:
            killed = kills.total(seen)
            settled = now if self.emptied is None else min(now, self.emptied)
            outlived = kills.outlived_total(
                seen, before=float("inf") if self.final else settled - kills.LATE_EXIT_SECONDS
            )
        return Tally(life.cpu_seconds or 0, life.throttled_seconds or 0, life.stalled_seconds, killed, outlived)

    def record(self, *, whole_life: bool = False) -> Record:
        """While it runs, its findings are from its recent past, unless those of its `whole_life` are asked for."""
        if self.final:
            return self.final
        if self._reported:
            return replace(records.with_steps(self, self._reported), findings=self.findings())
        return records.running_record(self, self.life.span(), recent=not whole_life)

    def step(self, index: int) -> Step | None:
        return (
            records.step_record(self, self.steps.open[index])
            if index in self.steps.open
            else self.steps.ended.get(index)
        )

    def findings(self) -> tuple[Finding, ...]:
        return self.final.findings if self.final else records.recent_findings(self, records.kill_records(self))

    def snapshot(self, wall_offset: float, *, earlier: Sample | None = None) -> Snapshot:
        """As of the last reading or tick, with rates since `earlier` or over a second. Raises IncompleteReading."""
        if self.recent is None:
            raise IncompleteReading("the sandbox has ended")
        life, later = self.life, self.recent.as_of_now(self.life.known)
        earlier = earlier or self.recent.history.at(later.at - ABOUT_A_SECOND)
        peak = (life.memory_peak, life.peak_is_sampled)
        return snapshot(
            earlier, later, later.at + wall_offset, peak=peak, most_needed=life.need_at_most, signal=self.signal
        )

    def history(self, wall_offset: float) -> list[Snapshot]:
        snapshots, peak = [], (self.life.sampled_peak if self.life.peak_is_sampled else None, True)
        for earlier, later in pairwise(self.recent.history.every_second() if self.recent else ()):
            try:
                snapshots.append(snapshot(earlier, later, later.at + wall_offset, peak=peak))
            except IncompleteReading:
                continue
        return snapshots

    @property
    def is_calm(self) -> bool:
        """It has its autoscale signal, no open step, and no sign of trouble."""
        recent = self.recent
        return bool(recent and recent.signal and not (recent.is_strained or self.warnings or self.steps.open))

    @property
    def signal(self) -> Signal | None:
        return self.recent.signal if self.recent else None

    # The next three are rows of the table of metrics.

    @property
    def memory_peak_sampled(self) -> int | None:
        return 1 if self.life.peak_is_sampled and self.life.sampled_peak is not None else None

    @property
    def autoscale_signal(self) -> int | None:
        return _SIGNAL_VALUES[self.recent.signal] if self.recent else None

    @property
    def ended_at(self) -> float | None:
        return None if self.emptied is None else self.unix_time(self.emptied)

    def unix_time(self, time: float) -> float:
        """Counted from its start, so that a step of the wall clock changes no duration."""
        return round(self.started_at + time - self.life.started, 3)

    def _evidence(self, end: Ended) -> Evidence:
        statement, ended, ended_at = (
            self._said.statement if self._said else None,
            self.emptied or end.time,
            end.ended_at,
        )
        if not end.time_is_known and statement and statement.ended_at:
            ended_at = max(statement.ended_at, self.started_at)
            ended = self.life.started + ended_at - self.started_at
        return Evidence(
            ended=ended,
            ended_at=ended_at,
            kills=end.kills,
            daemon_kill=(self.life.known.daemon_kills or 0) > (self.life.before.daemon_kills or 0),
            exact=end.exact,
            suspected=end.suspected,
            unseen=end.unseen,
            statement=statement,
        )

    def _amend(self, final: Record, verdict: Verdict) -> bool:
        """Its reason has been counted and announced, so a later word that differs goes only into the message."""
        if (verdict.reason, verdict.cause) == (final.reason, final.cause):
            amended = replace(final, reason_source=verdict.source, exit_code=verdict.exit_code, message=verdict.message)
        else:
            counted = (final.message or "").partition(_LATER)[0]
            amended = replace(final, message=f"{counted}{_LATER}{verdict.message}")
        self.final = amended
        return amended != final

    def _end_steps(self, verdict: Verdict) -> None:
        for step in list(self.steps.open.values()):
            self.steps.on_ended(records.step_record(self, step, has_ended=True, verdict=verdict))


def _named(record: Record, identity: Identity) -> Record:
    names = {name: getattr(identity, name) for name in ("id", "owner", "workload", "task", "labels")}
    size = replace(record.size, cpu_request=identity.cpu_request, memory_request_bytes=identity.memory_request_bytes)
    return replace(record, source=identity.origin, size=size, **names)
