"""What Docker's or Podman's events say of each run of one container."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct, field
from msgspec.structs import replace

from sandbox_exporter.model import SIGKILL_EXIT_CODE
from sandbox_exporter.model.evidence import Statement, Stop
from sandbox_exporter.runtimes.naming import Answer, RunInterval

_TOLD_TO_STOP = "It was told to stop."
_SIGNAL_CODES = tuple(range(129, 193))
_SIGTERM_SECONDS = 10  # a container that goes on for longer has taken SIGTERM as something else
_PROMPT_SECONDS = 2
_STOP_LAG_SECONDS, _CHECKPOINT_LAG_SECONDS = 5, 30  # these events come once the work is done
_MORE_EVENTS_SECONDS = 0.5
_CHECKPOINT_CODES = (None, 0, SIGKILL_EXIT_CODE)
_BETWEEN_RUNS_SECONDS = 0.05  # less than it takes to start a container
_FROM_THE_LIST = "The engine no longer had its events, so its times are approximate."


class ContainerRun(Struct):
    started_at: float | None = None
    died_at: float | None = None
    exit_code: int | None = None
    oom: bool = False
    oom_at: float | None = None
    was_signalled: bool = False
    stops: tuple[Stop, ...] = ()
    paired_with: float | None = None  # the start of the interval that it is taken to be

    def statement(self) -> Statement:
        return Statement(
            exit_code=self.exit_code, ended_at=self.died_at, oom=self.oom, oom_at=self.oom_at, stops=self.stops
        )

    def add_stop(self, stop: Stop) -> None:
        self.stops = (*self.stops[-7:], stop)

    def checkpoints(self) -> list[Stop]:
        return [stop for stop in self.stops if stop.cause == "checkpointed"]


class ListedEnd(NamedTuple):
    """What the list of containers says of one that has exited."""

    exit_code: int
    about_at: float


class EndedRun(NamedTuple):
    started_at: float
    ended_at: float
    statement: Statement
    lasted_until: float  # its cgroup did, and that of no earlier run


class Container(Struct):
    name: str = ""
    image: str = ""
    labels: dict[str, str] = {}
    is_podman: bool = False
    never_started: bool = False
    created_at: float = 0  # in whole seconds
    memory_reservation: int | None = None
    listed_end: ListedEnd | None = None  # for an end whose event was lost
    runs: deque[ContainerRun] = field(default_factory=lambda: deque([ContainerRun()], maxlen=8))

    def on_event(self, action: str, said: Mapping[str, str], at: float) -> None:
        run = self.runs[-1]
        if action in ("start", "restore"):
            self.never_started, self.listed_end = False, None
            if not run.died_at and (checkpoints := run.checkpoints()):
                run.died_at = checkpoints[-1].until - _PROMPT_SECONDS
            if run.died_at:
                self.runs.append(run := ContainerRun())
            run.started_at = run.started_at or at
        elif action == "oom":
            run.oom, run.oom_at = True, at  # it may come after `die`
        elif action == "stop":
            run.add_stop(Stop(cause="stopped", message=_TOLD_TO_STOP, since=at - _STOP_LAG_SECONDS))
        elif action == "checkpoint":  # which may leave it running
            saved = Stop(cause="checkpointed", message="It was checkpointed.", exit_codes=_CHECKPOINT_CODES)
            run.add_stop(replace(saved, since=at - _CHECKPOINT_LAG_SECONDS, until=at + _PROMPT_SECONDS))
        elif action == "kill":
            run.was_signalled = True
            if (stop := _stop_by_signal(said.get("signal"), at)) and at < (run.died_at or at) + _PROMPT_SECONDS:
                run.add_stop(stop)
        elif action in ("die", "died"):
            if run.exit_code is not None and at > (run.died_at or at) + _PROMPT_SECONDS:  # its start was missed
                self.runs.append(run := ContainerRun())
            code = said.get("exitCode") or said.get("containerExitCode") or ""  # an image's labels can replace these
            run.exit_code = int(code) if re.fullmatch("[0-9]{1,3}", code) else None
            run.oom |= said.get("oomKilled") == "true"
            run.died_at = at
            self.is_podman |= "containerExitCode" in said

    def answer(self, interval: RunInterval, *, is_podman: bool) -> Answer:
        """A restarted container has the same cgroup path, so each interval is paired with one of its runs."""
        run, last = next((each for each in self.runs if each.paired_with == interval.created_at), None), self.runs[-1]
        if run is None:
            # Podman sends no `die` for a checkpoint.
            if not last.died_at and any(stop.explains(interval.ended_at, None) for stop in last.checkpoints()):
                last.died_at = interval.ended_at
            free = [each for each in self.runs if each.died_at and each.paired_with is None]
            timely = [each for each in free if (each.died_at or 0) >= interval.created_at]
            # A busy exporter may first see a cgroup after the engine has reported its end.
            run = next(iter(timely or (free if last.died_at else ())), None)
        if run:
            run.paired_with = interval.created_at
            # `stop`, `checkpoint`, Podman's `kill` and Docker's `oom` can follow the end.
            may_add = is_podman or run.was_signalled or (run.exit_code == SIGKILL_EXIT_CODE and not run.oom)
            is_explained = any(stop.explains(interval.ended_at, run.exit_code) for stop in run.stops)
            return Answer(run.statement(), _MORE_EVENTS_SECONDS if may_add and not is_explained else 0)
        if self.listed_end:  # the list comes before the replay of the events, which say more
            return Answer(Statement(exit_code=self.listed_end.exit_code), _PROMPT_SECONDS)
        # The engine has no event for a failure to start.
        return Answer(Statement(start_error="It could not start.") if self.never_started else None)

    def unpaired_runs(self, since: float) -> Iterator[EndedRun]:
        """Those that began after this Unix time. Docker keeps only its last 256 events."""
        created_at = max(self.created_at, since) if self.created_at + 1 > since else None
        earlier_end = since
        for number, run in enumerate(self.runs):
            started_at = run.started_at or (created_at if number == 0 else None)
            if run.died_at and started_at and started_at >= since and run.paired_with is None:
                # The cgroup of a short run may be empty before the engine has reported its start.
                lasted_until = max(started_at - 1, earlier_end + _BETWEEN_RUNS_SECONDS)
                yield EndedRun(started_at, run.died_at, run.statement(), lasted_until)
            earlier_end = run.died_at or earlier_end
        if created_at and self.listed_end and not self.runs[0].died_at:
            statement = Statement(exit_code=self.listed_end.exit_code, note=_FROM_THE_LIST)
            yield EndedRun(created_at, max(self.listed_end.about_at, created_at), statement, self.created_at)


def _stop_by_signal(signal: str | None, at: float) -> Stop | None:
    """A signal that can be caught explains an end only if that came soon, or with the signal's own exit code."""
    if signal == "9":
        return Stop(cause="stopped", message=_TOLD_TO_STOP, forced=True)
    if signal == "15":
        return Stop(cause="stopped", message=_TOLD_TO_STOP, until=at + _SIGTERM_SECONDS)
    if signal in ("2", "3"):
        return Stop(
            cause="stopped", message=_TOLD_TO_STOP, until=at + _SIGTERM_SECONDS, exit_codes=(128 + int(signal),)
        )
    if signal is None:  # Podman does not say which
        return Stop(cause="stopped", message=_TOLD_TO_STOP, until=at + _PROMPT_SECONDS, exit_codes=_SIGNAL_CODES)
    return None
