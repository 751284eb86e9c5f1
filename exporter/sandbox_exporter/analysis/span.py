"""What a sandbox did between two readings. Every rate and share starts here."""

from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from sandbox_exporter.model import Sample


class Span(Struct, frozen=True, gc=False):
    """After the first two, each field is the growth of the counter of that name in `Sample`."""

    seconds: float
    cpu_throttled: float | None  # the sandbox's own part
    cpu_usage: float | None
    cpu_quota_usage: float | None
    cpu_throttled_elsewhere: float | None
    cpu_waiting: float | None
    cpu_stalled: float | None
    memory_waiting: float | None
    memory_stalled: float | None
    memory_high_events: float | None
    memory_max_events: float | None
    memory_refaults: float | None
    io_waiting: float | None
    io_stalled: float | None
    io_read: float | None
    io_written: float | None
    pids_refused: float | None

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


_COUNTERS = Span.__struct_fields__[2:]
_counters = attrgetter(*_COUNTERS)
_BIRTH_UNDER_SHARED_QUOTA = replace(
    Sample(0, "cgroup2"), **dict.fromkeys((*_COUNTERS, "cpu_throttled", "memory_reclaimed", "oom_kills"), 0)
)
_BIRTH = replace(_BIRTH_UNDER_SHARED_QUOTA, cpu_quota_usage=None)


def birth(first: Sample) -> Sample:
    """The reading that a new cgroup would have given: every counter that it has, at 0. Its time means nothing."""
    return _BIRTH if first.cpu_quota_usage is None else _BIRTH_UNDER_SHARED_QUOTA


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
    if later.cpu_throttled_elsewhere and earlier.cpu_throttled_elsewhere is None:  # it is unset until there is some
        earlier = replace(earlier, cpu_throttled_elsewhere=0)
    return Span(
        later.at - earlier.at, throttled_between(earlier, later), *map(growth, _counters(earlier), _counters(later))
    )
