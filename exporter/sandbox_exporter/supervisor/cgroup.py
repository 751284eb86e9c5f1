"""A run's own cgroup: always a child of the caller's, so that every limit above still binds.

The kernel gives a cgroup's children no controllers while it holds processes itself. So the caller's processes wait in
a leaf beside the runs, and the last run to end puts them back.
"""

import contextlib
import errno
import fcntl
import os
import signal
import time
from collections.abc import Iterator, Mapping

from sandbox_exporter.model import Size
from sandbox_exporter.sources import procfs
from sandbox_exporter.sources.files import read_file, read_optional, subfolders
from sandbox_exporter.sources.locate import CALLERS, unified_place
from sandbox_exporter.sources.procfs import Placement

_CONTROLLERS = ("cpu", "io", "memory", "pids")
_PERIOD_USEC = 100_000
_MOVE_ATTEMPTS = 50  # the processes being moved may fork
_REMOVAL_SECONDS = 10


class Unavailable(Exception):
    """Why there can be no cgroup."""


def callers_cgroup() -> Placement:
    try:
        place = unified_place(procfs.placements(procfs.memberships("/proc/self"), "/proc/self"))
    except OSError:
        place = None
    if place is None or "memory" not in _words(f"{place.mount}/cgroup.controllers"):
        raise Unavailable("this machine has no cgroup v2 with a memory controller")
    return place


def settings(size: Size) -> dict[str, str]:
    """The content of each file that sets a limit."""
    files = {
        "cpu.max": size.cpu and f"{round(size.cpu * _PERIOD_USEC)} {_PERIOD_USEC}",
        "memory.max": size.memory_bytes,
        "pids.max": size.pids,
    }
    return {name: str(value) for name, value in files.items() if value}


def create(parent: str, name: str, limits: Mapping[str, str]) -> str:
    """Gives its path, or raises Unavailable with everything as it was."""
    offered, path = _words(f"{parent}/cgroup.controllers"), f"{parent}/{name}"
    if missing := sorted({"memory", *(file.partition(".")[0] for file in limits)} - set(offered)):
        raise Unavailable(f"the cgroup {parent} has no {' or '.join(missing)} controller")
    try:
        with _locked(parent):
            os.mkdir(path)
            _hand_down(parent, [each for each in _CONTROLLERS if each in offered])
        for file, value in limits.items():
            _write(f"{path}/{file}", value)
        if "memory.max" in limits and os.path.exists(f"{path}/memory.swap.max"):
            _write(f"{path}/memory.swap.max", "0")  # or the limit would only move memory to swap
    except OSError as error:
        remove(path)
        raise Unavailable(f"no cgroup can be made in {parent} ({error.strerror})") from error
    return path


def enter(path: str) -> None:
    _write(f"{path}/cgroup.procs", "0")


def kill(path: str) -> None:
    try:
        _write(f"{path}/cgroup.kill", "1")
    except OSError:  # before Linux 5.14
        with contextlib.suppress(OSError):
            for folder in _deepest_first(path):
                for pid in set(_words(f"{folder}/cgroup.procs")) - {"0"}:
                    with contextlib.suppress(OSError):
                        os.kill(int(pid), signal.SIGKILL)


def remove(path: str) -> None:
    """With all that is in it, as far as we may. Safe to repeat."""
    deadline = time.monotonic() + _REMOVAL_SECONDS
    while os.path.isdir(path) and time.monotonic() < deadline:
        try:
            for folder in _deepest_first(path):
                os.rmdir(folder)
        except OSError as error:
            if error.errno not in (errno.EBUSY, errno.ENOENT):
                return
            kill(path)
            time.sleep(0.01)
    parent = os.path.dirname(path)
    if os.path.isdir(f"{parent}/{CALLERS}"):
        with contextlib.suppress(OSError), _locked(parent):
            _put_back(parent)


def _deepest_first(path: str) -> Iterator[str]:
    """A path to each cgroup at or below `path`, which is valid until the next is asked for.

    A command can nest cgroups past the limits on recursion, on a path's length and on descriptors. So this holds one
    folder open at a time, and names each cgroup from there.
    """
    here = os.open(os.path.dirname(path), os.O_PATH)

    def go(name: str) -> None:
        there = os.open(name, os.O_PATH, dir_fd=here)
        os.dup2(there, here, inheritable=False)
        os.close(there)

    unfinished = [[os.path.basename(path)]]  # names at each depth; the last of each list is the one being visited
    try:
        while unfinished[0]:
            if unfinished[-1]:
                go(unfinished[-1][-1])
                unfinished.append(list(subfolders(f"/proc/self/fd/{here}") or ()))
            else:
                go("..")
                unfinished.pop()
                yield f"/proc/self/fd/{here}/{unfinished[-1].pop()}"
    finally:
        os.close(here)


def _hand_down(parent: str, controllers: list[str]) -> None:
    if set(controllers) <= set(_words(f"{parent}/cgroup.subtree_control")):
        return
    is_true_root = not os.path.exists(f"{parent}/cgroup.type")  # the one cgroup that may keep its processes
    for attempts_left in range(_MOVE_ATTEMPTS, -1, -1):
        if not is_true_root:
            os.makedirs(f"{parent}/{CALLERS}", exist_ok=True)
            _move_all(parent, f"{parent}/{CALLERS}")
        try:
            _write(f"{parent}/cgroup.subtree_control", " ".join(f"+{each}" for each in controllers))
            return
        except OSError as error:
            if error.errno != errno.EBUSY or not attempts_left:
                raise
            time.sleep(0.01)


def _put_back(parent: str) -> None:
    children = subfolders(parent) or {}
    if CALLERS not in children or any(name.startswith("sbx-") for name in children.keys() - {CALLERS}):
        return
    if enabled := _words(f"{parent}/cgroup.subtree_control"):
        _write(f"{parent}/cgroup.subtree_control", " ".join(f"-{each}" for each in enabled))
    for _ in range(_MOVE_ATTEMPTS):
        _move_all(f"{parent}/{CALLERS}", parent)
        with contextlib.suppress(OSError):
            os.rmdir(f"{parent}/{CALLERS}")
            return
        time.sleep(0.01)


def _move_all(source: str, destination: str) -> None:
    for pid in read_file(f"{source}/cgroup.procs").decode().split():
        if pid == "0":
            raise OSError(errno.EBUSY, "it holds processes of another PID namespace")
        with contextlib.suppress(ProcessLookupError):
            _write(f"{destination}/cgroup.procs", pid)


@contextlib.contextmanager
def _locked(folder: str) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _words(path: str) -> list[str]:
    return read_optional(path).decode().split()


def _write(path: str, value: str) -> None:
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.write(descriptor, value.encode())
    finally:
        os.close(descriptor)
