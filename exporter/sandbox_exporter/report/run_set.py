"""Which runs have been counted, so that one that comes through several inputs counts once."""

import struct

from sandbox_exporter.analysis.excerpt import Excerpt

_BUCKETS = 1 << 16
_packed = struct.Struct("q").pack


def run_key(record: Excerpt) -> object:
    """What tells one run from another. A record that another program wrote may have no uid."""
    return record.uid or (record.id, record.workload, record.task, record.started_at, record.usage, record.source)


class RunSet:
    """It keeps a hash of 8 bytes for each run, where a `set` would take 80."""

    def __init__(self) -> None:
        self._buckets = [b""] * _BUCKETS

    def __contains__(self, record: Excerpt) -> bool:
        code = hash(run_key(record))
        return _packed(code) in self._buckets[code % _BUCKETS]

    def add(self, record: Excerpt) -> bool:
        """Whether it is new."""
        code = hash(run_key(record))
        packed, index = _packed(code), code % _BUCKETS
        if is_new := self._buckets[index].find(packed) < 0:
            self._buckets[index] += packed
        return is_new
