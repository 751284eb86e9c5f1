"""A cgroup's bytes read and written, counted once.

`io.stat` lists a request for every device that it passes through, so what goes through LVM or RAID is there twice.
"""

import os
from collections import Counter
from functools import lru_cache

from sandbox_exporter.sources.parsers import io_by_device

_VIRTUAL_MAJORS = {9, *range(240, 255)}  # software RAID, and the numbers that the device mapper may be given


def io_bytes(data: bytes) -> tuple[int, int]:
    devices = io_by_device(data)
    if len(devices) == 1:
        return int(devices[0][1]), int(devices[0][2])
    copies = Counter((read, written) for _, read, written in devices)
    physical: list[tuple[int, int]] = []
    stacked: list[tuple[int, int]] = []
    for device, read, written in devices:
        may_be_stacked, known = int(device.partition(b":")[0]) in _VIRTUAL_MAJORS, _lies_on_others(device)
        is_stacked = known or (may_be_stacked and (known is None or copies[read, written] > 1))
        (stacked if is_stacked else physical).append((int(read), int(written)))
    # Some stacked devices pass requests on in their own name, and then only their own line has the bytes.
    read_bytes, written_bytes = (
        max([sum(each[way] for each in physical), *(each[way] for each in stacked)]) for way in (0, 1)
    )
    return read_bytes, written_bytes


@lru_cache(maxsize=1024)
def _lies_on_others(device: bytes) -> bool | None:
    """None where sysfs does not show the device."""
    try:
        return bool(os.listdir(b"/sys/dev/block/%b/slaves" % device))
    except OSError:
        return None
