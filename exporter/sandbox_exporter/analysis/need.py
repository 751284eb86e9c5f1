"""How much memory a sandbox needs: the most that it holds at once in unreclaimable memory and swap.

The kernel's peak includes page cache, and readings miss what happens between them. So the need is known only within a
range. Each reading raises its bottom, and each interval between two readings raises its top.
"""

import math
import mmap

from sandbox_exporter.model import Sample

_NEAR_CAPACITY = 0.9  # from this share of its capacity, the kernel may have reclaimed cache


def most_needed_between(earlier: Sample, later: Sample) -> float:
    """Infinite where nothing bounds it.

    Usage never passed the kernel's peak. Cache is taken off that only where both readings show it, less what the
    kernel reclaimed in between, because a spike may have pushed that out or gone to swap.
    """
    ceiling: float | None = later.memory_peak
    if ceiling is None:
        if later.source == "psutil" or later.memory_limit is None:
            return math.inf
        ceiling = later.memory_limit
    # This runs for most readings of a busy sandbox, hence the comparisons in place of `min` and `max`.
    cache_then = (earlier.memory_active_file or 0) + (earlier.memory_inactive_file or 0)
    cache_now = (later.memory_active_file or 0) + (later.memory_inactive_file or 0)
    cache = cache_then if cache_then < cache_now else cache_now
    swap_then, swap_now, swap_peak = earlier.memory_swap or 0, later.memory_swap or 0, later.memory_swap_peak
    swap = swap_then if swap_then > swap_now else swap_now
    if later.memory_reclaimed is None or earlier.memory_reclaimed is None:
        may_have_reclaimed = ceiling >= _NEAR_CAPACITY * (later.memory_capacity or 0)
        return ceiling - (0 if may_have_reclaimed else cache) + max(swap, swap_peak or 0)
    most = ceiling - cache + swap + (later.memory_reclaimed - earlier.memory_reclaimed) * mmap.PAGESIZE
    with_all_swap = math.inf if swap_peak is None else ceiling + (swap if swap > swap_peak else swap_peak)
    return most if most < with_all_swap else with_all_swap
