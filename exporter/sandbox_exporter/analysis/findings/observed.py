"""What a finding is made from."""

from msgspec import Struct

from sandbox_exporter.analysis.span import Span
from sandbox_exporter.model import Kill, Program, Sample, finite
from sandbox_exporter.model.evidence import KillSeen, Verdict
from sandbox_exporter.model.processes import ProcessList
from sandbox_exporter.units import format_size

# Below these, a share of waiting is the noise of a process starting up.
LEAST_THROTTLED_SECONDS = 0.1
_LEAST_STALLED_SECONDS = 1.0
LEAST_STALLED_SHARE = 0.05  # of wall time; a sandbox that is nearly idle loses a large share of very little


class Observed(Struct, frozen=True):
    sample: Sample  # the newest
    span: Span  # the recent past, or the whole life
    memory_peak: int | None
    unreclaimable_peak: int | None  # within the span
    swap_peak: int | None = None  # likewise
    kills: tuple[Kill, ...] = ()  # of the whole life
    outlived_kills: int = 0
    verdict: Verdict | None = None
    last_kill: KillSeen | None = None
    programs: tuple[Program, ...] = ()  # at the peak
    processes: ProcessList | None = None  # the latest
    asleep_seconds: float = 0  # since it last did any real work
    growth: float | None = None  # bytes a second, while it runs and grows steadily
    is_live: bool = False


def largest_holder(seen: Observed) -> str:
    """A sentence on what filled its memory, with a space before it; or nothing, where no one thing did."""
    sample = seen.sample
    limit, shared = finite(sample.memory_limit), sample.memory_shared or 0
    if not limit or is_hidden(seen):  # gVisor keeps a sandbox's whole heap in shared memory
        return ""
    if shared > limit / 2:
        return f" {format_size(shared)} of the {format_size(limit)} is files in shared memory."
    if not seen.programs or (top := seen.programs[0]).memory_bytes <= limit / 2:
        return ""
    who = f"{top.count} `{top.name}` processes" if top.count > 1 else f"`{top.name}`"
    return f" {who} held {min(100 * top.memory_bytes / limit, 100):.0f}% of the limit."


def remedy_for_holder(seen: Observed) -> str | None:
    holder = largest_holder(seen)
    if holder.endswith("shared memory."):
        return "Delete its files in /dev/shm and other tmpfs folders, or keep them on a disk. They count as memory."
    if holder and seen.programs[0].count > 1:
        return f"Run fewer `{seen.programs[0].name}` processes at once, or raise the memory limit."
    return shrink(seen.programs[0].name) if holder else None


def shrink(name: str) -> str:
    return f"Make `{name}` use less memory, or raise the limit if it needs that much."


def is_hidden(seen: Observed) -> bool:
    return bool((seen.processes and seen.processes.hidden) or (seen.last_kill and seen.last_kill.hidden))


def stalled_pct(span: Span, stalled: float | None) -> float:
    """The share of its time that it lost to a stall, or 0 where that is too little to mean anything."""
    enough = (stalled or 0) >= max(_LEAST_STALLED_SECONDS, LEAST_STALLED_SHARE * span.seconds)
    return 100 * (span.lost_share(stalled) or 0) if enough else 0
