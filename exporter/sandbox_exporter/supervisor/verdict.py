"""Why a run ended, and the code that `run` exits with."""

import errno
import os
import signal
from collections.abc import Collection

from sandbox_exporter.analysis.endings import judge_by_cgroup
from sandbox_exporter.analysis.life import Life
from sandbox_exporter.model import SIGKILL_EXIT_CODE, Ending, Reason
from sandbox_exporter.supervisor.reaper import CGROUP_REFUSED, Outcome
from sandbox_exporter.units import format_duration


def judge(outcome: Outcome, life: Life, *, timeout: float | None, received: Collection[int]) -> tuple[Ending, int]:
    """`received` are the signals that the caller sent. No message names the command, which may hold a secret."""

    def ending(reason: Reason, message: str, code: int) -> tuple[Ending, int]:
        if outcome.survivors:
            message += f" {outcome.survivors} of its processes could not be killed."
        return Ending(reason=reason, source="supervisor", message=message, exit_code=code), code

    code, number = outcome.exit_code, outcome.killed_by
    if outcome.start_error == errno.ENOENT:
        return ending("Failed", "The program was not found.", 127)
    if outcome.start_error == CGROUP_REFUSED:
        return ending("Failed", "The kernel would not move it into its cgroup.", 126)
    if outcome.start_error:
        return ending("Failed", f"The program could not be started: {os.strerror(outcome.start_error)}.", 126)
    if outcome.cut_short == "Timeout":
        return ending("Timeout", f"It reached its time limit of {format_duration(timeout or 0)}.", 124)
    if outcome.cut_short == "Terminated":
        return ending("Terminated", "It was ended on request.", 128 + signal.SIGTERM)
    if code is None:
        return ending("Lost", "The process that kept it was killed.", SIGKILL_EXIT_CODE)
    if code == SIGKILL_EXIT_CODE and (by_cgroup := judge_by_cgroup(life)).reason == "OOMKilled":
        inferred = "It died of SIGKILL just as the sandbox around it had an OOM kill."
        return ending("OOMKilled", inferred if life.known.source == "psutil" else by_cgroup.message, code)
    if number is None:
        return ending("Exited", "Its main process exited.", code)
    name = signal.Signals(number).name if number < signal.SIGRTMIN - 2 else f"signal {number}"
    if number in received:
        return ending("Terminated", f"Its caller ended it with {name}.", code)
    return ending("Exited", f"Its main process died of {name}.", code)
