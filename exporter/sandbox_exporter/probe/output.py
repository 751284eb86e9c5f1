"""Splits what the probe printed into its files. It comes from inside a sandbox, so none of it is trusted.

sandbox-exporter-probe 1 begin
files 2
proc /proc
cgroup unified . /job
==> ./job/memory.max <==
max
==> /proc/uptime <==
350.14 690.02
sandbox-exporter-probe 1 end
"""

import os
import re
from typing import NamedTuple

from sandbox_exporter.errors import UserError
from sandbox_exporter.sources.procfs import UNIFIED, Placement
from sandbox_exporter.units import MIB, format_size

MOST_BYTES = MIB
_MOST_FILES = 500  # besides the processes'
_MOST_PROCESSES = 512
_MOST_LEVELS = 32
_BEGIN, _END = b"sandbox-exporter-probe 1 begin", b"sandbox-exporter-probe 1 end"
_HEADING = re.compile(rb"\n==> ([./][^\n]{6,}) <==(?=\n)")  # too long to fit in the name of a process
_PLACE = re.compile(r"cgroup (unified|memory|cpu|cpuacct|cpuset|pids) (\.\S*)(?: /(.*))?")
_FILE_NAME = re.compile(r"[a-z][a-z_.]{1,40}")
_OF_PROCESS = re.compile(r"([1-9][0-9]{0,8})/(stat|statm)")
_WHOLE = "give all that the script of `sandbox-exporter probe` prints"


class BadOutput(UserError):
    def __init__(self, problem: str, remedy: str = _WHOLE) -> None:
        super().__init__(f"the probe's output {problem}; {remedy}")


class Output(NamedTuple):
    places: dict[str, Placement]  # by controller, with mounts relative to the cgroup root; none for a whole machine
    has_siblings: bool
    shell: str  # the id of the process that ran the script
    parent: str  # and of the one that started that
    cgroup_files: dict[str, bytes]  # by path from the cgroup root; each lies at or above one of the places
    other_files: dict[str, bytes]  # by path from /proc, or else by absolute path
    processes: dict[int, dict[str, bytes]]  # `stat` and `statm`, by process id


def parse(output: str | bytes) -> Output:
    """Whatever surrounds the last reading is ignored, as are line endings, indents and blank lines."""
    if len(output) > MOST_BYTES:
        raise BadOutput(f"is over {format_size(MOST_BYTES)}", "give the output of that script alone")
    head, *sections = _HEADING.split(_between_marks(output))
    lines = os.fsdecode(head).split("\n")
    settings = {name: value for name, _, value in (line.partition(" ") for line in lines)}
    places = dict(_place(match) for match in map(_PLACE.fullmatch, lines) if match)
    folders = {folder for place in places.values() for folder in levels(place)}
    found = Output(
        places, settings.get("siblings", "0") != "0", settings.get("shell", ""), settings.get("parent", ""), {}, {}, {}
    )
    for heading, content in zip(sections[::2], sections[1::2], strict=True):
        path = os.fsdecode(heading).removeprefix(f"{settings.get('proc')}/")
        content = content[1:] + b"\n" if content.strip() else b""
        folder, _, name = path.rpartition("/")
        if process := _OF_PROCESS.fullmatch(path):
            found.processes.setdefault(int(process[1]), {})[process[2]] = content.rstrip() + b"\n"
        elif folder in folders and _FILE_NAME.fullmatch(name):
            found.cgroup_files[path] = content
        else:
            found.other_files[path] = content
    count = len(found.cgroup_files) + len(found.other_files)
    if count > _MOST_FILES or len(found.processes) > _MOST_PROCESSES:
        raise BadOutput("has more files than the script prints")
    if settings.get("files") != str(count):
        raise BadOutput("has a part missing from its middle")
    return found


def levels(place: Placement) -> list[str]:
    """The cgroup's folder and those above it."""
    parts = place.relative.split("/") if place.relative else []
    return ["/".join([place.mount, *parts[:depth]]) for depth in range(len(parts), -1, -1)]


def _between_marks(output: str | bytes) -> bytes:
    data = output.encode(errors="replace") if isinstance(output, str) else output
    _, begin, rest = data.rpartition(_BEGIN)
    if not begin:
        raise BadOutput("is cut off at its start" if _END in data else "is not there")
    body, end, _ = rest.partition(_END)
    if not end:
        raise BadOutput("is cut off at its end")
    return b"\n".join([*filter(None, map(bytes.strip, body.splitlines())), b""])


def _place(match: re.Match[str]) -> tuple[str, Placement]:
    controller, mount, relative = match[1], match[2], match[3] or ""
    top, *parts = f"{mount}/{relative}".rstrip("/").split("/")
    if top != "." or len(parts) > _MOST_LEVELS or any(part in ("", ".", "..") or "\0" in part for part in parts):
        raise BadOutput("names a cgroup that cannot exist")
    return UNIFIED if controller == "unified" else controller, Placement(mount, relative)
