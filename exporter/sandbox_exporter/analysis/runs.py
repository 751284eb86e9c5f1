"""What past runs show about the memory that they needed, in a table that takes 28 bytes for each."""

import math
import struct
from array import array
from collections.abc import Collection, Iterable, Iterator
from itertools import compress
from typing import Literal, TypeVar

from sandbox_exporter.analysis.endings import DISRUPTIONS, ELSEWHERE, Oom, kills_are_known, oom_cause
from sandbox_exporter.analysis.excerpt import Excerpt

T = TypeVar("T")

# What is known of a run's need. It lies between a bottom and a top, and the top may be infinite.
MEASURED = 0  # both ends
OOM = 1  # it needed more than it got
SAMPLED = 2  # readings may have missed its peak
END_MISSED = 3  # both ends, but only up to its last reading
UNMEASURED = 4  # nothing
KILLED_ELSEWHERE = 5  # both ends, up to a kill that its own limit did not cause
DISRUPTED = 6  # both ends, up to an eviction or the like

# A rollout's sandboxes run the same code, so the census takes them as one trial.
FIRST_OF_ROLLOUT, FIRST_IN_WORKLOAD, FURTHER = 0, 1, 2

NO_TASK = 0  # tasks are numbered from 1
UNKNOWN = -1.0  # in `seconds` and `cpu_seconds`

Column = Literal["bottom", "top", "limit", "seconds", "cpu_seconds"]
_COLUMNS = ("bottom", "top", "limit", "seconds", "cpu_seconds")
# A float of 4 bytes holds any whole number of pages up to 64 GiB exactly.
_ROW = struct.Struct("5fIBB?x")
_WORDS, _TASK_WORD, _KIND_BYTE, _PLACE_BYTE, _UNKNOWN_KILLS_BYTE = _ROW.size // 4, 5, 24, 25, 26


class RunTable:
    def __init__(self) -> None:
        self._rows = bytearray()

    def __len__(self) -> int:
        return len(self._rows) // _ROW.size

    def add(self, record: Excerpt, oom: Oom, task: int = NO_TASK, place: int = FIRST_OF_ROLLOUT) -> None:
        kind, bottom, top = _need(record, oom)
        seconds, cpu_seconds = record.seconds, record.usage.cpu_seconds
        self._rows += _ROW.pack(
            bottom,
            top,
            record.size.memory_bytes or math.inf,
            UNKNOWN if seconds is None else seconds,
            UNKNOWN if cpu_seconds is None else cpu_seconds,
            task,
            kind,
            place,
            oom == "no" and not kills_are_known(record),
        )

    def count(self, *kinds: int) -> int:
        return sum(map(self.kinds().count, kinds))

    def count_unknown_kills(self) -> int:
        """The runs that show no OOM, but may have had one."""
        return self._rows[_UNKNOWN_KILLS_BYTE :: _ROW.size].count(1)

    def kinds(self) -> bytearray:
        return self._rows[_KIND_BYTE :: _ROW.size]

    def column(self, name: Column, *kinds: int) -> "array[float]":
        """Of the runs of these kinds, or of all."""
        values = memoryview(self._rows).cast("f")[_COLUMNS.index(name) :: _WORDS]
        return array("f", self._of_kinds(array("f", values.tobytes()), kinds))

    def needs(self, *kinds: int) -> list[float]:
        """The top of each run's range, or its bottom where it has no top."""
        ranges = zip(self.column("bottom", *kinds), self.column("top", *kinds), strict=True)
        return [bottom if top == math.inf else top for bottom, top in ranges]

    def tasks(self, *kinds: int) -> Iterable[int]:
        return self._of_kinds(memoryview(self._rows).cast("I")[_TASK_WORD::_WORDS], kinds)

    def tasks_at(self, *places: int) -> Iterator[int]:
        return compress(self.tasks(), _among(self._rows[_PLACE_BYTE :: _ROW.size], places))

    def without(self, tasks: Collection[int]) -> "RunTable":
        rest, size = RunTable(), _ROW.size
        for index, task in enumerate(self.tasks()):
            if task not in tasks:
                rest._rows += self._rows[index * size : (index + 1) * size]
        return rest

    def _of_kinds(self, values: Iterable[T], kinds: Collection[int]) -> Iterable[T]:
        return compress(values, _among(self.kinds(), kinds)) if kinds else values


def _among(codes: bytearray, wanted: Collection[int]) -> bytearray:
    table = bytearray(256)
    for code in wanted:
        table[code] = 1
    return codes.translate(table)


def _need(record: Excerpt, oom: Oom) -> tuple[int, float, float]:
    """The kind, the bottom and the top."""
    usage = record.usage
    peak, bottom = usage.memory_peak_bytes, usage.memory_need_at_least_bytes or usage.memory_unreclaimable_peak_bytes
    if oom != "no" and (cause := oom_cause(record)) not in ELSEWHERE:
        limit = record.size.memory_bytes or 0
        # With no cause on record, a kill well below its own limit came from a limit that it shared, or from the host.
        at_limit = cause or (peak >= 0.95 * limit if peak is not None and usage.exact else oom == "confirmed")
        held = limit if limit and at_limit else (peak or 0) - (usage.memory_cache_peak_bytes or 0)
        return OOM, max(held, bottom or 0), math.inf

    top: float | None = usage.memory_need_at_most_bytes
    if top is None:
        top = math.inf if peak is None or usage.memory_peak_sampled else peak + (usage.memory_swap_peak_bytes or 0)
        if bottom and bottom > top:
            top = bottom
    if oom != "no":
        kind = KILLED_ELSEWHERE
    elif record.cause and record.cause in DISRUPTIONS:
        kind = DISRUPTED
    elif top == math.inf:
        kind = UNMEASURED if not bottom and peak is None else SAMPLED if usage.exact else END_MISSED
    else:
        kind = MEASURED if usage.exact else END_MISSED
    return kind, 0 if not bottom else bottom if bottom < top else top, top
