"""A sandbox with runs inside. What they use is in its counters too, and goes into the totals as theirs alone."""

from collections import deque
from operator import sub

from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.model.events import Tally

_LAG_TICKS = 3


class Nesting:
    def __init__(self, outer: Sandbox, baseline: Tally) -> None:
        self._outer = outer
        self._inner: dict[Sandbox, Tally] = {}  # each with its use from before we saw it
        self._of_ended = Tally()
        self._earlier = deque([baseline], maxlen=_LAG_TICKS)

    def add(self, inner: Sandbox, baseline: Tally) -> None:
        self._inner[inner] = baseline

    def tick(self, now: float) -> None:
        self._earlier.append(self._outer.tally(now))

    def own_tally(self, now: float) -> Tally:
        for inner in [each for each in self._inner if each.final]:
            self._of_ended = _sum(self._of_ended, self._use_of(inner, now))
            del self._inner[inner]
        # A live run's reading is older than ours, and a total cannot be taken back. So ours must be older still.
        whole = self._earlier[0] if self._inner and self._outer.emptied is None else self._outer.tally(now)
        own = Tally(*map(sub, whole, _sum(self._of_ended, *(self._use_of(each, now) for each in self._inner))))
        return own._replace(outlived_kills=min(own.outlived_kills, own.kills))

    def _use_of(self, inner: Sandbox, now: float) -> Tally:
        """Every kill in a run is one that the sandbox around it has outlived."""
        use = Tally(*map(sub, inner.tally(now), self._inner[inner]))
        shares_quota = inner.latest.cpu_quota_usage is not None
        return use._replace(throttled_seconds=use.throttled_seconds * shares_quota, outlived_kills=use.kills)


def _sum(*tallies: Tally) -> Tally:
    return Tally(*map(sum, zip(*tallies, strict=True)))
