"""Made-up memory curves, read in each way that we support. `-s` prints how far each limit is above the true need."""

import mmap
import random
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from sandbox_exporter.model import UNLIMITED, Sample
from sandbox_exporter.model.evidence import Statement
from sandbox_exporter.report.gather import Gathering, Selection
from sandbox_exporter.units import MIB
from tests.support.following import followed

STEP_SECONDS, STEPS, RUNS, KILL_SHARE = 0.125, 192, 100, 0.05


class Workload(NamedTuple):
    spike_mib: float  # the median; each lasts one step, so that most fall between readings
    cache_mib_a_second: float
    limit_mib: float = UNLIMITED
    swaps: bool = False
    deletes_its_files: bool = False


WORKLOADS = {
    "steady": Workload(1, 0),
    "spikes": Workload(600, 0),
    "spikes under growing cache": Workload(300, 100),
    "spikes that push cache out": Workload(300, 200, limit_mib=2048),
    "spikes after its files are deleted": Workload(300, 100, deletes_its_files=True),
    "spikes into swap": Workload(600, 20, limit_mib=512, swaps=True),
}


def heap_curve(chance, workload):
    heap = [round(chance.uniform(150, 250) * MIB)] * STEPS
    for step in chance.sample(range(STEPS), 2):
        heap[step] += round(workload.spike_mib * chance.lognormvariate(0, 0.4) * MIB)
    return heap


def kernel_readings(heap, workload):
    """What a cgroup would show after each step. At the limit the kernel drops cache first, and then swaps."""
    limit, cache, swap, peak, swap_peak, reclaimed = workload.limit_mib * MIB, 0, 0, 0, 0, 0
    for step, wanted in enumerate(heap):
        cache += round(workload.cache_mib_a_second * STEP_SECONDS * MIB)
        if workload.deletes_its_files and step == STEPS // 2:
            cache = 0
        dropped = min(max(wanted + cache - limit, 0), cache)
        cache, swapped = cache - dropped, max(wanted - limit, 0)
        reclaimed, swap = reclaimed + dropped + max(swapped - swap, 0), swapped
        peak, swap_peak = max(peak, wanted - swap + cache), max(swap_peak, swap)
        killed = int(bool(swap) and not workload.swaps)
        yield Sample(
            (step + 1) * STEP_SECONDS,
            "cgroup2",
            memory_usage=wanted - swap + cache,
            memory_unreclaimable=wanted - swap,
            memory_inactive_file=cache,
            memory_peak=peak,
            memory_limit=limit,
            memory_swap=swap,
            memory_swap_peak=swap_peak,
            memory_reclaimed=-(-reclaimed // mmap.PAGESIZE),
            oom_kills=killed,
        )
        if killed:
            return


def every(seconds, change=lambda sample: sample):
    return lambda readings: map(change, [*readings[:: round(seconds / STEP_SECONDS)], readings[-1]])


def of_processes(sample):
    held = sample.memory_unreclaimable
    return Sample(sample.at, "psutil", memory_usage=held, memory_unreclaimable=held)


WAYS = {
    "one late check": lambda readings: readings[-1:],
    "one late check with no cgroup": lambda readings: [of_processes(readings[-1])],
    "run": every(0.25),
    "run with no cgroup": every(0.25, of_processes),
    **{f"serve, every {seconds} s": every(seconds) for seconds in (1, 2, 3, 4, 8)},
    "serve, with no swap peak": every(1, lambda sample: replace(sample, memory_swap_peak=None)),
    "serve, with no peak at all": every(1, lambda sample: replace(sample, memory_swap_peak=None, memory_peak=None)),
}


def record_of(samples, number):
    follower = followed(*samples)
    follower.end(Statement(exit_code=137 if follower.kills else 0, oom=bool(follower.kills)))
    return replace(follower.record(), uid=str(number))


@pytest.mark.parametrize("name", WORKLOADS)
def test_no_limit_kills_more_than_the_share_that_it_states(name):
    chance, workload = random.Random(11), WORKLOADS[name]
    curves = [heap_curve(chance, workload) for _ in range(RUNS)]
    readings = [list(kernel_readings(heap, workload)) for heap in curves]
    future = sorted(max(heap_curve(chance, workload)) for _ in range(4000))
    for way, observe in WAYS.items():
        records = [record_of(observe(each), number) for number, each in enumerate(readings)]
        for record, heap in zip(records, curves, strict=True):
            assert record.usage.memory_need_at_least_bytes <= max(heap)
            assert (record.usage.memory_need_at_most_bytes or UNLIMITED) >= max(heap) or record.usage.oom_kills
        gathering = Gathering(Selection(), binding_share=0.05)
        gathering.read_records(way, records)
        sizing = gathering.report(KILL_SHARE).workloads[0].memory

        unbounded = "no cgroup" in way or ("no peak at all" in way and workload.limit_mib == UNLIMITED)
        assert (sizing.limit_bytes is None) == unbounded, way
        if sizing.limit_bytes:
            assert 100 * sum(need > sizing.limit_bytes for need in future) / len(future) <= sizing.kill_pct_at_most, way
            print(f"{name}; {way}: {sizing.limit_bytes / future[round(len(future) * (1 - KILL_SHARE))]:.2f} times")
