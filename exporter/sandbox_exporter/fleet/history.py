"""A sandbox's recent past: one sample a tick, and nothing at all for a tick in which it was idle.

Samples are packed, and older ones are deflated in blocks, which makes them a tenth of their size as objects.
"""

from array import array
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise

import msgspec
from msgspec.structs import replace

from sandbox_exporter.model import Sample

_BLOCK = 12
_KEPT_LOOSE = 3  # nearly every question is about the last second or two
_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(Sample).decode
_unpack_block = msgspec.msgpack.Decoder(list[Sample]).decode


class History:
    __slots__ = ("_blocks", "_length", "_loose", "_newest", "_times", "idle_until")

    def __init__(self, first: Sample, length: int) -> None:
        self.idle_until = first.at  # the newest sample still held at this time
        self._length = length
        self._newest = first
        self._blocks: list[bytes] = []
        self._loose: list[bytes] = []
        self._times = array("d")  # of every sample, so that one is found without unpacking the others
        self._append(first)

    def add(self, sample: Sample) -> Sample:
        """Gives the sample before it."""
        previous = self._newest
        if self.idle_until > previous.at:
            self._append(previous := replace(previous, at=self.idle_until))
        self._append(sample)
        self._newest, self.idle_until = sample, sample.at
        return previous

    def at(self, time: float) -> Sample:
        """The sandbox as it last was at or before that time; failing that, as it first was."""
        if time >= self._newest.at:
            return replace(self._newest, at=min(time, self.idle_until))
        index = bisect_right(self._times, time)
        if index == 0:
            return self._sample(0)
        sample = self._sample(index - 1)
        idle = self._times[index] - sample.at > 1.5 and self._sample(index).cpu_usage == sample.cpu_usage
        return replace(sample, at=time) if idle else sample

    def every_second(self) -> Iterator[Sample]:
        """Oldest first, with the idle ticks filled in."""
        since = self.idle_until - self._length - 0.5
        samples = [sample for block in self._blocks for sample in _inflate(block)] + [*map(_unpack, self._loose)]
        if self.idle_until > self._newest.at:
            samples.append(replace(self._newest, at=self.idle_until))
        for earlier, later in pairwise(samples):
            if earlier.at >= since:
                yield earlier
            if earlier.cpu_usage == later.cpu_usage:
                ticks = min(round(later.at - earlier.at) - 1, int(later.at - since))
                yield from (replace(earlier, at=later.at - back) for back in range(ticks, 0, -1))
        yield samples[-1]

    def _append(self, sample: Sample) -> None:
        self._loose.append(_pack(sample))
        self._times.append(sample.at)
        if len(self._loose) == _BLOCK + _KEPT_LOOSE:
            from isal import isal_zlib  # slow to import, and `check` never gets here

            deflated = isal_zlib.compress(_pack([*map(msgspec.Raw, self._loose[:_BLOCK])]), 1)
            self._blocks.append(bytes(memoryview(deflated)))  # a copy, so that the roomy buffer is free for the next
            del self._loose[:_BLOCK]
        if self._blocks and self._times[_BLOCK] < sample.at - self._length - 1:
            del self._blocks[0], self._times[:_BLOCK]

    def _sample(self, index: int) -> Sample:
        block, place = divmod(index, _BLOCK)
        if block < len(self._blocks):
            return _inflate(self._blocks[block])[place]
        return _unpack(self._loose[index - _BLOCK * len(self._blocks)])


def _inflate(block: bytes) -> list[Sample]:
    from isal import isal_zlib

    return _unpack_block(isal_zlib.decompress(block))
