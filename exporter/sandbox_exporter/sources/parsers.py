"""Pure parsers for the kernel's files. Each gives its values, or raises ValueError. Unknown fields are ignored."""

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
    if data[:-1].isdigit() and len(data) < 20:  # as the kernel writes it
        return (int(data),)
    first, *_ = data.split()
    return (count(first),)


def limit(data: bytes) -> tuple[float]:
    """`max` or `1073741824`"""
    return (UNLIMITED,) if data.split()[:1] == [b"max"] else number(data)


def quota(data: bytes) -> tuple[float]:
    """`max 100000` or `50000 100000`, as cores."""
    if limit(data) == (UNLIMITED,):
        return (UNLIMITED,)
    allowed, period, *_ = data.split()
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
    # Where all are there in this order, as on a recent kernel, one pattern finds them at a third of the cost.
    in_order = re.compile(b"".join(rb"(?>(?:.*+\n)*?%b (\d{1,19})\n)" % key for key in wanted)).match

    def parse(data: bytes) -> tuple[int | None, ...]:
        if match := in_order(data):
            return tuple(map(int, match.groups()))
        by_key = {words[0]: words[1:] for words in map(bytes.split, data.splitlines()) if words}
        if not any(by_key.values()):
            raise ValueError("no key has a value")
        return tuple([count(b"".join(by_key[key][:1])) if key in by_key else None for key in wanted])

    return parse


_cpu_keys = keyed("usage_usec", "nr_periods", "nr_throttled", "throttled_usec")


def cpu_stat(data: bytes) -> tuple[float | None, ...]:
    """`usage_usec 2000000 ...`, as usage, periods, throttled periods and throttled seconds."""
    usage, periods, throttled_periods, throttled = _cpu_keys(data)
    return usage and usage / MICRO, periods, throttled_periods, throttled and throttled / MICRO


_PRESSURE = re.compile(rb"some [^\n]*total=(\d{1,19})[^\n]*\s*(?:full [^\n]*total=(\d{1,19}))?")


def pressure(data: bytes) -> tuple[float, float | None]:
    """`some avg10=0.00 avg60=0.00 avg300=0.00 total=0`, then on most kernels the same for `full`, as seconds."""
    match = _PRESSURE.match(data)
    if match is None:
        raise ValueError("no `some` line")
    some, full = match.groups()
    return int(some) / MICRO, int(full) / MICRO if full else None


_DEVICE_BYTES = re.compile(rb"(\d+:\d+) rbytes=(\d{1,17}) wbytes=(\d{1,17})\b")


def io_by_device(data: bytes) -> list[tuple[bytes, bytes, bytes]]:
    """`8:0 rbytes=8192 wbytes=512 rios=2 ...`. Idle devices may share a line with the next."""
    devices = _DEVICE_BYTES.findall(data)
    if len(devices) != data.count(b"rbytes"):
        raise ValueError("a device's line is cut off")
    return devices
