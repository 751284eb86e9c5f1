"""Follows one run through its readings. `serve`, `run`, `top`, `check`, `record` and `measure` all use this."""

import time

from msgspec.structs import replace

from sandbox_exporter.analysis import kills
from sandbox_exporter.analysis.findings.cpu import with_note_on_visible_cpus
from sandbox_exporter.clock import Clock
from sandbox_exporter.config import Config
from sandbox_exporter.fleet.fleet import Fleet
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.hosts import node_name
from sandbox_exporter.inspector import Inspection, Inspector
from sandbox_exporter.model import Identity, Neighbour, Record, Sample, Step
from sandbox_exporter.model.events import (
    Appeared,
    Ended,
    KillsSeen,
    Named,
    ProcessesSeen,
    RuntimeSaid,
    StepBegan,
    StepEnded,
)
from sandbox_exporter.model.evidence import Statement
from sandbox_exporter.model.identity import new_uid
from sandbox_exporter.model.processes import ProcessList
from sandbox_exporter.sources.locate import Target


class Follower:
    """Passes readings on to the fleet, with the kills that they show."""

    __slots__ = ("_before", "_checked", "_kernel_kills", "fleet", "inspector", "kills", "latest", "uid")

    def __init__(self, fleet: Fleet, event: Appeared, inspector: Inspector | None = None) -> None:
        self.inspector = inspector
        self.fleet = fleet
        self.uid = event.uid
        self.latest = event.first
        self.kills = event.kills
        self._before = event.before
        self._kernel_kills: int | None = 0
        self._checked: Sample | None = event.first if kills.is_undecided(event.kills) else None
        if event.is_baseline:  # nobody saw what followed those kills, but a process is there now
            self.kills = kills.with_new_kills(self.kills, event.first, event.before)
            self.kills = self.kills if event.first.populated == 0 else kills.as_outlived(self.kills)
        fleet.apply(replace(event, kills=self.kills))
        is_watched_from_birth = not (event.is_baseline or event.resumed)
        if inspector and not is_watched_from_birth:
            inspector.rest_until_moved(event.first)
        self._look_at_kills(Sample(event.started, event.first.source) if is_watched_from_birth else None, event.first)

    @property
    def awaits_survival(self) -> bool:
        """While this is true, a reading every `kills.CHECK_SECONDS` decides soonest whether it outlived a kill."""
        return self._checked is not None

    def observe(self, sample: Sample) -> None:
        previous, self.latest = self.latest, sample
        self.fleet.sample(self.uid, sample)
        if sample.oom_kills != self._kernel_kills or self._checked:
            self._look_at_kills(previous, sample)

    def review_processes(self) -> None:
        """Reads them if its memory, CPU time or number of tasks has moved since they were last read."""
        if self.inspector and not self._checked and self.inspector.is_due(self.latest):
            self.look_at_processes(is_asked=False)

    def look_at_processes(self, *, is_asked: bool = True) -> None:
        if (
            self.inspector
            and self.latest.populated != 0
            and (found := self.inspector.look(self.latest, is_asked=is_asked))
        ):
            self.observe_processes(found)

    def observe_processes(self, processes: ProcessList) -> None:
        """`analysis.programs.process_list` makes one from readings."""
        self.fleet.apply(ProcessesSeen(self.uid, processes))

    def neighbours(self) -> tuple[Neighbour, ...]:
        """The largest other sandboxes on the host, where they are known."""
        return ()

    def _look_at_kills(self, previous: Sample | None, sample: Sample) -> None:
        """With no `previous` reading, nobody knows when the kills were."""
        self._kernel_kills = sample.oom_kills
        seen = kills.with_new_kills(self.kills, sample, self._before)
        is_new = seen is not self.kills and seen[-1].at == sample.at
        if seen is not self.kills:
            self._checked = sample
        if self._checked and self.inspector and previous:
            last = (
                self.inspector.with_victim(seen[-1], previous, sample)
                if is_new
                else self.inspector.with_logged_victim(seen[-1], sample)
            )
            seen = seen if last is seen[-1] else (*seen[:-1], last)
        if is_new and seen[-1].cause == "host_memory":
            seen = (*seen[:-1], replace(seen[-1], neighbours=self.neighbours()))
        if self._checked and sample.at - self._checked.at >= 0.9 * kills.CHECK_SECONDS:
            seen = kills.with_survival(seen, self._checked, sample)
            self._checked = sample if kills.is_undecided(seen) else None
        if seen is not self.kills:
            self.kills = seen
            self.fleet.apply(KillsSeen(self.uid, seen))


class SoleFollower(Follower):
    """For a command that follows one sandbox itself, with no server."""

    def __init__(
        self,
        identity: Identity,
        first: Sample,
        config: Config,
        *,
        started: float | None = None,
        from_now: bool = False,
        node: str | None = None,
        uid: str | None = None,
        inspector: Inspector | None = None,
    ) -> None:
        """It `started` then, or else with this reading. `from_now` leaves out earlier use."""
        self.wall_offset = time.time() - time.monotonic()
        started = first.at if started is None else min(started, first.at)
        event = Appeared(
            uid=uid or new_uid(),
            first=first,
            started=started,
            started_at=started + self.wall_offset,
            before=first if from_now else None,
            is_baseline=True,
        )
        super().__init__(Fleet(config, node_name(node)), event, inspector)
        self.fleet.apply(Named(self.uid, first.at, identity))
        self.sandbox: Sandbox = self.fleet.live[self.uid]
        self._second_began = first.at

    @classmethod
    def of(cls, target: Target, config: Config, *, from_now: bool = False) -> "SoleFollower":
        inspector = (
            Inspector(Inspection(config, target.tree.proc), target.path, root=target.tree.root) if target.tree else None
        )
        started = None if from_now or target.started_at is None else Clock().monotonic_at(target.started_at)
        return cls(
            target.identity,
            target.first_reading(time.monotonic()),
            config,
            started=started,
            from_now=from_now,
            inspector=inspector,
        )

    def observe(self, sample: Sample) -> None:
        super().observe(sample)
        self.review_processes()
        if sample.at - self._second_began >= 1:
            self._second_began = sample.at
            self.fleet.close_second(self.uid, sample.at)

    @property
    def has_emptied(self) -> bool:
        """A cgroup in which nothing has run has not ended."""
        return self.latest.populated == 0 and bool(self.sandbox.life.cpu_seconds or self.kills)

    def end(self, statement: Statement | None = None, *, at: float | None = None, exact: bool = True) -> None:
        at = self.latest.at if at is None else at
        self.fleet.apply(Ended(uid=self.uid, time=at, ended_at=at + self.wall_offset, kills=self.kills, exact=exact))
        self.fleet.apply(RuntimeSaid(self.uid, at, statement, is_last=True))

    def begin_step(self, name: str) -> int:
        """At the latest reading. Gives the step's index."""
        index = self.sandbox.steps.next_index
        self.look_at_processes()
        self.fleet.apply(StepBegan(self.uid, index, name))
        return index

    def end_step(self, index: int) -> Step:
        """At the latest reading, unless it has already ended with the sandbox."""
        self.look_at_processes()
        self.fleet.apply(StepEnded(self.uid, index))
        return next(step for step in self.record().steps if step.index == index)

    def record(self) -> Record:
        return self.sandbox.record(whole_life=True)


def check(target: Target, config: Config) -> tuple[Record, Sample]:
    """One reading of one sandbox, judged on its whole life."""
    follower = SoleFollower.of(target, config)
    follower.look_at_processes()
    if follower.has_emptied:
        follower.end()
    record = follower.record()
    found = with_note_on_visible_cpus(record.findings, follower.latest)
    return replace(record, findings=found, ended_at=None), follower.latest  # one reading cannot tell when it ended
