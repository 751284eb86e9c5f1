"""The victims that the kernel names in its log. Reading that takes CAP_SYSLOG on most machines."""

import re
import sys
from collections import deque
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

from msgspec import Struct

from sandbox_exporter.sources.files import read_optional
from sandbox_exporter.sources.processes import as_text, in_host_namespace

_READ_ALL, _READ_BYTES = 3, 256 << 10
_MOST_KEPT = 2000
_GROUP_SECONDS = 1.0  # a group kill's lines come within this
# A name or a path may imitate any of these lines, but not the level at its start.
_LINE = re.compile(rb"(?m)^<([36])>(?:\[ *(\d+\.\d+)\])?(?:\[ *[TC]\d+\])? ?(.*)$")
_SUMMARY = re.compile(rb"oom-kill:constraint=.*,task_memcg=(/.*),task=.{0,15},pid=(\d+),uid=\d+")
_KILLED = re.compile(rb"(?:Memory cgroup o|O)ut of memory[^:]*: Killed process (\d+) \((.*)")
_SIZES = re.compile(rb"(.{0,15})\) total-vm:\d+kB, anon-rss:(\d+)kB, file-rss:\d+kB, shmem-rss:(\d+)kB[^()]*")
_GROUP = re.compile(rb"Tasks in (/.*) are going to be killed due to memory\.oom\.group set")


class LoggedKill(Struct):
    key: tuple[float | None, int]  # its time in the log, and its process id
    name: str | None
    memory_bytes: int | None
    cgroup: bytes | None  # the lines that give this are rate-limited
    first_of_group: "LoggedKill | None" = None  # the victim of a group kill that this one may be part of
    latest: float = 0  # it was no later than this, on the monotonic clock
    is_claimed: bool = False

    @property
    def pid(self) -> int:
        return self.key[1]


def parse_kills(log: bytes) -> list[LoggedKill]:
    """`<3>[ 12.5] Out of memory: Killed process 229 (pytest) total-vm:9kB, anon-rss:8kB, ...`, oldest first."""
    summary: re.Match[bytes] | None = None
    first_of_group: LoggedKill | None = None
    kills: list[LoggedKill] = []
    for level, stamp, text in _LINE.findall(log):
        time = float(stamp) if stamp else None
        if level == b"3" and (killed := _KILLED.fullmatch(text)):
            pid, sizes = int(killed[1]), _SIZES.fullmatch(killed[2])
            if first_of_group and (time or 0) - (first_of_group.key[0] or 0) > _GROUP_SECONDS:
                first_of_group = None
            name, size = (as_text(sizes[1]), (int(sizes[2]) + int(sizes[3])) * 1024) if sizes else (None, None)
            if not (first_of_group and first_of_group.pid == pid):
                cgroup = summary[1] if summary and int(summary[2]) == pid else None
                kills.append(LoggedKill((time, pid), name, size, cgroup, first_of_group))
            summary = None
        elif level == b"6" and text.startswith(b"oom-kill:"):
            summary, first_of_group = _SUMMARY.fullmatch(text) if text.count(b",task_memcg=") == 1 else None, None
        elif level == b"6" and kills and (group := _GROUP.fullmatch(text)):
            first_of_group = kills[-1]
            first_of_group.cgroup, first_of_group.first_of_group = first_of_group.cgroup or group[1], None
    return kills


@cache
def _syslog() -> Any:
    import ctypes  # slow to import, and most commands never see a kill

    return ctypes.CDLL(None).klogctl, ctypes.create_string_buffer


def read_log() -> bytes | None:
    """Its newest part, or None where we may not read it."""
    if sys.platform != "linux":
        return None
    klogctl, new_buffer = _syslog()
    length = klogctl(_READ_ALL, buffer := new_buffer(_READ_BYTES), _READ_BYTES)
    return None if length < 0 else bytes(buffer[:length])


class KernelLog:
    """Hands each logged kill to one sandbox at most. It is asked only about a kill that a cgroup has counted."""

    def __init__(self, read: Callable[[], bytes | None] = read_log) -> None:
        self.is_readable = True
        self._read = read
        self._kills: deque[LoggedKill] = deque(maxlen=_MOST_KEPT)
        self._last_line = b""
        self._has_baseline = False
        self._knows_pids = in_host_namespace("pid")

    def take_baseline(self, now: float) -> None:
        self.refresh(now)
        self._kills.clear()
        self._has_baseline = True

    def refresh(self, now: float) -> None:
        log = self._read() if self.is_readable else None
        self.is_readable = log is not None
        if not log:
            return
        # Parsing goes back a little before what is new, for the first lines of a kill that was being logged.
        start = log.rfind(self._last_line) if self._last_line else -1
        older = log.rfind(b"\n", 0, max(start - 4096, 0)) + 1
        past = {each.key for each in parse_kills(log[older : start + len(self._last_line)])} if start >= 0 else set()
        self._last_line = log[log.rfind(b"\n", 0, max(len(log) - 256, 0)) + 1 :]
        known = {each.key: each for each in self._kills}
        logged = parse_kills(log[older:])
        for kill in logged:
            if earlier := known.get(kill.key):
                earlier.cgroup = earlier.cgroup or kill.cgroup
            elif kill.key not in past:
                # The log's clock drifts from ours, so only the differences between its times are used.
                kill.latest = now - ((logged[-1].key[0] or 0) - (kill.key[0] or 0))
                kill.cgroup = kill.cgroup or self._cgroup_of(kill.pid)
                kill.first_of_group = kill.first_of_group and known.get(kill.first_of_group.key, kill.first_of_group)
                self._kills.append(kill)

    def claim(
        self, cgroup: bytes | None, pids: Collection[int], *, since: float, is_group: bool, may_deduce: bool
    ) -> LoggedKill | None:
        """The first victim since that time, of a sandbox with these processes and this path from the true root.

        Where no line can be tied to it, `may_deduce` allows for the one line that cannot be another's.
        """

        def is_inside(kill: LoggedKill) -> bool | None:
            if cgroup and kill.cgroup:
                return (kill.cgroup + b"/").startswith(cgroup + b"/")
            return (self._knows_pids and kill.pid in pids) or None

        recent = [kill for kill in self._kills if not kill.is_claimed and kill.latest >= since]
        own = [kill for kill in recent if is_inside(kill)]
        if not own and may_deduce and self._has_baseline:
            possible = [kill for kill in recent if is_inside(kill) is None]
            own = possible if len(possible) == 1 else []
        if not own:
            return None
        first = own[0].first_of_group
        victim = first if first and is_group and is_inside(first) is not False else own[0]
        for kill in (victim, *own):
            kill.is_claimed = True
        return victim

    def _cgroup_of(self, pid: int) -> bytes | None:
        """A victim that its parent has yet to reap still shows where it was."""
        if not (self._knows_pids and in_host_namespace("cgroup")):
            return None
        found = re.search(rb"(?m)^0::(/.+?)(?: \(deleted\))?$", read_optional(f"/proc/{pid}/cgroup"))
        return found[1] if found else None
