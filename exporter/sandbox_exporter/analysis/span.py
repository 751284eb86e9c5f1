"""What a sandbox did between two readings. Every rate and share starts here."""

from msgspec import Struct

from sandbox_exporter.model import Sample
from sandbox_exporter.units import MIB

_COUNTERS = (
    "cpu_usage",
    "cpu_throttled",
    "cpu_waiting",
    "cpu_stalled",
    "memory_waiting",
    "memory_stalled",
    "io_waiting",
    "memory_max_events",
    "memory_refaults",
    "oom_kills",
    "oom_group_kills",
    "pids_refused",
    "cpu_quota_usage",
)


class Span(Struct, frozen=True, gc=False):
    seconds: float
    cpu_usage: float | None
    cpu_throttled: float | None
    cpu_waiting: float | None
    cpu_stalled: float | None
    memory_waiting: float | None
    memory_stalled: float | None
    io_waiting: float | None
    memory_max_events: float | None
    memory_refaults: float | None
    oom_kills: float | None
    oom_group_kills: float | None
    pids_refused: float | None
    cpu_quota_usage: float | None

    @property
    def cores(self) -> float | None:
        return self.per_second(self.cpu_usage)

    def per_second(self, amount: float | None) -> float | None:
        return amount / self.seconds if amount is not None and self.seconds > 0 else None

    def lost_share(self, lost: float | None) -> float | None:
        """Time lost over time lost and running. Throttled time is summed over CPUs, so wall time is no measure."""
        if lost is None or self.cpu_usage is None:
            return None
        return lost / (lost + self.cpu_usage) if lost else 0.0


def birth(first: Sample, at: float) -> Sample:
    """The reading that a new cgroup would have given: every counter that it has, at 0."""
    counters = dict.fromkeys(_COUNTERS, 0) | {"cpu_quota_usage": None if first.cpu_quota_usage is None else 0}
    return Sample(at, first.source, memory_reclaimed=0, **counters)  # type: ignore[arg-type]


def growth(earlier: float | None, later: float | None) -> float | None:
    if earlier is None or later is None:
        return None
    return later - earlier if later > earlier else 0


def throttled_between(earlier: Sample, later: Sample) -> float | None:
    """The sandbox's part of the throttled time. A quota on an ancestor is shared, so its time is split by CPU use."""
    throttled = growth(earlier.cpu_throttled, later.cpu_throttled)
    if not throttled or (earlier.cpu_quota_usage is None and later.cpu_quota_usage is None):
        return throttled
    shared = growth(earlier.cpu_quota_usage, later.cpu_quota_usage)
    own = growth(earlier.cpu_usage, later.cpu_usage)
    if shared is None or own is None:
        return None  # the quota moved to another cgroup, and so did the counter
    return throttled * min(own / shared, 1) if shared else throttled


def between(earlier: Sample, later: Sample) -> Span:
    usage, _, *others = [growth(getattr(earlier, name), getattr(later, name)) for name in _COUNTERS]
    return Span(later.at - earlier.at, usage, throttled_between(earlier, later), *others)


def is_freeing(earlier: Sample, later: Sample) -> bool:
    """A large victim of an OOM kill takes seconds to hand back its memory."""
    return (later.memory_usage or 0) < (earlier.memory_usage or 0) - MIB
