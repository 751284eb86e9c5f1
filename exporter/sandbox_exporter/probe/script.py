"""The text of the probe."""

import os
import shlex
from functools import cache

_DEFAULTS = "cgroupfs=/sys/fs/cgroup proc=/proc machine="


@cache
def script(*, cgroupfs: str | None = None, procfs: str = "/proc", machine: bool = False) -> str:
    """The paths are those inside the sandbox. With `machine`, it reads the whole machine and no cgroup."""
    with open(os.path.join(os.path.dirname(__file__), "probe.sh"), encoding="ascii") as file:
        text = file.read()
    roots = f"cgroupfs={shlex.quote(cgroupfs or '/sys/fs/cgroup')} proc={shlex.quote(procfs)}"
    return text.replace(_DEFAULTS, f"{roots} machine={'1' if machine else ''}")
