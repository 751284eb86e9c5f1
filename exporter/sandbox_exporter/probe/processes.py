"""The processes in the probe's output."""

import os
import re

from sandbox_exporter.model.processes import ProcessReading
from sandbox_exporter.probe.output import Output
from sandbox_exporter.sources.processes import parse_process

_PAGE_SIZES = (4 << 10, 16 << 10, 64 << 10)
_LARGEST = 1 << 60


def readings(output: Output) -> list[ProcessReading]:
    """Without the kernel's own threads, which have no memory, and the shell that ran the probe."""
    found = []
    for pid, files in output.processes.items():
        stat, statm = files.get("stat", b""), files.get("statm", b"")
        is_plausible = not re.search(rb"\d{21}|-", statm) and not re.search(rb"\d{21}", stat)
        process = parse_process(stat, statm, page_bytes=_page_bytes(stat, statm)) if is_plausible else None
        if process and 0 < process.resident_bytes < _LARGEST and process.cpu_seconds >= 0 and str(pid) != output.shell:
            found.append(process)
    return found


def age(output: Output) -> float:
    """In seconds: that of the machine, or of the cgroup's oldest process. It is 0 where they do not tell."""
    uptime = re.match(rb"\d{1,9}\.\d+", output.other_files.get("uptime", b""))
    starts = [each.started for each in readings(output) if each.started >= 0] if output.places else [0]
    return max(float(uptime[0]) - min(starts) / os.sysconf("SC_CLK_TCK"), 0) if uptime and starts else 0


def _page_bytes(stat: bytes, statm: bytes) -> int:
    """The sandbox's pages may differ from ours. One file has the process's size in bytes, and the other in pages."""
    size, pages = stat.rpartition(b")")[2].split()[20:21], statm.split()[:1]
    if not (size and pages and size[0].isdigit() and pages[0].isdigit()):
        return _PAGE_SIZES[0]
    return min(_PAGE_SIZES, key=lambda page: abs(page * int(pages[0]) - int(size[0])))
