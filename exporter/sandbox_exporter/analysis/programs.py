"""Groups a sandbox's processes by program."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sandbox_exporter.model import Program, Sample
from sandbox_exporter.model.processes import ProcessList, ProcessReading

MOST_BY_MEMORY, MOST_BY_CPU = 6, 4


def grouped(readings: Iterable[ProcessReading], sample: Sample, ended_cpu: dict[str, float]) -> list[Program]:
    """The largest first. Forked processes share pages, so sizes are scaled down to add up to the cgroup's own count."""
    counts: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    cpu = dict(ended_cpu)
    for each in readings:
        counts[each.name] += 1
        sizes[each.name] += each.memory_bytes
        cpu[each.name] = cpu.get(each.name, 0) + each.cpu_seconds
    # The kernel's breakdown can lag its total by seconds, so only the total will do.
    whole = (sample.memory_unreclaimable or 0) - (sample.memory_shared or 0)
    scale = whole / sizes.total() if 0 < whole < sizes.total() else 1
    programs = [
        Program(name=name, count=counts[name], memory_bytes=round(sizes[name] * scale), cpu_seconds=round(seconds, 2))
        for name, seconds in cpu.items()
    ]
    return sorted(programs, key=lambda each: (-each.memory_bytes, -each.cpu_seconds, each.name))


def foremost(programs: Sequence[Program]) -> tuple[Program, ...]:
    """Of programs that are in order of size: the largest, then the heaviest on CPU."""
    heaviest = heapq.nlargest(MOST_BY_CPU, programs, key=lambda each: each.cpu_seconds)
    return tuple(dict.fromkeys([*programs[:MOST_BY_MEMORY], *(each for each in heaviest if each.cpu_seconds)]))


def process_list(readings: Sequence[ProcessReading], sample: Sample, earlier: ProcessList | None) -> ProcessList:
    """It keeps only the leading processes, so that its size has a bound."""
    before = {(each.pid, each.started): each for each in earlier.leading} if earlier else {}
    ended_cpu = dict(earlier.ended_cpu) if earlier else {}
    for key in before.keys() - {(each.pid, each.started) for each in readings}:
        ended_cpu[before[key].name] = ended_cpu.get(before[key].name, 0) + before[key].cpu_seconds
    ended_cpu = dict(
        heapq.nlargest(MOST_BY_CPU, (each for each in ended_cpu.items() if each[1]), key=lambda each: each[1])
    )

    def with_growth(reading: ProcessReading) -> ProcessReading:
        was = before.get((reading.pid, reading.started))
        return replace(reading, grew_bytes=reading.resident_bytes - (was.resident_bytes if was else 0))

    largest = heapq.nlargest(MOST_BY_MEMORY, readings, key=lambda each: each.resident_bytes)
    heaviest = heapq.nlargest(MOST_BY_CPU, readings, key=lambda each: each.cpu_seconds)
    held = sample.memory_unreclaimable or 0
    return ProcessList(
        at=sample.at,
        held_bytes=held,
        unlisted_bytes=max(held - (sample.memory_shared or 0) - sum(each.memory_bytes for each in readings), 0),
        programs=foremost(grouped(readings, sample, ended_cpu)),
        leading=tuple(map(with_growth, dict.fromkeys([*largest, *heaviest]))),
        ended_cpu=ended_cpu,
    )
