"""A cgroup from the user's systemd, for a caller who may not write to its own."""

import os
import re
import subprocess
import time

from sandbox_exporter.sources.files import read_optional
from sandbox_exporter.sources.procfs import Placement
from sandbox_exporter.supervisor.cgroup import Unavailable, callers_cgroup

_LIMITS = ("cpu.max", "cpuset.cpus", "io.max", "memory.high", "memory.max", "memory.swap.max", "pids.max")
_PATIENCE_SECONDS = 20


def move_to_scope(place: Placement, sandbox_id: str) -> Placement | None:
    """Moves this process to a new scope, which systemd removes once it is empty. None where there is no systemd."""
    user = os.geteuid()
    ours = re.match(rf"(.*/)?user@{user}\.service(?=/)", place.relative)
    manager = ours[0] if ours else f"user.slice/user-{user}.slice/user@{user}.service"
    if not user or not os.path.isdir(f"{place.mount}/{manager}"):
        return None
    level = place.relative
    while level and not f"{manager}/".startswith(f"{level}/"):
        for name in _LIMITS:
            if read_optional(f"{place.mount}/{level}/{name}").split()[:1] not in ([], [b"max"]):
                raise Unavailable(f"a systemd scope would escape the {name} of {place.mount}/{level}")
        level = os.path.dirname(level)

    unit = f"{sandbox_id}.scope"
    call = (
        "busctl --user call org.freedesktop.systemd1 /org/freedesktop/systemd1 org.freedesktop.systemd1.Manager "
        f"StartTransientUnit ssa(sv)a(sa(sv)) {unit} fail 4 PIDs au 1 {os.getpid()} Delegate b true "
        "CollectMode s inactive-or-failed TasksMax t 18446744073709551615 0"
    )
    try:
        subprocess.run(call.split(), stdin=subprocess.DEVNULL, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise Unavailable(f"{place.path} cannot be used, and the user's systemd gives no scope") from error
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while os.path.basename((scope := callers_cgroup()).relative) != unit:
        if time.monotonic() > deadline:
            raise Unavailable("the user's systemd did not move this process to its scope")
        time.sleep(0.005)
    return scope
