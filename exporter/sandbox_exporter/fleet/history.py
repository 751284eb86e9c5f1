"""A sandbox's recent past: one sample a tick, packed, and nothing at all for a tick in which it was idle."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from itertools import pairwise

import msgspec
from msgspec.structs import replace

from sandbox_exporter.model import Sample

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(Sample).decode


class History:
    __slots__ = ("_newest", "_packed", "idle_until")

    def __init__(self, first: Sample, length: int) -> None:
        self._packed = deque([_pack(first)], maxlen=length + 1)
        self._newest = first
        self.idle_until = first.at  # the newest sample still held at this time

    def add(self, sample: Sample) -> Sample:
        """Gives the sample before it."""
        previous = self._newest
        if self.idle_until > previous.at:
            previous = replace(previous, at=self.idle_until)
            self._packed.append(_pack(previous))
        self._packed.append(_pack(sample))
        self._newest, self.idle_until = sample, sample.at
        return previous

    def at(self, time: float) -> Sample:
        """The sandbox as it last was at or before that time; failing that, as it first was."""
        if time >= self._newest.at:
            return replace(self._newest, at=min(time, self.idle_until))
        for back in (2, 3):  # nearly every question is about the last second or two
            sample = _unpack(self._packed[max(-back, -len(self._packed))])
            if sample.at <= time:
                return _held_until(sample, _unpack(self._packed[1 - back]), time)
        index = bisect_right(self._packed, time, key=lambda packed: _unpack(packed).at)
        sample = _unpack(self._packed[max(index - 1, 0)])
        return _held_until(sample, _unpack(self._packed[index]), time) if index else sample

    def every_second(self) -> Iterator[Sample]:
        """Oldest first, with the idle ticks filled in."""
        since = self.idle_until - (self._packed.maxlen or 0)
        samples = [*map(_unpack, self._packed)]
        if self.idle_until > self._newest.at:
            samples.append(replace(self._newest, at=self.idle_until))
        for earlier, later in pairwise(samples):
            if earlier.at >= since:
                yield earlier
            if earlier.cpu_usage == later.cpu_usage:
                ticks = min(round(later.at - earlier.at) - 1, int(later.at - since))
                yield from (replace(earlier, at=later.at - back) for back in range(ticks, 0, -1))
        yield samples[-1]


def _held_until(sample: Sample, following: Sample, time: float) -> Sample:
    return replace(sample, at=time) if sample.cpu_usage == following.cpu_usage else sample
