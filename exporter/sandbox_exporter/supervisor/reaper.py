"""The reaper: a fork of the supervisor that is the command's parent.

It holds the time limit and ends every process, so both still happen while the supervisor is stopped or stuck, and when
it is killed. It has a session of its own, so a signal for the caller's whole group does not reach it.
"""

import contextlib
import errno
import fcntl
import math
import os
import resource
import signal
import termios
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, NoReturn

import msgspec

from sandbox_exporter.sources.files import read_optional
from sandbox_exporter.supervisor import cgroup, processes

FORWARDED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
GRACE_SECONDS = 2.0
CGROUP_REFUSED = errno.ENODEV  # exec never fails with this
_TERMINATE = len(FORWARDED)  # orders are real-time signals: SIGRTMIN plus this, or plus a place in FORWARDED
_STARTED = b"."
_FORK_SLACK_BYTES = 4 << 20


class Launch(NamedTuple):
    command: Sequence[str]
    environ: Mapping[str, str]
    descriptors: Mapping[int, int]  # the command's standard streams, where they are not the caller's
    relayed: Sequence[int]  # the supervisor's ends of those
    own_session: bool
    owns_terminal: bool  # its input is a terminal that it is to control
    cgroup: str | None
    timeout: float | None
    signal_mask: set[int | signal.Signals]  # the caller's
    on_abandoned: Callable[[], None] = lambda: None  # called in the reaper, last of all, if the supervisor has died


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    ended: float  # monotonic clock
    exit_code: int | None = None  # 128 plus the signal where one killed it; None where it never started or is unknown
    killed_by: int | None = None
    cut_short: Literal["Timeout", "Terminated"] | None = None
    start_error: int | None = None  # an errno
    cpu_seconds: float | None = None  # of all its processes
    largest_process: int | None = None  # the most resident bytes that any one of them had
    memory_at_most: int | None = None  # bytes; known only where the command was one process throughout
    survivors: int = 0


class Reaper:
    """The supervisor's handle. Make it before any thread, with SIGCHLD blocked."""

    def __init__(self, launch: Launch) -> None:
        self._inherited = processes.descendants(os.getpid(), recursive=False)
        processes.adopt_orphans()
        supervisor, (self._reports, report) = os.getpid(), os.pipe()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self.pid = os.fork()
            if self.pid == 0:
                _keep(launch, supervisor, report)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.close(report)
        self.started = os.read(self._reports, 1) == _STARTED
        os.set_blocking(self._reports, False)

    def forward(self, number: int) -> None:
        os.kill(self.pid, signal.SIGRTMIN + FORWARDED.index(number))

    def terminate(self) -> None:
        os.kill(self.pid, signal.SIGRTMIN + _TERMINATE)

    def outcome(self) -> Outcome | None:
        """There is one once every process has gone. SIGCHLD says when to ask."""
        try:
            report = os.read(self._reports, 4096)
        except BlockingIOError:
            return None
        if report:
            return msgspec.msgpack.decode(report, type=Outcome)
        survivors = self.dismiss()
        return Outcome(ended=time.monotonic(), survivors=survivors)

    def dismiss(self) -> int:
        """Ends the reaper, and whatever it has not. Safe to repeat."""
        return processes.end_children(spare=self._inherited)


def _keep(launch: Launch, supervisor: int, report: int) -> NoReturn:
    try:
        processes.adopt_orphans()
        processes.on_parents_death(signal.SIGCHLD)
        try:
            main, error = _spawn(launch)
        except OSError as failure:
            main, error = 0, failure.errno
        os.setsid()
        nothing = os.open(os.devnull, os.O_RDWR)
        for descriptor in {0, 1, 2, *launch.descriptors.values(), *launch.relayed}:
            os.dup2(nothing, descriptor)
        os.write(report, b"!" if error else _STARTED)
        outcome = Outcome(ended=time.monotonic(), start_error=error) if error else _attend(main, launch, supervisor)
        os.write(report, msgspec.msgpack.encode(outcome))
        while os.getppid() == supervisor:  # it takes the last reading, and then dismisses us
            os.kill(supervisor, signal.SIGCHLD)
            signal.sigwaitinfo({signal.SIGCHLD})
    finally:
        try:
            processes.end_children()
            if launch.cgroup:
                cgroup.remove(launch.cgroup)
            if os.getppid() != supervisor:
                launch.on_abandoned()
        finally:
            os._exit(0)


def _spawn(launch: Launch) -> tuple[int, int | None]:
    """The main process, and the errno where it could not become the command."""
    errors, error = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            _become(launch)
        except OSError as failure:
            os.write(error, bytes([failure.errno or errno.EIO]))
        finally:
            os._exit(127)
    os.close(error)
    failed = os.read(errors, 1)
    return pid, failed[0] if failed else None


def _become(launch: Launch) -> NoReturn:
    processes.on_parents_death(signal.SIGKILL)
    if launch.own_session:
        os.setsid()
    for number, descriptor in launch.descriptors.items():
        os.dup2(descriptor, number)
    if launch.owns_terminal:
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
        signal.signal(number, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if launch.cgroup:
        try:
            cgroup.enter(launch.cgroup)
        except OSError as error:
            raise OSError(CGROUP_REFUSED, error.strerror) from error
    signal.pthread_sigmask(signal.SIG_SETMASK, launch.signal_mask)
    os.execvpe(launch.command[0], list(launch.command), launch.environ)


def _attend(main: int, launch: Launch, supervisor: int) -> Outcome:
    orders = range(signal.SIGRTMIN, signal.SIGRTMIN + _TERMINATE + 1)
    deadline = time.monotonic() + (launch.timeout or math.inf)
    cut_short: Literal["Timeout", "Terminated"] | None = None

    def send(number: int) -> None:
        with contextlib.suppress(PermissionError, ProcessLookupError):
            os.kill(-main if launch.own_session else main, number)

    while (death := _reap_all_but(main)) is None and os.getppid() == supervisor:
        if time.monotonic() >= deadline:
            cut_short = cut_short or "Timeout"
            break
        heard = processes.next_signal({signal.SIGCHLD, *orders}, deadline - time.monotonic())
        if heard.si_signo == orders[_TERMINATE] and not cut_short:
            cut_short, deadline = "Terminated", min(deadline, time.monotonic() + GRACE_SECONDS)
            send(signal.SIGTERM)
        elif heard.si_signo in orders[:_TERMINATE]:
            send(FORWARDED[orders.index(heard.si_signo)])
    ended = time.monotonic()
    send(signal.SIGKILL)
    if launch.cgroup:
        cgroup.kill(launch.cgroup)
    alone = _was_alone(main)
    before = processes.bytes_written()  # the kernel adds a child's count to ours as we reap it
    survivors = processes.end_children()
    after, used = processes.bytes_written(), resource.getrusage(resource.RUSAGE_CHILDREN)
    resident, at_most = used.ru_maxrss * 1024, None
    if alone and before is not None and after is not None:
        at_most = resident + after - before  # what it wrote to a tmpfs is memory too
    killed_by = death.si_status if death and death.si_code != os.CLD_EXITED else None
    return Outcome(
        ended=ended,
        exit_code=death and death.si_status + (128 if killed_by else 0),
        killed_by=killed_by,
        cut_short=cut_short,
        cpu_seconds=used.ru_utime + used.ru_stime,
        largest_process=_beyond_our_own(resident),
        memory_at_most=at_most,
        survivors=survivors,
    )


def _reap_all_but(main: int) -> os.waitid_result | None:
    """How the main process died. It is left unreaped, so that its id still names it and its group."""
    while (death := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and death.si_pid != main:
        os.waitpid(death.si_pid, 0)
    return death


def _was_alone(main: int) -> bool:
    """Whether the main process, which is dead or dying, never had a child. Ask before reaping it."""
    deadline = time.monotonic() + GRACE_SECONDS
    while not os.waitid(os.P_PID, main, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.001)
    reaper = os.getpid()  # any child that the main process did not reap has become ours
    return processes.descendants(reaper, recursive=False) == [main] and all(map(processes.reaped_none, (main, reaper)))


def _beyond_our_own(resident: int) -> int | None:
    """The main process began as a copy of this one, and the kernel's high-water mark remembers that."""
    pages = read_optional("/proc/self/statm").split()
    return resident if pages and resident > int(pages[1]) * resource.getpagesize() + _FORK_SLACK_BYTES else None
