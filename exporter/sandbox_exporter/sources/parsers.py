"""Pure parsers for the kernel's files. Each gives a tuple of values, or raises ValueError. Unknown keys are ignored."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from sandbox_exporter.model import UNLIMITED

Parser = Callable[[bytes], tuple[Any, ...]]

MICRO = 1e6
_LARGEST = (1 << 64) - 1


def count(digits: bytes) -> int:
    """What the kernel prints for an unsigned 64-bit number."""
    value = int(digits)
    if 0 <= value <= _LARGEST:
        return value
    raise ValueError(f"{value} is out of range")


def number(data: bytes) -> tuple[int]:
    """`104857600`"""
    return (count(data),)


def limit(data: bytes) -> tuple[float]:
    """`max` or `1073741824`"""
    return (UNLIMITED if data.strip() == b"max" else count(data),)


def quota(data: bytes) -> tuple[float]:
    """`max 100000` or `50000 100000`, as cores."""
    allowed, period = data.split()
    if allowed == b"max":
        return (UNLIMITED,)
    if not (count(allowed) and count(period)):
        raise ValueError("a quota or period of 0")
    return (int(allowed) / int(period),)


@lru_cache(maxsize=64)
def cpu_list(data: bytes) -> tuple[int | None]:
    """`0-4,6`, as a count. An empty list says nothing."""
    total = 0
    for span in data.replace(b",", b" ").split():
        ends = [count(end) for end in span.split(b"-", 1)]
        if not ends[0] <= ends[-1] < 1 << 20:
            raise ValueError("not a range of CPUs")
        total += ends[-1] - ends[0] + 1
    return (total or None,)


def keyed(*keys: str) -> Parser:
    """A parser for lines like `oom_kill 1` that gives the values of `keys`, with None for one that is not there."""
    wanted = [key.encode() for key in keys]
    # A kernel's layout is fixed, so once it has been seen twice, one regex picks the values out at half the cost.
    seen: list[bytes] = []
    layout: re.Pattern[bytes] | None = None
    groups: list[int] = []

    def parse(data: bytes) -> tuple[int | None, ...]:
        nonlocal seen, layout, groups
        if layout and (match := layout.match(data)):
            return tuple(map(int, match.group(0, *groups)[1:]))
        words = data.split()
        if not words:
            raise ValueError("an empty file")
        names = words[::2]
        by_key = dict(zip(names, words[1::2], strict=True))
        if names == seen and len(by_key) == len(names) and by_key.keys() >= set(wanted):
            places = [names.index(key) for key in wanted]
            lines = (rb"%b (\d{1,19})\n" % name if name in wanted else rb".*\n" for name in names[: max(places) + 1])
            layout, groups = re.compile(b"".join(lines)), [sorted(places).index(place) + 1 for place in places]
        seen = names
        return tuple([count(by_key[key]) if key in by_key else None for key in wanted])

    return parse


def cpu_stat() -> Parser:
    """`usage_usec 2000000 ...`, as usage, periods, throttled periods and throttled seconds."""
    parse_keys = keyed("usage_usec", "nr_periods", "nr_throttled", "throttled_usec")

    def parse(data: bytes) -> tuple[float | None, ...]:
        usage, periods, throttled_periods, throttled = parse_keys(data)
        return usage and usage / MICRO, periods, throttled_periods, throttled and throttled / MICRO

    return parse


_PRESSURE = re.compile(rb"some [^\n]*total=(\d{1,19})\s*(?:full [^\n]*total=(\d{1,19}))?")


def pressure(data: bytes) -> tuple[float, float | None]:
    """`some avg10=0.00 avg60=0.00 avg300=0.00 total=0`, then on most kernels the same for `full`, as seconds."""
    match = _PRESSURE.match(data)
    if match is None:
        raise ValueError("no `some` line")
    some, full = match.groups()
    return int(some) / MICRO, int(full) / MICRO if full else None


_DEVICE_BYTES = re.compile(rb" rbytes=(\d{1,17}) wbytes=(\d{1,17})\b")


def io_stat(data: bytes) -> tuple[int, int]:
    """`8:0 rbytes=8192 wbytes=512 rios=2 ...`, summed over devices. Idle devices may share a line with the next."""
    devices = _DEVICE_BYTES.findall(data)
    if len(devices) != data.count(b"rbytes"):
        raise ValueError("a device's line is cut off")
    read = written = 0
    for device_read, device_written in devices:
        read += int(device_read)
        written += int(device_written)
    return read, written
