"""Turns the probe's output into samples.

The files are copied to a private temporary folder, and the ordinary sources read them there. So a probed sandbox gets
the very numbers that `check` would give inside it.
"""

import contextlib
import os
import re
import shutil
import tempfile
import weakref

from msgspec.structs import replace

from sandbox_exporter.errors import UserError
from sandbox_exporter.model import Sample
from sandbox_exporter.probe.machine import ProbedMachine
from sandbox_exporter.probe.output import BadOutput, Output
from sandbox_exporter.sources import parsers, procfs
from sandbox_exporter.sources.base import Gone, Source
from sandbox_exporter.sources.cgroup1 import Cgroup1
from sandbox_exporter.sources.cgroup2 import Tree
from sandbox_exporter.sources.procfs import UNIFIED

_OF_MACHINE = ("meminfo", "stat", "vmstat", "pressure/cpu", "pressure/memory", "pressure/io")
_LONGEST_LIFE = 1e9  # seconds


class Reader:
    """For the readings of one sandbox, in order."""

    def __init__(self) -> None:
        self._root: str | None = None
        self._copied: dict[str, bytes] = {}
        self._source: Source | None = None
        self._places: dict[str, procfs.Placement] = {}
        self._latest: Sample | None = None

    def read(self, output: Output, now: float) -> Sample:
        """Output that is refused leaves later readings as they would have been."""
        if self._source and output.places != self._places:
            raise BadOutput(
                "is from another cgroup than the last was",
                "use one probe for each sandbox, or have it read the whole machine where each command gets a cgroup",
            )
        try:
            root = self._copy(output)
            source = self._source or _open(root, output)
            sample = source.read(now)
        except (OSError, Gone) as error:
            raise UserError(f"cannot copy the probe's files to a temporary folder: {error}; check $TMPDIR") from error
        except (ValueError, OverflowError) as error:
            raise BadOutput("has a file that is not in the kernel's form") from error
        # The probe itself ran in it, so it has a process and has used some CPU time.
        sample = replace(sample, populated=1, cpu_usage=sample.cpu_usage or None)
        self._require_plausible(sample)
        self._source, self._places, self._latest = source, output.places, sample
        return sample

    def _require_plausible(self, sample: Sample) -> None:
        if sample.cpu_usage is None and sample.memory_usage is None:
            raise BadOutput("shows neither CPU nor memory", "run it where /proc and /sys/fs/cgroup can be read")
        if max((sample.cpu_usage or 0) / (sample.cpu_visible or 1), sample.cpu_waiting or 0) > _LONGEST_LIFE:
            raise BadOutput("shows more CPU time than any sandbox can have used")
        for counter in ("cpu_usage", "oom_kills") if self._latest else ():
            value = getattr(sample, counter)
            if value is not None and value < (getattr(self._latest, counter) or 0):
                raise BadOutput("shows counters that went back", "use a new probe for a sandbox that has restarted")

    def _copy(self, output: Output) -> str:
        if self._root is None:
            self._root = tempfile.mkdtemp(prefix="sandbox-exporter-probe-")
            weakref.finalize(self, shutil.rmtree, self._root, ignore_errors=True)
        files = _files(output)
        for name in self._copied.keys() - files.keys():
            del self._copied[name]
            os.unlink(path := f"{self._root}/{name}")
            if name.startswith("proc/"):
                with contextlib.suppress(OSError):  # only the folder of a process that has gone is empty
                    os.rmdir(os.path.dirname(path))
        for name, content in files.items():
            if self._copied.get(name) != content:
                path = f"{self._root}/{name}"
                if name not in self._copied:
                    os.makedirs(os.path.dirname(path), exist_ok=True)
                # Emptying a file first would make ext4 write it to the disk.
                with open(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600), "wb") as file:
                    file.truncate(file.write(content))
                self._copied[name] = content
        return self._root


def _files(output: Output) -> dict[str, bytes]:
    files = {f"cgroup/{path}": content for path, content in output.cgroup_files.items()}
    files |= {f"proc/{name}": output.other_files[name] for name in _OF_MACHINE if name in output.other_files}
    own = output.places.get(UNIFIED) or output.places.get("memory")
    if own and own.relative and output.has_siblings:  # so a limit on its parent is a shared one
        files[f"cgroup/{own.path}-sibling/cgroup.procs"] = b""
    # Where no cgroup counts CPU time, processes do. A command that is started from outside leaves its time with none.
    is_counted = own and re.search(rb"usage_usec [1-9]", output.cgroup_files.get(f"{own.path}/cpu.stat", b""))
    if not is_counted and output.parent in map(str, output.processes):
        files |= {f"proc/{pid}/stat": its["stat"] for pid, its in output.processes.items() if "stat" in its}
        files[f"cgroup/{own.path if own else '.'}/cgroup.procs"] = " ".join(map(str, output.processes)).encode()
    return files


def _open(root: str, output: Output) -> Source:
    proc, cgroupfs = f"{root}/proc", f"{root}/cgroup"
    if not re.search(rb"MemTotal:\s+[1-9]\d{0,15} kB", output.other_files.get("meminfo", b"")):
        raise BadOutput("lacks /proc/meminfo", "run it on Linux, where /proc is mounted")
    cpus, memory = _visible_cpus(output), procfs.host_memory(proc)
    places = {name: each._replace(mount=cgroupfs + each.mount[1:]) for name, each in output.places.items()}
    if UNIFIED in places:
        return Tree(places[UNIFIED].mount, host_cpus=cpus, host_memory=memory, proc=proc).open(places[UNIFIED].path)
    if "memory" in places:
        return Cgroup1(places, proc=proc, host_cpus=cpus, host_memory=memory)
    return ProbedMachine(proc, cgroupfs, cpus=cpus, memory=memory)


def _visible_cpus(output: Output) -> int:
    allowed = re.search(rb"Cpus_allowed_list:(.*)", output.other_files.get("self/status", b""))
    listed = allowed[1] if allowed else output.other_files.get("/sys/devices/system/cpu/online", b"")
    cpus = parsers.cpu_list(listed[:8192])[0] or len(re.findall(rb"(?m)^cpu\d", output.other_files.get("stat", b"")))
    if not cpus:
        raise BadOutput("does not show the number of CPUs", "run it where /proc and /sys are mounted")
    return cpus
