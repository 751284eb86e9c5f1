"""What Docker's or Podman's events say of each run of one container."""

import re
from collections import deque
from collections.abc import Mapping

from msgspec import Struct, field

from sandbox_exporter.model import SIGKILL_EXIT_CODE
from sandbox_exporter.model.evidence import Statement, Stop
from sandbox_exporter.runtimes.naming import Answer, RunInterval

_TOLD_TO_STOP = "It was told to stop."
_SIGNAL_CODES = tuple(range(129, 193))
_SIGTERM_SECONDS = 10  # a container that goes on for longer has taken SIGTERM as something else
_PROMPT_SECONDS = 2
_STOP_LAG_SECONDS, _CHECKPOINT_LAG_SECONDS = 5, 30  # these events come once the work is done
_MORE_EVENTS_SECONDS = 0.5


class ContainerRun(Struct):
    started_at: float | None = None
    died_at: float | None = None
    exit_code: int | None = None
    oom: bool = False
    stops: tuple[Stop, ...] = ()
    paired_with: float | None = None  # the start of the interval that it is taken to be

    def statement(self) -> Statement:
        return Statement(exit_code=self.exit_code, ended_at=self.died_at, oom=self.oom, stops=self.stops)

    def add_stop(self, stop: Stop) -> None:
        self.stops = (*self.stops[-7:], stop)


class Container(Struct):
    name: str = ""
    image: str = ""
    labels: dict[str, str] = {}
    is_podman: bool = False
    never_started: bool = False
    listed_exit_code: int | None = None  # for an end whose event was lost
    runs: deque[ContainerRun] = field(default_factory=lambda: deque([ContainerRun()], maxlen=8))

    def on_event(self, action: str, said: Mapping[str, str], at: float) -> None:
        run = self.runs[-1]
        if action in ("start", "restore"):
            self.never_started, self.listed_exit_code = False, None
            if run.died_at or (action == "restore" and run.stops):
                run.died_at = run.died_at or at
                self.runs.append(run := ContainerRun())
            run.started_at = run.started_at or at
        elif action == "oom":
            run.oom = True  # it may come after `die`
        elif action == "stop":
            run.add_stop(Stop(cause="stopped", message=_TOLD_TO_STOP, since=at - _STOP_LAG_SECONDS))
        elif action == "checkpoint":  # which may leave it running
            since, until = at - _CHECKPOINT_LAG_SECONDS, at + _PROMPT_SECONDS
            run.add_stop(Stop(cause="checkpointed", message="It was checkpointed.", since=since, until=until))
        elif action == "kill" and (stop := _stop_by_signal(said.get("signal"), at)):
            if at < (run.died_at or at) + _PROMPT_SECONDS:
                run.add_stop(stop)
        elif action in ("die", "died"):
            code = said.get("exitCode") or said.get("containerExitCode") or ""  # an image's labels can replace these
            run.exit_code = int(code) if re.fullmatch("[0-9]{1,3}", code) else None
            run.oom |= said.get("oomKilled") == "true"
            run.died_at = at
            self.is_podman |= "containerExitCode" in said

    def answer(self, interval: RunInterval, *, is_podman: bool) -> Answer:
        """A restarted container has the same cgroup path, so each interval is paired with one of its runs."""
        run = next((each for each in self.runs if each.paired_with == interval.created_at), None)
        if run is None:
            free = [each for each in self.runs if each.died_at and each.paired_with is None]
            timely = [each for each in free if (each.died_at or 0) >= interval.created_at]
            # A busy exporter may first see a cgroup after the engine has reported its end.
            run = next(iter(timely or (free if self.runs[-1].died_at else ())), None)
        if run:
            run.paired_with = interval.created_at
            # Podman's `stop`, `kill` and `checkpoint` can follow the end, and so can Docker's `oom`.
            may_add = is_podman or (run.exit_code == SIGKILL_EXIT_CODE and not run.oom)
            return Answer(run.statement(), _MORE_EVENTS_SECONDS if may_add and not run.stops else 0)
        if self.listed_exit_code is not None:
            return Answer(Statement(exit_code=self.listed_exit_code), 0)
        # The engine has no event for a failure to start.
        return Answer(Statement(start_error="It could not start.") if self.never_started else None)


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
