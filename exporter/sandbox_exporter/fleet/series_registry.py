"""Which sandboxes have series of their own, under which ids, within the caps."""

import re
from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from sandbox_exporter.config import Config
from sandbox_exporter.fleet.sandbox import Sandbox
from sandbox_exporter.model import Identity

_ENDED_HISTORIES = 100  # the newest ends keep their history, for the page of a sandbox that has just died


def is_suffixed(sandbox_id: str, plain_id: str) -> bool:
    """Whether `SeriesRegistry.claim` could have made the one from the other."""
    return sandbox_id[:-7] == plain_id and bool(re.fullmatch("-[0-9a-f]{6}", sandbox_id[-7:]))


class SeriesRegistry:
    def __init__(self, config: Config, on_dropped: Callable[[Sandbox], None]) -> None:
        self._on_dropped = on_dropped
        self.exposed: dict[str, Sandbox] = {}  # by the id in its series
        self._caps = config.caps
        self.wanted = config.series
        self._ordinary: dict[Sandbox, None] = {}  # live, and not notable so far
        self._by_id: dict[str, Sandbox] = {}
        self._live_exposed = 0
        self._over_cap: dict[Sandbox, None] = {}
        self._lingering: deque[tuple[float, Sandbox]] = deque()
        self._evicted: deque[float] = deque()  # when each was due to go

    @property
    def sandboxes_over_cap(self) -> int:
        return len(self._over_cap)

    @property
    def lingering_over_cap(self) -> int:
        return len(self._evicted)

    def get(self, sandbox_id: str) -> Sandbox | None:
        return self._by_id.get(sandbox_id)

    def ended(self) -> list[Sandbox]:
        """Those that linger, newest first."""
        return [sandbox for _, sandbox in reversed(self._lingering)]

    def claim(self, sandbox: Sandbox, identity: Identity) -> Identity:
        """Gives the identity back with an id that no other live sandbox has."""
        holder = self._by_id.get(identity.id)
        if holder and holder is not sandbox and holder.emptied is None:
            if sandbox.emptied is not None:
                return identity  # it is an earlier run, whose name came late
            identity = replace(identity, id=f"{identity.id}-{sandbox.uid[-6:]}")
        self._by_id[identity.id] = sandbox
        return identity

    def add(self, sandbox: Sandbox) -> None:
        if self.wanted.per_sandbox == "all":
            self._expose(sandbox)
        else:
            self._ordinary[sandbox] = None

    def expose_notable(self, now: float) -> None:
        """A sandbox that has been notable keeps its series, so that they have no gaps."""
        for sandbox in self._ordinary.copy():
            self.expose_if_notable(sandbox, now)

    def expose_if_notable(self, sandbox: Sandbox, now: float) -> None:
        if self.wanted.per_sandbox != "notable" or sandbox not in self._ordinary:
            return
        if final := sandbox.final:
            # One that has ended would have series only to say how, so its age is no reason.
            is_notable = bool(sandbox.kills) or any(finding.severity != "info" for finding in final.findings)
        else:
            is_notable = (
                bool(sandbox.kills or sandbox.warnings) or now - sandbox.life.started >= self.wanted.notable_age
            )
        if is_notable:
            del self._ordinary[sandbox]
            self._expose(sandbox)

    def _expose(self, sandbox: Sandbox) -> None:
        if self._live_exposed >= self._caps.sandboxes:
            self._over_cap[sandbox] = None
        elif sandbox.series:
            self._live_exposed += 1
            holder = self.exposed.get(sandbox.series.id)
            if holder is None or holder.emptied is not None:
                self.exposed[sandbox.series.id] = sandbox

    def linger(self, sandbox: Sandbox, now: float) -> None:
        self.expose_if_notable(sandbox, now)
        if sandbox in self._ordinary:
            del self._ordinary[sandbox]
        elif sandbox in self._over_cap:
            del self._over_cap[sandbox]
        else:
            self._live_exposed -= 1
            if self._over_cap:
                promoted = next(iter(self._over_cap))
                del self._over_cap[promoted]
                self._expose(promoted)
        self._lingering.append((now + self._caps.linger, sandbox))
        if len(self._lingering) > _ENDED_HISTORIES:
            self._lingering[-_ENDED_HISTORIES - 1][1].on_history_dropped()
        if len(self._lingering) > self._caps.lingering:
            due, oldest = self._lingering.popleft()
            self._evicted.append(due)
            self._drop(oldest)

    def expire(self, now: float) -> None:
        while self._lingering and self._lingering[0][0] <= now:
            self._drop(self._lingering.popleft()[1])
        while self._evicted and self._evicted[0] <= now:
            self._evicted.popleft()

    def remove(self, sandbox: Sandbox) -> None:
        """Of an ended sandbox whose record has been deleted."""
        self._lingering = deque(entry for entry in self._lingering if entry[1] is not sandbox)
        self._drop(sandbox)

    def release(self, sandbox: Sandbox, sandbox_id: str) -> None:
        if self._by_id.get(sandbox_id) is sandbox:
            del self._by_id[sandbox_id]

    def _drop(self, sandbox: Sandbox) -> None:
        sandbox.on_history_dropped()
        self._on_dropped(sandbox)
        for identity in filter(None, (sandbox.series, sandbox.identity)):
            self.release(sandbox, identity.id)
            if self.exposed.get(identity.id) is sandbox:
                del self.exposed[identity.id]
