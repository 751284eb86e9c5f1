"""A sandbox's OOM kills, and whether it outlived them. Every command decides that here.

The kernel's counters do not say who died. So watch: a sandbox that still has a process once the victim's memory has
been handed back has outlived the kill.
"""

from msgspec.structs import replace

from sandbox_exporter.model import KillCause, Sample, finite
from sandbox_exporter.model.evidence import KillSeen
from sandbox_exporter.units import MIB

Kills = tuple[KillSeen, ...]

CHECK_SECONDS = 0.02  # between two readings that can show memory being handed back
LATE_EXIT_SECONDS = 1.0  # a wrapper may take this long to pass on its command's exit code of 137
MOST_KEPT = 32
_LEAST_SECONDS = 0.05  # a shell that ends because its command was killed takes less
_SLOW_START_SECONDS = 0.4  # a throttled victim may take this long to begin dying
_NEWCOMER_SECONDS = 5.0  # after this, a process in a cgroup with no survivors must have entered it since


def total(kills: Kills) -> int:
    return kills[-1].total if kills else 0


def outlived_total(kills: Kills, *, before: float = float("inf")) -> int:
    return next((kill.total for kill in reversed(kills) if kill.outlived and kill.at <= before), 0)


def knowledge(kills: Kills) -> tuple[int, int, int]:
    """Of two accounts of one sandbox's kills, the later has more of this."""
    last = kills[-1] if kills else None
    naming = 0 if last is None else bool(last.process and last.process.certain) + (last.hidden == "isolated")
    return total(kills), outlived_total(kills), naming


def is_undecided(kills: Kills) -> bool:
    return bool(kills) and not kills[-1].outlived


def with_new_kills(kills: Kills, sample: Sample, before: Sample | None) -> Kills:
    """Adds those that a reading shows. `before` is the last reading of an earlier run in the same cgroup."""
    so_far = (sample.oom_kills or 0) - ((before and before.oom_kills) or 0)
    if so_far <= total(kills):
        return kills
    past_groups = next(
        (each.group_kills for each in reversed(kills) if each.outlived), before and before.own_group_kills
    )
    kill = KillSeen(
        at=sample.at,
        count=so_far - total(kills),
        total=so_far,
        group_kills=sample.own_group_kills or 0,
        whole_sandbox=(sample.own_group_kills or 0) > (past_groups or 0),
        cause=sample.kill_cause or _cause_by_peak(sample),
    )
    if kill.whole_sandbox and is_undecided(kills):  # a group kill takes its processes one by one
        begun = kills[-1]
        whole = replace(
            begun, count=begun.count + kill.count, total=so_far, group_kills=kill.group_kills, whole_sandbox=True
        )
        return (*kills[:-1], whole)
    return (*kills[1 - MOST_KEPT :], kill)


def with_survival(kills: Kills, earlier: Sample, later: Sample) -> Kills:
    """Marks the kills as outlived, if two readings since the last of them show that."""
    if not is_undecided(kills) or later.populated == 0 or (later.memory_usage or 0) < (earlier.memory_usage or 0) - MIB:
        return kills
    last, peak = kills[-1], later.memory_peak or earlier.memory_usage or 0
    killed = last.count - (later.oom_group_kills or 0)  # a group kill counts its first victim twice
    could_survive = not last.whole_sandbox and (later.pids_peak is None or later.pids_peak > killed)
    handed_back = (later.memory_usage or 0) < 0.9 * peak
    needed = _NEWCOMER_SECONDS if not could_survive else _LEAST_SECONDS if handed_back else _SLOW_START_SECONDS
    return as_outlived(kills) if later.at - last.at >= needed else kills


def as_outlived(kills: Kills) -> Kills:
    return tuple(kill if kill.outlived else replace(kill, outlived=True) for kill in kills)


def fatal_kill(kills: Kills, ended: float, *, died_of_sigkill: bool) -> KillSeen | None:
    """The last kill, if the sandbox's end came with it."""
    if is_undecided(kills) or (kills and died_of_sigkill and ended - kills[-1].at < LATE_EXIT_SECONDS):
        return kills[-1]
    return None


def _cause_by_peak(sample: Sample) -> KillCause | None:
    """For where the kernel's counts do not show whose limit ran out."""
    limit = finite(sample.memory_limit)
    return "memory_limit" if limit and (sample.memory_peak or 0) >= 0.95 * limit else None
