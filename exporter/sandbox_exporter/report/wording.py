"""The words for the report's numbers."""

from sandbox_exporter.analysis.compare import Change, Measure
from sandbox_exporter.units import format_duration, format_size

MEASURES: dict[Measure, str] = {
    "memory_bytes": "memory need",
    "cpu_seconds": "CPU time",
    "seconds": "duration",
    "oom_pct": "share of OOMs",
}
_ENDINGS = {
    "oom": "OOM-killed",
    "oom_child": "had a process OOM-killed",
    "suspected_oom": "suspected OOM",
    "timeout": "timed out",
    "sandbox_error": "sandbox error",
    "stopped": "stopped or deleted",
    "evicted_memory": "evicted for memory",
    "evicted_disk": "evicted for disk space",
    "node_shutdown": "ended by a node's shutdown",
    "released": "returned to a pool",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(value: float) -> str:
    return f"{value:,.0f}%" if value >= 99.95 else f"{value:.3g}%" if value >= 1 else f"{round(value, 4):.2g}%"


def quoted(name: str) -> str:
    return f"`{unmarked(name)}`"


def unmarked(name: str) -> str:
    """A name for a sentence, in which a backtick would be markup."""
    return name.replace("`", r"\x60")


def ending(name: str) -> str:
    return _ENDINGS.get(name, name)


def measured(measure: Measure, value: float) -> str:
    show = percent if measure == "oom_pct" else format_size if measure == "memory_bytes" else format_duration
    return show(value)


def rise(change: Change) -> str:
    before, after = measured(change.measure, change.before), measured(change.measure, change.after)
    return f"its {MEASURES[change.measure]} rose from {before} to {after}"
