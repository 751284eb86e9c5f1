"""Tells a killed child from a killed sandbox.

The kernel does not say who died. So watch: a sandbox that still has a process once the victim's memory has been
handed back has outlived the kill.
"""

from sandbox_exporter.analysis.span import is_freeing
from sandbox_exporter.model import Sample

CHECK_SECONDS = 0.02
_LEAST_SECONDS = 0.05  # a shell that ends because its command was killed takes less
_SLOW_START_SECONDS = 0.4  # a throttled victim may take this long to begin dying
_NEWCOMER_SECONDS = 5.0  # after this, a process in a cgroup with no survivors must have entered it since


class Aftermath:
    def __init__(self, at_kill: Sample, *, peak: int | None, survivors_possible: bool) -> None:
        """No survivor is possible after a group kill, or where the cgroup never held more tasks than were killed."""
        self._killed_at = at_kill.at
        self._previous = at_kill
        self._peak = peak or 0
        self._survivors_possible = survivors_possible

    def outlived(self, sample: Sample) -> bool:
        """`sample` is a later one, in which the cgroup still has a process."""
        waited, falling = sample.at - self._killed_at, is_freeing(self._previous, sample)
        self._previous = sample
        released = (sample.memory_usage or 0) < 0.9 * self._peak
        settled = not falling and waited >= (_LEAST_SECONDS if released else _SLOW_START_SECONDS)
        return (settled and self._survivors_possible) or (waited >= _NEWCOMER_SECONDS and not falling)
