"""Which sandboxes are read, and when. Ends and kills never wait for it: the kernel tells us of those."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from typing import Protocol

from sandbox_exporter.clock import Clock
from sandbox_exporter.fleet.fleet import Fleet
from sandbox_exporter.follower import Follower
from sandbox_exporter.inspector import Inspector

ATTENTION_SECONDS = 10.0
_SLICE = 50  # sandboxes read between turns of the event loop, so that an end never waits for a whole pass
_LONGEST_STRIDE = 4  # ticks between two looks at one sandbox, however large the fleet
_MOST_WHILE_ATTENDED = 2500  # in one tick; more would take more history than the memory budget has
_SMALL_FLEET = 8  # read in full on every tick, idle or not


class Reader(Protocol):
    def refresh(self, now: float) -> None:
        """Takes a reading, and gives it to the fleet."""

    def tick(self, now: float) -> None:
        """The same, for the sampler's own turn."""

    def cpu_changed(self) -> bool: ...

    def memory_now(self) -> int | None:
        """Its unreclaimable memory, read with no other effect."""

    def is_calm(self) -> bool:
        """Whether a cheap look shows it far from any trouble."""

    def inspector(self) -> Inspector | None: ...

    def follower(self) -> Follower | None:
        """What passes its readings on, where that is in this process."""


class _Sampled:
    __slots__ = ("attended_until", "is_ticked", "reader", "streams", "turn", "uid")

    def __init__(self, uid: str, reader: Reader, turn: int, attended_until: float) -> None:
        self.uid = uid
        self.reader = reader
        self.turn = turn  # spreads a large fleet over the ticks
        self.attended_until = attended_until  # it is sampled on every tick until then
        self.streams = 0
        self.is_ticked = True


class Sampler:
    def __init__(self, fleet: Fleet, clock: Clock, *, per_tick: int) -> None:
        self._fleet = fleet
        self._clock = clock
        self._per_tick = per_tick
        self._all: dict[str, _Sampled] = {}
        self._added = self._ticks = 0
        self._attended_until = 0.0

    def add(self, uid: str, reader: Reader, *, is_new: bool) -> None:
        self._added += 1
        self._all[uid] = _Sampled(uid, reader, self._added, self._clock.monotonic() + ATTENTION_SECONDS * is_new)

    def remove(self, uid: str) -> None:
        self._all.pop(uid, None)

    def set_ticked(self, uid: str, is_ticked: bool) -> None:
        """What is not a sandbox is left out of the ticks."""
        if sampled := self._all.get(uid):
            sampled.is_ticked = is_ticked

    def attend(self, uid: str | None = None, seconds: float = ATTENTION_SECONDS) -> None:
        """Someone is looking at one sandbox, or at the whole fleet, so sample it every second for a while."""
        until = self._clock.monotonic() + seconds
        if uid is None:
            self._attended_until = until
        elif sampled := self._all.get(uid):
            sampled.attended_until = max(sampled.attended_until, until)

    @contextlib.contextmanager
    def streaming(self, uid: str) -> Iterator[None]:
        sampled = self._all.get(uid)
        if sampled:
            sampled.streams += 1
        try:
            yield
        finally:
            if sampled:
                sampled.streams -= 1

    def refresh(self, uid: str) -> None:
        if sampled := self._all.get(uid):
            sampled.reader.refresh(self._clock.monotonic())

    def inspector(self, uid: str) -> Inspector | None:
        return sampled.reader.inspector() if (sampled := self._all.get(uid)) else None

    def follower(self, uid: str) -> Follower | None:
        return sampled.reader.follower() if (sampled := self._all.get(uid)) else None

    def memory_now(self, uid: str) -> int | None:
        return sampled.reader.memory_now() if (sampled := self._all.get(uid)) else None

    async def refresh_live(self) -> None:
        async for now, some in self._slices([*filter(None, map(self._all.get, self._fleet.live))]):
            for sampled in some:
                sampled.reader.refresh(now)
        self._fleet.update_totals(self._clock.monotonic())

    async def tick(self, on_streamed: Callable[[], None]) -> None:
        """Those with a stream come first, and then `on_streamed`, so that no client waits for the rest."""
        now, ticks, everyone = (
            self._clock.monotonic(),
            self._ticks,
            [each for each in self._all.values() if each.is_ticked],
        )
        self._ticks += 1
        await self._sample([each for each in everyone if each.streams], in_full=lambda sampled: True)
        on_streamed()

        per_tick = max(self._per_tick, _MOST_WHILE_ATTENDED * (now < self._attended_until))
        stride = min(math.ceil(len(everyone) / per_tick), _LONGEST_STRIDE)
        due = [
            each
            for each in everyone
            if not each.streams and (now < each.attended_until or (ticks + each.turn) % stride == 0)
        ]
        if stride == _LONGEST_STRIDE:  # a calm one sits out every other turn
            due = [
                each
                for each in due
                if now < each.attended_until or (ticks + each.turn) // stride % 2 or not each.reader.is_calm()
            ]
        # An idle sandbox's limits and cache can still change, so one a tick is read in full anyway.
        small, chosen = len(everyone) <= _SMALL_FLEET, due[ticks // stride % len(due)] if due else None
        await self._sample(due, in_full=lambda sampled: small or sampled is chosen or sampled.reader.cpu_changed())

    async def _sample(self, chosen: Sequence[_Sampled], *, in_full: Callable[[_Sampled], bool]) -> None:
        async for now, some in self._slices(chosen):
            for sampled in some:
                if in_full(sampled):
                    sampled.reader.tick(now)
                self._fleet.close_second(sampled.uid, now)

    async def _slices(self, chosen: Sequence[_Sampled]) -> AsyncIterator[tuple[float, Sequence[_Sampled]]]:
        for start in range(0, len(chosen), _SLICE):
            if start:
                await asyncio.sleep(0)
            yield self._clock.monotonic(), chosen[start : start + _SLICE]
