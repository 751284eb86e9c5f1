"""A process that stays in the caller's cgroup when the supervisor moves out, so that a unit's stop reaches the run.

`BindsTo=` cannot do this. It does not reach from the system's manager to a user's, it overrides the unit's `KillMode`,
and a scope that the supervisor leaves empty would stop at once and take the run with it.
"""

import fcntl
import os
import signal
from typing import NoReturn

from sandbox_exporter.supervisor import processes
from sandbox_exporter.supervisor.reaper import FORWARDED

_RELAYED = {*FORWARDED, signal.SIGCONT}  # systemd sends that after SIGTERM, in case a process is stopped


class SignalRelay:
    """It passes signals on to this process, and neither outlives the other."""

    def __init__(self) -> None:
        supervisor, (self._reader, writer) = os.getpid(), os.pipe()
        self._pid = os.fork()
        if self._pid == 0:
            _relay(supervisor, writer)
        # It cannot pass on a SIGKILL, so the kernel sends us one when its end of this pipe closes.
        fcntl.fcntl(self._reader, fcntl.F_SETOWN, supervisor)
        fcntl.fcntl(self._reader, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(self._reader, fcntl.F_SETFL, os.O_ASYNC)
        os.close(writer)

    def end(self) -> None:
        """Ends it alone."""
        fcntl.fcntl(self._reader, fcntl.F_SETFL, 0)
        os.close(self._reader)
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)


def _relay(supervisor: int, writer: int) -> NoReturn:
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, _RELAYED)
        processes.on_parents_death(signal.SIGKILL)
        os.setsid()  # a signal for the caller's group reaches the supervisor by itself
        os.dup2(writer, 0)
        os.closerange(1, os.sysconf("SC_OPEN_MAX"))
        while os.getppid() == supervisor:
            os.kill(supervisor, signal.sigwait(_RELAYED))
    finally:
        os._exit(0)
