"""Which sandboxes each tick samples. Ends and kills never wait for it: the kernel tells us of those."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Sequence

from sandbox_exporter.clock import Clock
from sandbox_exporter.fleet.sandbox import ATTENTION_SECONDS, Sandbox

_SLICE = 50  # sandboxes read between turns of the event loop, so that an end never waits for a whole pass
_LONGEST_STRIDE = 4  # ticks between two samples of one sandbox, however large the fleet
_MOST_WHILE_ATTENDED = 2500  # in one tick; more would take more history than the memory budget has
_SMALL_FLEET = 8  # read in full on every tick, idle or not


class Sampler:
    def __init__(self, clock: Clock, *, per_tick: int) -> None:
        self._clock = clock
        self._per_tick = per_tick
        self._ticks = 0
        self._attended_until = 0.0

    def attend(self) -> None:
        """Someone is looking at the whole fleet, so sample all of it every second for a while."""
        self._attended_until = self._clock.monotonic() + ATTENTION_SECONDS

    async def tick(self, sandboxes: Sequence[Sandbox], on_streamed: Callable[[], None]) -> None:
        """Those with a stream come first, and then `on_streamed`, so that no client waits for the rest."""
        now, ticks = self._clock.monotonic(), self._ticks
        self._ticks += 1
        await self._sample([each for each in sandboxes if each.watchers], in_full=lambda sandbox: True)
        on_streamed()

        per_tick = max(self._per_tick, _MOST_WHILE_ATTENDED * (now < self._attended_until))
        stride = min(math.ceil(len(sandboxes) / per_tick), _LONGEST_STRIDE)
        due = [
            each
            for each in sandboxes
            if not each.watchers and (now < each.attended_until or (ticks + each.turn) % stride == 0)
        ]
        # An idle sandbox's limits and cache can still change, so one a tick is read in full anyway.
        small, chosen = len(sandboxes) <= _SMALL_FLEET, due[ticks // stride % len(due)] if due else None
        await self._sample(due, in_full=lambda sandbox: small or sandbox is chosen or sandbox.cpu_changed())

    async def refresh(self, sandboxes: Sequence[Sandbox]) -> None:
        async for now, some in self._slices(sandboxes):
            for sandbox in some:
                sandbox.refresh(now)

    async def _sample(self, sandboxes: Sequence[Sandbox], *, in_full: Callable[[Sandbox], bool]) -> None:
        async for now, some in self._slices(sandboxes):
            for sandbox in some:
                if in_full(sandbox):
                    sandbox.refresh(now)
                sandbox.tick(now)

    async def _slices(self, sandboxes: Sequence[Sandbox]) -> AsyncIterator[tuple[float, Sequence[Sandbox]]]:
        for start in range(0, len(sandboxes), _SLICE):
            if start:
                await asyncio.sleep(0)
            yield self._clock.monotonic(), sandboxes[start : start + _SLICE]
