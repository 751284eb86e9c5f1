"""What a supervisor knows of its run's end, and the code that `run` exits with."""

import errno
import os
import signal
from collections.abc import Collection

from msgspec.structs import replace

from sandbox_exporter.model import SIGKILL_EXIT_CODE
from sandbox_exporter.model.evidence import Statement, Stop
from sandbox_exporter.supervisor.reaper import CGROUP_REFUSED, Outcome
from sandbox_exporter.units import format_duration


def statement_of(outcome: Outcome, *, timeout: float | None, received: Collection[int]) -> tuple[Statement, int]:
    """`received` are the signals that the caller sent. No message names the command, which may hold a secret."""
    note = f"{outcome.survivors} of its processes could not be killed." if outcome.survivors else ""
    said, code, number = Statement(source="supervisor", note=note), outcome.exit_code, outcome.killed_by
    if outcome.start_error == errno.ENOENT:
        return replace(said, start_error="The program was not found."), 127
    if outcome.start_error == CGROUP_REFUSED:
        return replace(said, start_error="The kernel would not move it into its cgroup."), 126
    if outcome.start_error:
        return replace(said, start_error=f"The program could not be started: {os.strerror(outcome.start_error)}."), 126
    if outcome.cut_short == "Timeout":
        stop = Stop(
            cause="deadline", message=f"It reached its time limit of {format_duration(timeout or 0)}.", forced=True
        )
        return replace(said, stops=(stop,)), 124
    if outcome.cut_short == "Terminated":
        stop = Stop(cause="stopped", message="It was ended on request.", forced=True)
        return replace(said, stops=(stop,)), 128 + signal.SIGTERM
    if code is None:
        return replace(said, lost="The process that watched over it was killed."), SIGKILL_EXIT_CODE
    if number is None:
        return replace(said, exit_code=code, exit_message="Its main process exited."), code
    name = signal.Signals(number).name if number < signal.SIGRTMIN - 2 else f"signal {number}"
    stops = (Stop(cause="stopped", message=f"Its caller ended it with {name}."),) if number in received else ()
    return replace(said, exit_code=code, exit_message=f"Its main process died of {name}.", stops=stops), code
