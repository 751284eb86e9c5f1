"""Sizes, durations and CPU amounts, as people type and read them."""

import re
from collections.abc import Mapping

MIB = 1 << 20
_LARGEST = 1 << 62

# A lone letter is binary, as for Docker, systemd and the kernel. Only `MB` and its like are decimal.
_SIZE_UNITS = {"": 1, "b": 1, "bytes": 1} | {
    letter + ending: base**power
    for power, letter in enumerate("kmgt", start=1)
    for ending, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}
_DURATION_UNITS = {
    spelling: seconds
    for spellings, seconds in (
        (("ms",), 0.001),
        (("", "s", "sec", "secs", "second", "seconds"), 1),
        (("m", "min", "mins", "minute", "minutes"), 60),
        (("h", "hr", "hrs", "hour", "hours"), 3600),
        (("d", "day", "days"), 86400),
    )
    for spelling in spellings
}
_CPU_UNITS = {"": 1, "cpu": 1, "cpus": 1, "core": 1, "cores": 1, "m": 0.001}


def _amount(text: str, units: Mapping[str, float], *, kind: str, examples: str) -> tuple[float, str]:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)\s*([a-z]*)", text.strip().lower())
    if not match or match[2] not in units:
        raise ValueError(f"{text!r} is not {kind}; write it like {examples}")
    amount = float(match[1]) * units[match[2]]
    if not 0 < amount < _LARGEST:
        raise ValueError(f"{text!r} is out of range for {kind}; write it like {examples}")
    return amount, match[2]


def parse_size(text: str) -> int:
    size, unit = _amount(text, _SIZE_UNITS, kind="a size", examples="512Mi or 2GiB")
    if not unit and size < MIB:
        raise ValueError(f"{text!r} could mean bytes, MiB or GiB; add a unit, as in {text.strip()}Mi")
    if size < 1:
        raise ValueError(f"{text!r} is less than a byte; write it like 512Mi or 2GiB")
    return round(size)


def parse_duration(text: str) -> float:
    """Seconds. Parts add up, as in `1h30m`."""
    parts = re.split(r"(?<=[a-zA-Z])\s*(?=[0-9])", text.strip())
    amounts = [_amount(part, _DURATION_UNITS, kind="a duration", examples="90s, 10m or 1h30m") for part in parts]
    if len(amounts) > 1 and not amounts[-1][1]:
        raise ValueError(f"the last part of {text!r} has no unit; write it like 1h30m")
    return sum(seconds for seconds, _ in amounts)


def parse_cores(text: str) -> float:
    return _amount(text, _CPU_UNITS, kind="a CPU amount", examples="2, 0.5 or 500m")[0]


def format_size(size: float) -> str:
    unit = "B"
    for larger in ("KiB", "MiB", "GiB", "TiB"):
        if size < 1024:
            break
        size, unit = size / 1024, larger
    return f"{round(size, 1 if size < 100 else None):g} {unit}"


def format_duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    for unit, length, below in (("s", 1, 120), ("min", 60, 7200), ("h", 3600, 172800)):
        if seconds < below:
            return f"{round(seconds / length, 1):g} {unit}"
    return f"{round(seconds / 86400, 1):g} d"


def format_cores(cores: float) -> str:
    return f"{round(cores, 3):g} {'CPU' if cores <= 1 else 'CPUs'}"
