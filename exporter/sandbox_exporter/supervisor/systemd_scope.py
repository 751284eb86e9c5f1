"""A delegated scope from systemd, for a caller whose own cgroup is no place for a run. The move escapes no limit."""

import os
import re
import time
from collections.abc import Sequence
from typing import NamedTuple

from sandbox_exporter.sources.files import read_optional
from sandbox_exporter.supervisor.cgroup import Unavailable, callers_cgroup
from sandbox_exporter.supervisor.signal_relay import SignalRelay
from sandbox_exporter.supervisor.systemd_units import PATIENCE_SECONDS, Surroundings, ask, has_systemd, unit_name

# Each holds nothing or starts with `max` unless it is set.
_LIMITS = (
    "cpu.max",
    "cpuset.cpus",
    "cpuset.mems",
    "io.max",
    "memory.high",
    "memory.max",
    "memory.swap.high",
    "memory.swap.max",
    "memory.zswap.max",
)
_WEIGHTS = ("cpu.weight", "io.weight")  # an idle cgroup's reads as the least
_DEFAULT_WEIGHT = 100
_NO_LIMIT = (1 << 64) - 1
_MANAGER = ("org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager")


class Plan(NamedTuple):
    user: int | None  # whose manager to ask; None for the system's
    slice: str | None  # the caller's, where that manager has it
    tasks: int


def plan(around: Surroundings) -> Plan:
    """Where the scope goes and what it takes along. Raises Unavailable where the move would escape anything else."""
    if around.top is None or not has_systemd():
        raise Unavailable("systemd cannot be asked for a scope from here")
    if os.statvfs(around.top).f_flag & os.ST_RDONLY:
        raise Unavailable("the cgroups are mounted read-only")
    user, top = os.geteuid() or None, around.top
    if user:
        top = f"{top}/user.slice/user-{user}.slice/user@{user}.service"
        top = next((unit.path for unit in around.units if unit.name == os.path.basename(top)), top)
        if not os.path.isdir(top):
            raise Unavailable("this user has no systemd manager to give a scope")
    slices = [unit.path for unit in around.units if unit.user == user and unit.name.endswith(".slice")]
    parent = slices[-1] if slices else top
    left = [level for level in around.levels if not f"{parent}/".startswith(f"{level}/")]
    _refuse_escape(around, left)
    tasks = [int(text) for level in left if (text := read_optional(f"{level}/pids.max").strip()).isdigit()]
    name = unit_name(parent) if slices else "-.slice" if top in around.levels else None
    return Plan(user, name, min(tasks, default=_NO_LIMIT))


def _refuse_escape(around: Surroundings, left: Sequence[str]) -> None:
    for level in left:
        limits = [name for name in _LIMITS if read_optional(f"{level}/{name}").split()[:1] not in ([], [b"max"])]
        limits += [name for name in _WEIGHTS if _weight(f"{level}/{name}") < _DEFAULT_WEIGHT]
        if limits:
            raise Unavailable(f"a systemd scope would escape the {limits[0]} of {unit_name(level)}")
    for unit in (unit for unit in around.units if unit.path in left):
        if (restrictions := unit.restrictions()) is None:
            raise Unavailable(f"systemd does not say what restricts {unit.name}")
        if restrictions:
            raise Unavailable(f"a systemd scope would escape the {restrictions[0]} of {unit.name}")


def _weight(path: str) -> int:
    number = re.match(rb"(?:default )?(\d+)", read_optional(path))
    return int(number[1]) if number else _DEFAULT_WEIGHT


def move_to_scope(around: Surroundings, sandbox_id: str) -> str:
    """Moves this process to a new scope, which systemd removes once it is empty. Gives its path."""
    user, slice_name, tasks = plan(around)
    unit = f"{sandbox_id}.scope"
    properties = [
        ("PIDs", "au", "1", str(os.getpid())),
        ("Delegate", "b", "true"),  # which also makes its OOMPolicy `continue`
        ("CollectMode", "s", "inactive-or-failed"),
        ("TasksMax", "t", str(tasks)),
        *([("Slice", "s", slice_name)] if slice_name else []),
    ]
    call = ["call", "--", *_MANAGER, "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", str(len(properties))]
    call += [*(word for each in properties for word in each), "0"]
    try:
        relay = SignalRelay()
    except OSError as error:
        raise Unavailable(f"no process can be started ({error.strerror})") from error
    try:
        if ask("busctl", call, user=user, runs_us=slice_name is not None) is None:
            raise Unavailable("systemd gives no scope when asked with `busctl`")
        deadline = time.monotonic() + PATIENCE_SECONDS
        while os.path.basename(path := callers_cgroup().path) != unit:
            if time.monotonic() > deadline:
                raise Unavailable("systemd did not move this process to its scope")
            time.sleep(0.005)
    except Unavailable:
        relay.end()
        raise
    return path
