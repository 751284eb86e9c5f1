"""The autoscale signal."""

from collections.abc import Collection

from sandbox_exporter.config import Thresholds
from sandbox_exporter.model import Signal


def signal(cpu_pct: Collection[float], memory_pct: Collection[float], thresholds: Thresholds) -> Signal | None:
    """From each sample's use of its capacity, where memory is unreclaimable memory. None until the window is full."""
    if len(cpu_pct) < thresholds.autoscale_samples:
        return None
    cpu, memory = round(sum(cpu_pct) / len(cpu_pct), 6), round(sum(memory_pct) / len(memory_pct), 6)
    if cpu > thresholds.scale_up_cpu_pct or memory > thresholds.scale_up_memory_pct:
        return "up"
    if cpu < thresholds.scale_down_cpu_pct and memory < thresholds.scale_down_memory_pct:
        return "down"
    return "hold"
