"""A sandbox's processes, from the files in /proc that any user may read."""

import mmap
import os
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice

from msgspec.structs import replace

from sandbox_exporter.model.processes import ProcessReading, Zombies
from sandbox_exporter.sources.files import cgroups_inside, inode_of
from sandbox_exporter.sources.program_names import is_interpreter, needs_arguments, program_name
from sandbox_exporter.text import printable

_MOST_CGROUPS = 64
_MOST_LISTED_BYTES = 256 << 10  # about 32,000 ids
_LONGEST_COMMAND_LINE = 256
_PARENTS_SEARCHED, _CHILDREN_CHECKED = 32, 16
_EXITING_OR_SIGNALLED, _SIGKILL_PENDING = 0x404, 0x100
_HOST_NAMESPACES = {"pid": 0xEFFFFFFC, "cgroup": 0xEFFFFFFB}  # the kernel's fixed inodes
_TICKS = os.sysconf("SC_CLK_TCK")


def parse_process(stat: bytes, statm: bytes, *, page_bytes: int = mmap.PAGESIZE) -> ProcessReading | None:
    """`229 (pytest) R 1 229 229 0 -1 4194304 ...` and `125000 121600 900 ...`. None for any other text.

    A process chooses its own name, so the fields begin after the last bracket.
    """
    head, _, rest = stat.rpartition(b")")
    (pid, _, name), fields, pages = head.partition(b" ("), rest.split(), statm.split()
    try:
        resident, shared = (int(pages[1]), int(pages[2])) if pages else (0, 0)
        is_dying = fields[0] in b"ZX" or int(fields[6]) & _EXITING_OR_SIGNALLED or int(fields[28]) & _SIGKILL_PENDING
        text = as_text(name[:16])
        return ProcessReading(
            int(pid),
            int(fields[19]),
            int(fields[1]),
            text,
            text,
            resident * page_bytes,
            max(resident - shared, 0) * page_bytes,
            (int(fields[11]) + int(fields[12])) / _TICKS,
            int(fields[17]),
            bool(is_dying) or (bool(pages) and not resident),  # it may have died between the two files
        )
    except (IndexError, ValueError):
        return None


def as_text(name: bytes) -> str:
    return printable(name.decode(errors="backslashreplace"))


def in_host_namespace(kind: str) -> bool:
    return inode_of(f"/proc/self/ns/{kind}") == _HOST_NAMESPACES[kind]


def pids_in(cgroup: str) -> list[int]:
    """With those of the cgroups inside it. A process in a PID namespace that we cannot see is listed as 0."""
    paths = [cgroup, *(path for path, _ in islice(cgroups_inside(cgroup), _MOST_CGROUPS))]
    pids, left = [], _MOST_LISTED_BYTES
    for path in paths:
        listed = _read(f"{path}/cgroup.procs", left)
        pids += [int(each) for each in listed.rpartition(b"\n")[0].split() if each.isdigit()]
        left -= len(listed)
    return pids


class ProcessFiles:
    def __init__(self, proc: str = "/proc", *, command_lines: bool = False) -> None:
        self.proc = proc
        self._command_lines = command_lines

    def read(self, pids: Iterable[int], known: Mapping[int, ProcessReading]) -> list[ProcessReading]:
        """Those that are still there. `known` spares a second look at their arguments."""
        readings: dict[int, ProcessReading] = {}
        for pid in pids:
            folder = f"{self.proc}/{pid}"
            if reading := parse_process(_read(f"{folder}/stat"), _read(f"{folder}/statm")):
                readings[pid] = reading
        return [self._named(each, known.get(each.pid), readings.get(each.parent)) for each in readings.values()]

    def zombies(self, readings: Sequence[ProcessReading], listed: Collection[int]) -> Zombies | None:
        """A cgroup does not list its zombies, but their parents do. A few of each parent's are checked."""
        counts: Counter[str] = Counter()
        for parent in sorted(readings, key=lambda each: each.started)[:_PARENTS_SEARCHED]:
            children = _read(f"{self.proc}/{parent.pid}/task/{parent.pid}/children", _MOST_LISTED_BYTES).split()
            unlisted = [int(each) for each in children if int(each) not in listed]
            checked = unlisted[:_CHILDREN_CHECKED]
            if checked and all(_read(f"{self.proc}/{pid}/stat").rpartition(b") ")[2][:1] == b"Z" for pid in checked):
                counts[parent.name] += len(unlisted)
        return Zombies(counts.total(), counts.most_common(1)[0][0]) if counts else None

    def _named(
        self, reading: ProcessReading, known: ProcessReading | None, parent: ProcessReading | None
    ) -> ProcessReading:
        is_same = known and (known.started, known.kernel_name) == (reading.started, reading.kernel_name)
        if known and is_same and (reading.is_dying or not is_interpreter(reading.kernel_name)):
            return replace(reading, name=known.name)
        if reading.is_dying or not (self._command_lines or needs_arguments(reading.kernel_name)):
            return reading
        arguments = self._arguments(reading.pid)
        if self._command_lines:
            return replace(reading, name=" ".join(arguments)[:_LONGEST_COMMAND_LINE] or reading.name)
        name = program_name(reading.kernel_name, arguments)
        # Workers that run inline code, as those of pytest and multiprocessing do, belong to their parent's program.
        if name.startswith(("python", "pypy")) and name == reading.kernel_name and parent:
            of_parent = self._arguments(parent.pid)
            if of_parent and os.path.basename(of_parent[0]).startswith(("python", "pypy")):
                name = program_name(parent.kernel_name, of_parent)
        return replace(reading, name=name)

    def _arguments(self, pid: int) -> list[str]:
        """The last is left out where it may have been cut short."""
        return [as_text(each) for each in _read(f"{self.proc}/{pid}/cmdline").split(b"\0")[:-1][:32]]


def _read(path: str, most: int = 4096) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except OSError:
        return b""
    try:
        content = os.read(descriptor, min(most, 4096))
        while 2048 < len(content) < most and (more := os.read(descriptor, min(most - len(content), 65536))):
            content += more
        return content
    except OSError:
        return b""
    finally:
        os.close(descriptor)
