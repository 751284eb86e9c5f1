"""Keeping hold of a tree of processes, and ending it."""

import contextlib
import ctypes
import os
import re
import signal
import time
from collections.abc import Collection, Iterable

from sandbox_exporter.sources.files import read_optional

ID_VARIABLE = "SANDBOX_RUN_ID"
NAME_VARIABLE = "SANDBOX_RUN_NAME"  # no other run ever has it, even where the caller chose the id
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_FAULTS, _CHILDRENS_FAULTS, _IGNORED_SIGNALS = 7, 8, 30  # places in /proc/PID/stat, after the name
_STRAY_ROUNDS = 20  # they may fork while we look
_DYING_SECONDS = 30  # a process that we may not signal, or that is stuck in the kernel, is given up after this


def adopt_orphans() -> None:
    """From now on a descendant whose parent exits becomes our child, whatever session it has moved to."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def on_parents_death(number: int) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(number))


def next_signal(blocked: Iterable[int], seconds: float) -> signal.struct_siginfo:
    """SIGALRM once the time is up. `signal.sigtimedwait` can return garbage after the process was stopped."""
    signal.setitimer(signal.ITIMER_REAL, min(max(seconds, 1e-4), 3600))
    return signal.sigwaitinfo({*blocked, signal.SIGALRM})


def descendants(root: int, *, recursive: bool = True) -> list[int]:
    """Parents come before their children."""
    if not os.path.exists(f"/proc/self/task/{os.getpid()}/children"):
        import psutil  # this reads every process of the machine

        try:
            return [each.pid for each in psutil.Process(root).children(recursive)]
        except psutil.Error:
            return []
    found = _children(root)
    for pid in found if recursive else ():
        found += _children(pid)
    return list(dict.fromkeys(found))


def _children(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [int(child) for thread in threads for child in read_optional(f"/proc/{pid}/task/{thread}/children").split()]


def reaped_none(pid: int) -> bool:
    """True only where the kernel shows it: each child has page faults, which its parent's count gains at its end.

    That fails where SIGCHLD is ignored, and on a kernel that counts no faults, such as gVisor.
    """
    fields = read_optional(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    if len(fields) <= _IGNORED_SIGNALS or int(fields[_IGNORED_SIGNALS]) & 1 << (signal.SIGCHLD - 1):
        return False
    return int(fields[_FAULTS]) > 0 and int(fields[_CHILDRENS_FAULTS]) == 0


def bytes_written() -> int | None:
    """By this process and the children that it has reaped. Only root may read a zombie's own count."""
    count = re.search(rb"wchar: (\d+)", read_optional("/proc/self/io"))
    return int(count[1]) if count else None


def end_children(*, spare: Collection[int] = ()) -> int:
    """Kills and reaps until no descendant is left, and gives the number that would not die.

    Only our own children are signalled: their ids cannot be reused until we reap them. Theirs then become ours.
    """
    deadline = time.monotonic() + _DYING_SECONDS
    while children := [pid for pid in descendants(os.getpid(), recursive=False) if pid not in spare]:
        if time.monotonic() > deadline:
            break
        for pid in children:
            with contextlib.suppress(PermissionError):
                os.kill(pid, signal.SIGKILL)
        if not sum(os.waitpid(pid, os.WNOHANG)[0] for pid in children):
            time.sleep(0.001)
    return len(children)


def end_strays(name: str) -> None:
    """Kills what is left of a run that has lost both its reaper and its supervisor. Only its name still marks it."""
    import psutil

    for _ in range(_STRAY_ROUNDS):
        found = False
        for pid in set(psutil.pids()) - {os.getpid()}:
            with contextlib.suppress(psutil.Error, OSError):
                environ = (process := psutil.Process(pid)).environ()
                if environ.get(NAME_VARIABLE, environ.get(ID_VARIABLE)) == name:
                    process.kill()
                    found = True
        if not found:
            return
        time.sleep(0.01)
