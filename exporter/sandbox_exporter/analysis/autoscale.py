"""The autoscale signal."""

from collections.abc import Sequence

from sandbox_exporter.analysis.span import Span
from sandbox_exporter.config import Thresholds
from sandbox_exporter.model import Signal

LEAST_WAIT = 0.01  # seconds of waiting per second. Below this, a share of waiting is the noise of an idle sandbox
_WINDOWS_AHEAD = 6  # memory that would pass the lower threshold this soon is growing fast


def is_held_back(span: Span, thresholds: Thresholds) -> bool:
    """Whether its use is low only because it is throttled or stalled on memory."""
    waits = (
        (span.cpu_throttled, thresholds.throttled_binding_pct),
        (span.memory_stalled, thresholds.memory_stalled_pct),
    )
    return any(
        lost and lost > LEAST_WAIT * span.seconds and 100 * (span.lost_share(lost) or 0) > pct for lost, pct in waits
    )


def signal(
    cpu_pct: Sequence[float], memory_pct: Sequence[float], thresholds: Thresholds, *, held_back: bool = False
) -> Signal | None:
    """From each sample's use of its capacity, where memory is unreclaimable memory. None until the window is full."""
    if len(cpu_pct) < thresholds.autoscale_samples:
        return None
    cpu, memory = round(sum(cpu_pct) / len(cpu_pct), 6), round(sum(memory_pct) / len(memory_pct), 6)
    if cpu > thresholds.scale_up_cpu_pct or memory > thresholds.scale_up_memory_pct:
        return "up"
    memory_soon = memory_pct[-1] + _WINDOWS_AHEAD * (memory_pct[-1] - memory_pct[0])
    if (
        cpu < thresholds.scale_down_cpu_pct
        and max(memory, memory_soon) < thresholds.scale_down_memory_pct
        and not held_back
    ):
        return "down"
    return "hold"
