"""Ordinary folders laid out like a cgroup v2 tree."""

import os
import shutil
from pathlib import Path

from sandbox_exporter.units import MIB


def keyed(**values):
    return "\n".join(f"{key} {value}" for key, value in values.items())


def cpu_stat(seconds, *, throttled=0.0, periods=0, throttled_periods=0):
    usec = round(seconds * 1e6)
    return keyed(
        usage_usec=usec,
        user_usec=usec,
        system_usec=0,
        nr_periods=periods,
        nr_throttled=throttled_periods,
        throttled_usec=round(throttled * 1e6),
    )


def memory_stat(anon, *, inactive_file=0, active_file=0, refaults=0):
    return keyed(
        anon=anon,
        file=inactive_file + active_file,
        shmem=0,
        inactive_file=inactive_file,
        active_file=active_file,
        slab_reclaimable=0,
        workingset_refault_file=refaults,
        pgsteal=0,
    )


def memory_events(*, hits=0, kills=0, group_kills=0):
    return keyed(low=0, high=0, max=hits, oom=kills, oom_kill=kills, oom_group_kill=group_kills)


def pressure(some=0.0, full=0.0):
    line = "{} avg10=0.00 avg60=0.00 avg300=0.00 total={:.0f}".format
    return f"{line('some', some * 1e6)}\n{line('full', full * 1e6)}"


def memory(anon, *, cache=0, peak=None):
    """The files that agree on this much memory."""
    return {
        "memory.current": anon + cache,
        "memory.peak": peak or anon + cache,
        "memory.stat": memory_stat(anon, inactive_file=cache),
    }


RUNNING, EMPTY = keyed(populated=1, frozen=0), keyed(populated=0, frozen=0)
# A running sandbox with no limits that has used 2 s of CPU time and holds 100 MiB.
ORDINARY = {
    "cgroup.controllers": "cpuset cpu io memory pids",
    "cgroup.procs": "",
    "cpuset.cpus.effective": "0-191",
    "cpu.max": "max 100000",
    "cpu.stat": cpu_stat(2),
    "cpu.pressure": pressure(),
    "memory.pressure": pressure(),
    "io.pressure": pressure(),
    "io.stat": "",
    **memory(100 * MIB),
    "memory.max": "max",
    "memory.high": "max",
    "memory.swap.current": 0,
    "memory.events": memory_events(),
    "pids.current": 3,
    "pids.max": "max",
    "pids.events": "max 0",
    "cgroup.events": RUNNING,
}
NEVER_RAN = {"cgroup.events": EMPTY, "cpu.stat": cpu_stat(0), **memory(0), "pids.current": 0}


class Tree:
    def __init__(self, root):
        self.root = Path(root)
        self.root.mkdir(parents=True, exist_ok=True)
        self.write("", {"cgroup.controllers": ORDINARY["cgroup.controllers"], "cpuset.cpus.effective": "0-191"})

    def add(self, path, files=None):
        """Makes a cgroup, and any missing ancestors. `files` is laid over ORDINARY; None leaves a file out."""
        folder = self.root / path
        if not folder.parent.exists():
            self.add(os.path.dirname(path))
        folder.mkdir()
        self.write(path, ORDINARY | (files or {}))

    def write(self, path, files):
        """Rewrites files in place. None removes one."""
        for name, content in files.items():
            file = self.root / path / name
            if content is None:
                file.unlink(missing_ok=True)
            else:
                file.write_text(f"{content}\n" if content != "" else "")

    def end(self, path, files=None):
        """Empties a cgroup after laying `files` over it."""
        self.write(path, (files or {}) | {"cgroup.events": EMPTY})

    def oom(self, path):
        """A group kill."""
        self.end(path, {"memory.events": memory_events(hits=20, kills=1, group_kills=1)})

    def remove(self, path):
        shutil.rmtree(self.root / path)
